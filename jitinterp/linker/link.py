"""Links a stage of bytecode for the layout of one call's inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from jitinterp_ir import Array, Dim, Location, TensorType

from .. import settings
from ..bytecode.instructions import Bytecode
from ..calls.binding import Binding, may_fail_late
from ..calls.guards import bind_shape, describe_strides, written_inputs_overlap
from ..vm.opcodes import Opcode
from .encoding.assembler import Assembler
from .encoding.body import BodyEncoder
from .encoding.prologue import encode_guards, encode_inputs
from .layout import Buffer, View, extent, overlaps_itself
from .nests.copies import rearrange_in_kernels
from .nests.groups import compile_kernels
from .nests.in_place import write_in_place
from .nests.rows import join_rows
from .nests.tiles import run_in_tiles
from .schedule import schedule_stage
from .sizes import Sizes, Unlinkable
from .steps import CheckStep, NativeStep
from .work import Work
from .writes import without_needless_undo


@dataclass(frozen=True, eq=False)
class Routine:
    """A stage, and how to call it. Inputs that the stage does not take only carry sizes."""

    bytecode: Bytecode
    stage: int
    input_types: tuple[TensorType, ...]
    binding: Binding
    watched: int = 0  # the floating-point errors that drop a run
    aliased: bool = False  # it is for calls in which an input that is written overlaps another

    @cached_property
    def stored(self) -> list[int]:
        """The places of the inputs that the stage writes to."""
        stage = self.bytecode.stages[self.stage]
        first, names = len(self.input_types) - len(stage.parameters), stage.stored
        return [k for k, value in enumerate(stage.parameters, first) if value.name in names]

    def read_inputs(self, objects: Sequence[Any]) -> tuple[list[Array], dict[str, int]] | None:
        """The inputs as arrays, and their sizes. None if one does not fit, as a huge int won't."""
        arrays = [np.asarray(objects[guard]) for guard in self.binding.inputs]
        pairs, sizes = list(zip(self.input_types, arrays, strict=True)), dict[str, int]()
        for kind, array in pairs:  # first, since one input's shape may use a later one's symbol
            bind_shape(kind.shape, array.shape, sizes)
        fit = all(a.dtype == t.dtype and bind_shape(t.shape, a.shape, sizes) for t, a in pairs)
        return (arrays, sizes) if fit else None


@dataclass(frozen=True, eq=False)
class Program:
    routine: Routine
    handle: list[Any]  # what the native loop sees: `opcodes.Table.PROGRAMS` lists these
    instructions: Sequence[tuple[Opcode | None, str]]
    kernels: Sequence[str]
    arena_bytes: Dim
    in_python: Sequence[tuple[str, Location | None]]  # the calls that have no native form

    def listing(self) -> str:
        return "\n".join(
            f"{op.name:16}{note}".rstrip() if op else note for op, note in self.instructions
        )


Finish: TypeAlias = Callable[[Work, Sequence[NativeStep], Sequence[View]], list[NativeStep]]


def link(routine: Routine, objects: Sequence[Any], finish: Finish | None = None) -> Program:
    """`objects` are what the guards found. Raises Unlinkable if the stage cannot run.

    A profiler's `finish` gets the steps and the outputs, and compiles them in its own way.
    """
    binding, types = routine.binding, routine.input_types
    items = [objects[guard] for guard in binding.inputs]
    if (found := routine.read_inputs(objects)) is None:
        raise Unlinkable
    arrays, sizes, views = found[0], Sizes(found[1]), []
    for kind, item, array in zip(types, items, arrays, strict=True):
        shape = sizes.settle(kind.shape)
        buffer = Buffer(is_given=True, is_shared=True, is_scalar=item is not array)
        views.append(View(buffer, kind.dtype, shape, describe_strides(array, shape, sizes.values)))

    stored = [views[place] for place in routine.stored]
    if written_inputs_overlap(items, routine.stored) != routine.aliased or any(
        view.buffer.is_scalar or not items[place].flags.writeable or overlaps_itself(view, sizes)
        for place, view in zip(routine.stored, stored, strict=True)
    ):
        raise Unlinkable
    extents = {view: extent(view, sizes) for view in views if stored and not view.buffer.is_scalar}

    stages, work = routine.bytecode.stages, Work(sizes, routine.watched)
    taken = len(stages[routine.stage].parameters)
    taken += len(stages[routine.stage - 1].kept) if routine.stage else 0
    arguments = views[len(views) - taken :]
    results = schedule_stage(work, routine.bytecode, routine.stage, arguments, routine.aliased)
    if work.wakes_blas and work.spares_blas:
        work = Work(sizes, routine.watched, prefers_blas=True)
        results = schedule_stage(work, routine.bytecode, routine.stage, arguments, routine.aliased)
    outputs = work.as_arrays(results)
    if may_fail_late(binding.result):
        work.steps.append(CheckStep(0))  # so that every write has its undo
    steps = without_needless_undo(work.steps)
    if not routine.aliased:
        steps = write_in_place(work, join_rows(work, steps, outputs), outputs)
        steps = rearrange_in_kernels(work, run_in_tiles(work, steps, outputs))
    steps = finish(work, steps, outputs) if finish else compile_kernels(work, steps)

    out = Assembler()
    slots = encode_guards(out, binding)
    input_slots = [slots[guard] for guard in binding.inputs]
    inputs = list(zip(input_slots, items, types, views, strict=True))
    data = dict(zip(views, encode_inputs(out, inputs, sizes, stored), strict=True))
    if len(extents) > 1:
        ordered = dict.fromkeys([*stored, *extents])
        words = [word for view in ordered for word in (data[view], *extents[view])]
        out.emit(Opcode.CHECK_OVERLAP, routine.aliased, len(stored), len(ordered), *words)
    out.emit(Opcode.ADMIT)
    body = BodyEncoder(out, slots, objects, outputs)
    for view, slot in zip(views, input_slots, strict=True):
        body.memory.add_array(view, slot, data[view])
    try:
        body.encode(steps, binding.result, sizes)
        handle = [out.finish(), None, out.referenced]
    except OverflowError:  # a size that no machine could allocate
        raise Unlinkable from None
    contents = (out.listing, list(work.kernels), body.memory.arena_bytes, work.in_python)
    program = Program(routine, handle, *contents)
    settings.debug("native", routine.bytecode.graph.name, program.listing)
    return program
