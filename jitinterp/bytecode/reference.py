"""The reference loop: plain Python that calls NumPy once for each instruction."""

import sys
from collections.abc import Mapping, Sequence
from contextvars import copy_context
from dataclasses import replace
from typing import Any

import numpy as np

from jitinterp_ir import Array, Graph, Node, Stage, Value
from jitinterp_ir.dims import symbols_in

from ..calls import errstate
from ..errors import RunError
from ..ops import OPS, apply_checked
from .instructions import Bytecode, Register
from .jumps import CONTROL
from .lowering import lower


# A failure is a RunError, and still of the class that NumPy raised.
class LinAlgRunError(RunError, np.linalg.LinAlgError): ...


class ValueRunError(RunError, ValueError): ...


class IndexRunError(RunError, IndexError): ...


class FloatingPointRunError(RunError, FloatingPointError): ...


_FAILURES: dict[type[Exception], type[RunError]] = {
    np.linalg.LinAlgError: LinAlgRunError,
    ValueError: ValueRunError,
    IndexError: IndexRunError,
    FloatingPointError: FloatingPointRunError,
}


class ReferenceStage:
    """One stage, decoded once so that the loop has mostly calls and list accesses left."""

    def __init__(self, bytecode: Bytecode, number: int) -> None:
        stage, registers = bytecode.stages[number], bytecode.registers
        self._blank = [bytecode.constants.get(Register(r)) for r in range(bytecode.register_count)]
        carried = tuple(bytecode.stages[number - 1].kept) if number else ()
        self._inputs = carried + registers[stage.inputs.registers]
        self._places = {v.name: k for k, v in enumerate(stage.parameters, len(carried))}
        self._unread = bytecode.freed(stage.inputs)
        self._outputs = registers[stage.outputs.registers] + tuple(stage.kept)
        self._watches = any(item.node.op == "watch" for item in stage.instructions)
        self._steps = []
        for node, inputs, outputs in stage.instructions:
            operands, targets = registers[inputs.registers], registers[outputs.registers]
            freed = [r for r in bytecode.freed(inputs) if r not in targets]
            freed += bytecode.freed(outputs)
            function = OPS[node.op].function(node.attrs) if _is_simple(node) else None
            target = targets[0] if function and not OPS[node.op].multiple else targets
            if node.op == "write" and operands[0] in bytecode.freed(inputs):
                node = replace(node, op="write_if_unshared")
            if node.op == "while":
                node = replace(node, attrs={"stage": _as_jumps(node)})
            self._steps.append((node, function, operands, target, freed))

    def run(
        self, arguments: Sequence[Array], sizes: Mapping[str, int], found: Sequence[Any] = ()
    ) -> list[Array]:
        """From the carried values and the inputs, to the outputs and the values to carry on.

        `found` has the objects of the guards, for ops that take some.
        """
        if self._watches:  # in a context of its own, so that its np.errstate ends with it
            return copy_context().run(self._run, arguments, sizes, found)
        return self._run(arguments, sizes, found)

    def _run(
        self, arguments: Sequence[Array], sizes: Mapping[str, int], found: Sequence[Any]
    ) -> list[Array]:
        registers: list[Any] = self._blank.copy()
        read, steps, sizes = registers.__getitem__, self._steps, dict(sizes)
        for register, argument in zip(self._inputs, arguments, strict=True):
            registers[register] = argument
        for register in self._unread:
            registers[register] = None
        position, end = 0, len(steps)
        try:
            while position < end:
                node, function, operands, target, freed = steps[position]
                position += 1
                if function is not None:
                    result = function(*map(read, operands))
                elif node.op in ("jump", "jump_unless"):
                    position = position if operands and read(operands[0]) else node.attrs["to"]
                    result = ()
                elif node.op == "store":
                    result = _store(
                        registers, operands[0], arguments[self._places[node.attrs["input"]]]
                    )
                else:
                    result = _run_other(node, registers, operands, target, sizes, found)
                if isinstance(target, int):
                    registers[target] = result
                else:
                    _assign(registers, target, result)
                del result
                for register in freed:
                    registers[register] = None
        except RunError:
            raise  # from a loop, and it names the node in there
        except tuple(_FAILURES) as error:
            failure = next(new for old, new in _FAILURES.items() if isinstance(error, old))
            culprit = vars(error).pop("failed_node", node)  # a fused group names its member
            raise failure(f"{culprit.describe()}: {error}") from error
        arrays = {register: np.asarray(registers[register]) for register in self._outputs}
        return [arrays[register] for register in self._outputs]


def _as_jumps(loop: Node) -> ReferenceStage:
    """A loop that the native program has as one kernel."""
    inputs = tuple(Value(value.type, f"x{k}") for k, value in enumerate(loop.inputs))
    plain = replace(loop, inputs=inputs, attrs={**loop.attrs, "whole": False})
    return ReferenceStage(lower(Graph("loop", (Stage(inputs, (plain,), loop.outputs),))), 0)


def _assign(registers: list[Any], targets: Sequence[Register], values: Sequence[Any]) -> None:
    for register, value in zip(targets, values, strict=True):
        registers[register] = value


def _is_simple(node: Node) -> bool:
    """Whether the op's function is all there is to it. Others bind, resolve or check sizes."""
    if (
        node.op in CONTROL
        or node.op in ("write", "store", "watch", "while")
        or OPS[node.op].is_opaque
    ):
        return False
    if "binds" in node.attrs or (node.op == "index" and symbols_in(node.inputs[0].shape)):
        return False
    return not symbols_in(tuple(node.attrs.values()))


def _run_other(
    node: Node,
    registers: list[Any],
    operands: Sequence[Register],
    targets: Any,
    sizes: dict[str, int],
    found: Sequence[Any],
) -> Sequence[Any]:
    if node.op in CONTROL:
        # Results of a branch or a loop are new arrays in C order, as in the native loop.
        values = [registers[register] for register in operands]
        if node.op == "leave":
            for register in operands[: node.attrs["results"]]:
                registers[register] = np.array(registers[register])
        if node.op == "carry":
            _assign(registers, operands, [None] * len(operands))
        if not values:  # a branch has no results yet
            return [None] * len(targets)
        return [np.asarray(x, order="C") for x in values[: len(targets)]]
    if node.op == "while":
        stage: ReferenceStage = node.attrs["stage"]
        return stage.run([registers[register] for register in operands], sizes, found)
    if node.op == "watch":
        errstate.raising(node.attrs["flags"]).__enter__()
        return ()
    if node.op == "write_if_unshared":
        in_place = _is_unshared(registers, operands[0]) and operands.count(operands[0]) == 1
        node = replace(node, op="write", attrs={**node.attrs, "in_place": in_place})
    inputs = [registers[register] for register in operands]
    return apply_checked(
        node, inputs + [found[guard] for guard in node.attrs.get("sources", ())], sizes
    )


def _references(registers: list[Any], register: int) -> int:
    return sys.getrefcount(registers[register])


_ONLY_THE_REGISTER = _references([np.empty(0)], 0)


def _is_unshared(registers: list[Any], register: Register) -> bool:
    """A view refers to its base, so the count of references shows that there is none."""
    if _references(registers, register) > _ONLY_THE_REGISTER:
        return False
    array = registers[register]
    return type(array) is np.ndarray and array.base is None and array.flags.writeable


def _store(registers: list[Any], source: Register, array: Array) -> list[Array]:
    for register, value in enumerate(registers):
        if isinstance(value, np.ndarray) and np.may_share_memory(value, array):
            registers[register] = value.copy(order="K")  # it must keep the value from before
    array[...] = registers[source]
    return [array]
