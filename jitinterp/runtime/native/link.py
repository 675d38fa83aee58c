"""Links a stage of bytecode for the layout of one call's inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitinterp_ir import Dim, TensorType

from ... import settings
from ...calls.binding import Binding
from ...calls.guards import bind_shape, describe_strides
from ..bytecode import Bytecode
from .admission import encode_guards, encode_inputs
from .assembler import Assembler
from .encode import BodyEncoder
from .layout import Buffer, View
from .opcodes import Op
from .schedule import Scheduler
from .sizes import Sizes, Unlinkable


@dataclass(frozen=True, eq=False)
class Routine:
    """A stage, and how to call it. Inputs that the stage does not take only carry sizes."""

    bytecode: Bytecode
    stage: int
    input_types: tuple[TensorType, ...]
    binding: Binding
    watched: int = 0  # the floating-point errors that drop a run


@dataclass(frozen=True, eq=False)
class Program:
    routine: Routine
    handle: list[Any]  # what the native loop sees: `opcodes.Table.PROGRAMS` lists these
    instructions: Sequence[tuple[Op, str]]
    kernels: Sequence[str]
    arena_bytes: Dim

    def listing(self) -> str:
        return "\n".join(f"{op.name:16}{note}".rstrip() for op, note in self.instructions)


def link(routine: Routine, objects: Sequence[Any]) -> Program:
    """`objects` are what the guard rows found. Raises Unlinkable if the stage cannot run."""
    binding, types = routine.binding, routine.input_types
    items = [objects[row] for row in binding.inputs]
    arrays = [np.asarray(item) for item in items]
    sizes = Sizes({})
    for kind, array in zip(types, arrays, strict=True):
        bind_shape(kind.shape, array.shape, sizes.values)
    views = []
    for kind, item, array in zip(types, items, arrays, strict=True):
        if array.dtype != kind.dtype or not bind_shape(kind.shape, array.shape, sizes.values):
            raise Unlinkable
        shape, buffer = sizes.settle(kind.shape), Buffer(is_input=True, is_scalar=item is not array)
        views.append(View(buffer, kind.dtype, shape, describe_strides(array, shape, sizes.values)))

    stages, scheduler = routine.bytecode.stages, Scheduler(sizes, routine.watched)
    taken = len(stages[routine.stage].parameters)
    taken += len(stages[routine.stage - 1].kept) if routine.stage else 0
    results = scheduler.stage(routine.bytecode, routine.stage, views[len(views) - taken :])
    outputs = scheduler.as_arrays(results)

    out = Assembler()
    slots = encode_guards(out, binding)
    input_slots = [slots[row] for row in binding.inputs]
    data = encode_inputs(out, list(zip(input_slots, items, types, views, strict=True)), sizes)
    out.emit(Op.ADMIT)
    body = BodyEncoder(out, slots, outputs)
    for view, slot, number in zip(views, input_slots, data, strict=True):
        body.add_input(view, slot, number)
    try:
        body.encode(scheduler.steps, binding.result)
        handle = [out.finish(), None, out.referenced]
    except OverflowError:  # a size that no machine could allocate
        raise Unlinkable from None
    program = Program(routine, handle, out.listing, list(scheduler.kernels), body.arena_bytes)
    settings.debug("native", routine.bytecode.graph.name, program.listing)
    return program
