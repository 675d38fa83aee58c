"""The loop that runs one stage of bytecode on the device."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jitinterp_ir import Array, Graph, Node

from ..bytecode.instructions import Bytecode, Register
from ..bytecode.jumps import CONTROL
from ..bytecode.lowering import lower
from ..bytecode.reference import IndexRunError, LinAlgRunError, ValueRunError
from ..errors import RunError
from ..kernels.cuda.forms import fusable
from ..linker import layout
from ..linker.layout import View
from ..linker.sizes import Unlinkable
from ..passes import optimise
from ..passes.complex_parts import fuse_complex_parts
from ..passes.constant_powers import expand_constant_powers
from ..passes.dead_code import remove_dead_code
from ..passes.fusion import fuse
from ..passes.masked_updates import blend_masked_updates
from ..passes.splits import hoist_splits
from ..passes.subgraphs import in_subgraphs
from . import driver, groups, memory, nodes
from .memory import DeviceArray


def compile_for_device(graph: Graph, *, fuses: bool) -> Bytecode:
    """The passes that shape a loop or a run of scalars for the CPU are left out."""
    graph = optimise(graph, None)
    return lower(_fused(graph) if fuses else graph)


def _fused(graph: Graph) -> Graph:
    graph = blend_masked_updates(in_subgraphs(graph, _fused), fusable)
    graph = fuse_complex_parts(expand_constant_powers(graph), fusable)
    return fuse(remove_dead_code(hoist_splits(graph, fusable)), fusable)


class Carried(NamedTuple):
    """What a stage leaves for the next. Nothing writes to these views."""

    views: tuple[View, ...] = ()
    stays_on_device: bool = False  # some input so far was a device array


class DeviceStage:
    def __init__(self, bytecode: Bytecode, number: int) -> None:
        self._bytecode, self._stage = bytecode, bytecode.stages[number]
        constants = {r: layout.of_constant(array) for r, array in bytecode.constants.items()}
        self._blank = [constants.get(Register(r)) for r in range(bytecode.register_count)]
        carried = tuple(bytecode.stages[number - 1].kept) if number else ()
        self._inputs = carried + bytecode.registers[self._stage.inputs.registers]

    def run(
        self, carried: Carried, inputs: Sequence[Array | View], sizes: dict[str, int]
    ) -> tuple[list[Any], Carried]:
        """The outputs, which are complete by the time that this returns, and what to carry on."""
        device, stage = driver.current(), self._stage
        stays = carried.stays_on_device or any(isinstance(x, View) for x in inputs)
        views = [x if isinstance(x, View) else memory.upload(x) for x in inputs]
        registers: list[Any] = self._blank.copy()
        for register, view in zip(self._inputs, (*carried.views, *views), strict=True):
            registers[register] = view
        given = {value.name: x for value, x in zip(stage.parameters, inputs, strict=True)}
        try:
            self._loop(registers, given, dict(sizes))
        finally:
            device.wait()
        outputs = [registers[r] for r in self._bytecode.registers[stage.outputs.registers]]
        kept = tuple(registers[register] for register in stage.kept)
        for view in kept:
            view.buffer.is_shared = True
        if stays:
            outputs = [nodes.copied(x) if x.buffer.constant is not None else x for x in outputs]
            device.wait()
        return [*map(DeviceArray if stays else memory.download, outputs)], Carried(kept, stays)

    def _loop(
        self,
        registers: list[Any],
        given: Mapping[str | None, Array | View],
        sizes: dict[str, int],
    ) -> None:
        code, instructions, position = self._bytecode, self._stage.instructions, 0
        while position < len(instructions):
            node, reads, writes = instructions[position]
            position += 1
            sources, targets = code.registers[reads.registers], code.registers[writes.registers]
            inputs = [registers[register] for register in sources]
            for register in sources if node.op == "carry" else code.freed(reads):
                registers[register] = None
            results: Sequence[View | None] = ()
            try:
                if node.op in ("jump", "jump_unless"):
                    if not (inputs and memory.download(inputs[0])):
                        position = node.attrs["to"]
                elif node.op == "leave":  # the results of a branch or a loop are new arrays
                    for register in sources[: node.attrs["results"]]:
                        registers[register] = registers[register] and nodes.copied(
                            registers[register]
                        )
                elif node.op in CONTROL:
                    results = inputs[: len(targets)] or [None] * len(targets)
                elif node.op == "store":
                    results = [_store(registers, inputs[0], given[node.attrs["input"]])]
                elif node.op == "write":
                    is_free = _is_unshared(inputs[0], [*registers, *inputs[1:]])
                    results = [nodes.write(node, inputs, sizes, in_place=is_free)]
                else:
                    results = nodes.run_node(node, inputs, sizes)
            except RunError:
                raise
            except Unlinkable:
                raise _failure(node, ValueError(f"it cannot run with the sizes {sizes}")) from None
            except (IndexError, ValueError) as error:
                raise _failure(node, error) from error
            for register, result in zip(targets, results, strict=True):
                registers[register] = result
            for register in code.freed(writes):
                registers[register] = None


def _failure(node: Node, error: Exception) -> RunError:
    """As in the reference loop, it is still of the class that NumPy would raise."""
    kind: type[RunError] = IndexRunError if isinstance(error, IndexError) else ValueRunError
    if isinstance(error, np.linalg.LinAlgError):
        kind = LinAlgRunError
    return kind(f"{vars(error).pop('failed_node', node).describe()}: {error}")


def _is_unshared(x: View, others: Sequence[View | None]) -> bool:
    if not x.writeable or x.buffer.is_shared or not x.buffer.is_temporary:
        return False
    return all(other is None or other.buffer is not x.buffer for other in others)


def _store(registers: list[Any], value: View, target: Array | View) -> View:
    """Give an input its final value."""
    if not isinstance(target, View):
        target[...] = memory.download(value)
        return value
    if not target.writeable:
        raise ValueError("assignment destination is read-only")
    for register, view in enumerate(registers):
        if view is not None and memory.may_share_memory(view, target):
            registers[register] = nodes.copied(view, keeps_order=True)  # it keeps the old value
    groups.copy(nodes.copied(value) if memory.may_share_memory(value, target) else value, target)
    return target
