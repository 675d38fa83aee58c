"""Lays out the loops of a launch: their order, which of them merge, and how they are shared."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jitinterp_ir import Dim, Shape
from jitinterp_ir.dims import product

from ..kernels.build import Kernel
from ..vm import abi
from ..vm.opcodes import Mode, Opcode
from .layout import Order, View, pointwise_order
from .sizes import Sizes
from .steps import LaunchStep

# Costs are in tenths of a nanosecond.
SHARED_WORK = 1_200_000  # from here on, waking a worker pays
LOOP_COST = 40  # of an element in NumPy's loops, which mostly run what kernels cannot
FEW_PARTS, MANY_PARTS = 16, 64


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


def count_parts(elements: Dim, element_cost: int, sizes: Sizes) -> int:
    """It depends on the sizes alone, so the number of threads changes no bit of a sum."""
    enough = 1 << (SHARED_WORK // element_cost).bit_length()  # rounded: fewer distinct assumptions
    if not sizes.at_least(elements, enough):
        return 1
    return MANY_PARTS if sizes.at_least(elements, 16 * enough) else FEW_PARTS


class KernelPlan(NamedTuple):
    """A launch that lacks only its code."""

    kernel: Kernel
    total: Dim
    parts: int
    mode: Mode
    call: tuple[Dim, ...]
    can_fail: bool = False
    owner: object = None  # of the addresses in `call`


def ufunc_launch(
    ufunc: np.ufunc, views: Sequence[View], sizes: Sizes, watch: int, can_fail: bool
) -> LaunchStep:
    """NumPy's loop for a pointwise ufunc. `views` are the inputs and then the outputs."""
    shape = views[-1].shape
    order = pointwise_order(shape, views[-1:], sizes)
    axes = merge_axes(shape, order, [view.steps_over(shape) for view in views])
    parts = count_parts(product(shape), LOOP_COST, sizes)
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
    is_long = sizes.at_least(product(batch) * product(core), SHARED_WORK // 8)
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
        Opcode.LOOP, loop.function, tuple(views), axes[0].size, 1, mode, call, note, 0, loop
    )
