"""A loop nest with its operands in memory, before it is decided which kernel runs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jitinterp_ir import Dim, Shape
from jitinterp_ir.dims import product

from ...kernels.bodies import Body, BodyInput
from ...kernels.expressions import cost
from ...ops.reductions import SEARCHES, reduced_axes
from ..layout import Order, View

SHORT = 8  # an inner loop of at most this fixed size is unrolled, and the one around it vectorised
MAX_FIELDS = 4
OPERAND_COST = 2
GATHER_COST = 10


class Access(NamedTuple):
    """`strides` are along the nest's axes. `indexed` has a table's other sizes and strides."""

    view: View
    strides: Shape
    is_written: bool = False
    indexed: tuple[tuple[Dim, Dim], ...] = ()
    part_stride: Dim = 0


@dataclass(frozen=True)
class LoopNest:
    """`shape` has the axes in the order of the loops, and none of size 1 unless it is reduced."""

    body: Body
    shape: Shape
    reduced: range
    accesses: tuple[Access, ...]  # one for each operand of the body
    is_general: bool = False  # its kernel assumes nothing of the layout, and so serves many
    is_tiny: bool = False  # it has too few elements to be worth the time that vectorising takes

    @property
    def free_axes(self) -> int:
        """How many of the outer loops have passes that are independent of each other."""
        return self.reduced.start if self.reduced else len(self.shape)

    @property
    def element_cost(self) -> int:
        moving = sum(any(access.strides) for access in self.accesses)
        work = sum(GATHER_COST if node.op == "gather" else cost(node) for node in self.body.nodes)
        return work + OPERAND_COST * moving + len(self.body.reductions) + 1


def make_nest(
    body: Body, shape: Shape, order: Order, views: Sequence[View], *, is_general: bool = False
) -> LoopNest:
    """`views` are the body's operands, a reduction's result with its reduced axes kept."""
    axes = [axis for axis in order if shape[axis] != 1 or is_general]
    loops: Sequence[int | None] = axes
    reduced = range(0)
    if body.reductions:
        along = [axis for axis in axes if axis in reduced_axes(body.reductions[0])]
        size = product(shape[axis] for axis in along)
        goes_last = isinstance(size, int) and size <= SHORT
        goes_last |= any(node.op in SEARCHES for node in body.reductions)
        inner = [] if goes_last else axes[axes.index(along[-1]) + 1 :] if along else []
        outer = [axis for axis in axes if axis not in along + inner]
        loops = [*outer, *along, *inner] if along else [*outer, None]
        reduced = range(len(outer), len(loops) - len(inner))
    elif not is_general and not any(read.indexed for read in body.reads):
        loops = _with_fields_last(axes, shape, views)

    def access(view: View, read: BodyInput | None) -> Access:
        indexed, skipped = (read.indexed, read.skipped) if read else (0, 0)
        own = view.steps_over(view.shape)
        steps = (0,) * len(shape) + own[indexed:] + (0,) * skipped
        strides = tuple(0 if axis is None else steps[axis - len(shape)] for axis in loops)
        table = tuple(zip(view.shape[:indexed], own, strict=False))
        return Access(view, strides, read is None, table)

    reads = [*body.reads, *[None] * (len(views) - len(body.reads))]
    sizes = tuple(1 if axis is None else shape[axis] for axis in loops)
    return LoopNest(body, sizes, reduced, tuple(map(access, views, reads)), is_general)


def _with_fields_last(axes: list[int], shape: Shape, views: Sequence[View]) -> list[int]:
    """An operand whose elements are records, as x, y and z are, is then read in one pass."""
    for axis in axes[:-1] if len(axes) > 1 and shape[axes[-1]] not in range(SHORT + 1) else ():
        if shape[axis] in range(MAX_FIELDS + 1):
            for view in views:
                steps, size = view.steps_over(shape), view.dtype.itemsize
                if (steps[axis], steps[axes[-1]]) == (size, size * shape[axis]):
                    return [*(other for other in axes if other != axis), axis]
    return axes
