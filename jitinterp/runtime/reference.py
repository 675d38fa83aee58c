"""The reference loop: plain Python that calls NumPy once for each instruction."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jitinterp_ir import Array, Node
from jitinterp_ir.dims import symbols_in

from ..errors import RunError
from ..ops import OPS, apply_checked
from .bytecode import Bytecode, Register


# A failure is a RunError, and still of the class that NumPy raised.
class _LinAlgError(RunError, np.linalg.LinAlgError): ...


class _ValueError(RunError, ValueError): ...


class _IndexError(RunError, IndexError): ...


class _FloatingPointError(RunError, FloatingPointError): ...


_FAILURES: dict[type[Exception], type[RunError]] = {
    np.linalg.LinAlgError: _LinAlgError,
    ValueError: _ValueError,
    IndexError: _IndexError,
    FloatingPointError: _FloatingPointError,
}


class ReferenceStage:
    """One stage, decoded once so that the loop has only calls and list accesses left."""

    def __init__(self, bytecode: Bytecode, number: int) -> None:
        stage, registers = bytecode.stages[number], bytecode.registers
        self._blank = [bytecode.constants.get(Register(r)) for r in range(bytecode.register_count)]
        self._carried = tuple(bytecode.stages[number - 1].kept) if number else ()
        self._inputs = self._carried + registers[stage.inputs.registers]
        self._unread = bytecode.freed(stage.inputs)
        self._outputs = registers[stage.outputs.registers] + tuple(stage.kept)
        self._steps = []
        for node, inputs, outputs in stage.instructions:
            targets = registers[outputs.registers]
            freed = [r for r in bytecode.freed(inputs) if r not in targets]
            freed += bytecode.freed(outputs)
            op = OPS[node.op]
            function = None if _needs_sizes(node) else op.reference(**node.attrs)
            target = targets if op.multiple or function is None else targets[0]
            self._steps.append((node, function, registers[inputs.registers], target, freed))

    def run(self, arguments: Sequence[Array], sizes: Mapping[str, int]) -> list[Array]:
        """From the carried values and the inputs, to the outputs and the values to carry on."""
        registers: list[Any] = self._blank.copy()
        read = registers.__getitem__
        for register, argument in zip(self._inputs, arguments, strict=True):
            registers[register] = argument
        for register in self._unread:
            registers[register] = None
        try:
            for node, function, operands, target, freed in self._steps:
                if function is None:
                    result = apply_checked(node, list(map(read, operands)), sizes)
                else:
                    result = function(*map(read, operands))
                if isinstance(target, int):
                    registers[target] = result
                else:
                    for register, value in zip(target, result, strict=True):
                        registers[register] = value
                for register in freed:
                    registers[register] = None
        except tuple(_FAILURES) as error:
            failure = next(new for old, new in _FAILURES.items() if isinstance(error, old))
            culprit = vars(error).pop("failed_node", node)  # a fused group names its member
            raise failure(f"{culprit.describe()}: {error}") from error
        arrays = {register: np.asarray(registers[register]) for register in self._outputs}
        return [arrays[register] for register in self._outputs]


def _needs_sizes(node: Node) -> bool:
    """Symbolic attributes are resolved, and symbolic views checked, on each run."""
    is_view_of_symbolic = node.op == "index" and symbols_in(node.inputs[0].shape)
    return bool(is_view_of_symbolic or symbols_in(tuple(node.attrs.values())))
