"""Lays out the loops of a launch: their order, which of them merge, and how they are shared."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jitinterp_ir import Dim, Shape
from jitinterp_ir.dims import product

from ...kernels.expressions import cost
from ...kernels.nests import Nest
from ...kernels.source import Loops, Step, kernel_source
from . import abi
from .layout import Order, View, pointwise_order
from .opcodes import Mode, Op
from .sizes import Sizes
from .steps import LaunchStep

# Costs are in tenths of a nanosecond.
SHARED_WORK = 600_000  # from here on, waking a worker pays
OPERAND_COST = 2
LOOP_COST = 40  # of an element in NumPy's loops, which mostly run what kernels cannot
FEW_PARTS, MANY_PARTS = 16, 64
ROWS_PER_PART = 16  # keeps the partial results of a reduction small beside its input


class Axis(NamedTuple):
    size: Dim
    strides: Shape  # one for each operand
    reduced: bool = False


def merge_axes(
    shape: Shape, order: Order, strides: Sequence[Shape], reduced: Sequence[int] = ()
) -> list[Axis]:
    """The loops over `shape`, the outermost first. Two become one where no operand has a gap."""
    axes: list[Axis] = []
    for index in order:
        axis = Axis(shape[index], tuple(steps[index] for steps in strides), index in reduced)
        if axis.size == 1:
            continue
        continued = tuple(stride * axis.size for stride in axis.strides)
        if axes and axes[-1].reduced == axis.reduced and axes[-1].strides == continued:
            axis = axis._replace(size=axes.pop().size * axis.size)
        axes.append(axis)
    return axes


def _count_parts(axes: Sequence[Axis], element_cost: int, sizes: Sizes) -> int:
    """It depends on the sizes alone, so the number of threads changes no bit of a sum."""
    elements = product(axis.size for axis in axes)
    enough = 1 << (SHARED_WORK // element_cost).bit_length()  # rounded: fewer distinct assumptions
    if not sizes.at_least(elements, enough):
        return 1
    return MANY_PARTS if sizes.at_least(elements, 16 * enough) else FEW_PARTS


class KernelPlan(NamedTuple):
    """A launch that lacks only its code and, if `partial`, a place for each part's result."""

    source: str
    total: Dim
    parts: int
    mode: Mode
    call: tuple[Dim, ...]
    partial: bool
    can_fail: bool = False


def plan_kernel(
    nest: Nest, shape: Shape, order: Order, views: Sequence[View], sizes: Sizes
) -> KernelPlan:
    """`views` are the nest's operands, a reduction's result with its reduced axes kept."""
    steps = [tuple(s // view.dtype.itemsize for s in view.steps_over(shape)) for view in views]
    axes = merge_axes(shape, order, steps, nest.reduction.attrs["axes"] if nest.reduction else ())
    reduced = range(0)
    if nest.reduction:
        along = [axis for axis in axes if axis.reduced] or [Axis(1, (0,) * len(views), True)]
        outer = [axis for axis in axes if not axis.reduced]
        inner = [outer.pop()] if along[0].size != 1 and not axes[-1].reduced else []
        axes, reduced = outer + along + inner, range(len(outer), len(outer) + len(along))

    element_cost = sum(map(cost, nest.nodes)) + OPERAND_COST * sum(any(s) for s in steps) + 1
    parts = _count_parts(axes, element_cost, sizes)
    mode = Mode.THREADS if parts > 1 else Mode.HOLD_GIL
    reduced_first = bool(reduced) and reduced.start == 0
    while reduced_first and parts > 1 and not sizes.at_least(axes[0].size, parts * ROWS_PER_PART):
        parts //= 4

    kinds = [
        [Step.GIVEN if axis.strides[k] else Step.NONE for axis in axes] for k in range(len(views))
    ]
    call = [axis.size for axis in axes[1:]]
    for k, kind in enumerate(kinds):
        if axes and axes[-1].strides[k] == 1:
            kind[-1] = Step.ONE
        call += [
            axis.strides[k] for axis, step in zip(axes, kind, strict=True) if step is Step.GIVEN
        ]
    if reduced_first:
        call.append(product(views[-1].shape))
    source = kernel_source(nest, Loops(len(axes), tuple(map(tuple, kinds)), reduced))
    total = axes[0].size if axes else 1
    return KernelPlan(source, total, parts, mode, tuple(call), reduced_first and parts > 1)


def ufunc_launch(
    ufunc: np.ufunc, views: Sequence[View], sizes: Sizes, watch: int, can_fail: bool
) -> LaunchStep:
    """NumPy's loop for a pointwise ufunc. `views` are the inputs and then the outputs."""
    shape = views[-1].shape
    order = pointwise_order(shape, views[-1:], sizes)
    axes = merge_axes(shape, order, [view.steps_over(shape) for view in views])
    parts = _count_parts(axes, LOOP_COST, sizes)
    step = _loop_launch(ufunc, views, axes, (), (), is_long=parts > 1)
    if step.mode is Mode.HOLD_GIL or watch or can_fail:  # errors are seen on one thread only
        return replace(step, watch=watch, can_fail=can_fail)
    return replace(step, parts=parts, mode=Mode.THREADS)


def gufunc_launch(
    ufunc: np.ufunc, views: Sequence[View], ranks: Sequence[int], core: Shape, sizes: Sizes
) -> LaunchStep:
    """NumPy's loop for a ufunc with core axes: the last `ranks[k]` of operand k, sized `core`."""
    batch = views[-1].shape[: len(views[-1].shape) - ranks[-1]]
    outer, core_strides = [], list[Dim]()
    for view, rank in zip(views, ranks, strict=True):
        strides = view.steps_over(batch + view.shape[len(view.shape) - rank :])
        outer.append(strides[: len(batch)])
        core_strides += strides[len(batch) :]
    axes = merge_axes(batch, range(len(batch)), outer)
    is_long = sizes.at_least(product(batch) * product(core), SHARED_WORK // 4)
    return _loop_launch(ufunc, views, axes, core, tuple(core_strides), is_long=is_long)


def _loop_launch(
    ufunc: np.ufunc,
    views: Sequence[View],
    axes: Sequence[Axis],
    core: Shape,
    core_strides: Shape,
    *,
    is_long: bool,
) -> LaunchStep:
    loop = abi.inner_loop(ufunc, tuple(view.dtype for view in views))
    axes = axes or [Axis(1, (0,) * len(views))]
    call = (loop.context, loop.auxiliary, len(axes), len(core), *(a.size for a in axes), *core)
    call += (*(stride for axis in axes for stride in axis.strides), *core_strides)
    mode = Mode.RELEASE_GIL if is_long and not loop.needs_gil else Mode.HOLD_GIL
    note = f"NumPy's {ufunc.__name__}"
    return LaunchStep(
        Op.LOOP, loop.function, tuple(views), axes[0].size, 1, mode, call, note, 0, loop
    )
