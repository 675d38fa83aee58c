"""Gives a kernel the large copies that NumPy's loop is slow at: transposes, and short rows."""

from jitinterp_ir import Node, TensorType, Value
from jitinterp_ir.dims import product

from .. import layout
from ..launches import merge_axes
from ..steps import CopyStep, NativeStep
from ..work import Work
from .groups import schedule_alone
from .loop_nests import SHORT
from .specs import STREAMED


def rearrange_in_kernels(work: Work, steps: list[NativeStep]) -> list[NativeStep]:
    """This comes after the passes that look for copies."""
    return [_in_a_kernel(work, step) if isinstance(step, CopyStep) else step for step in steps]


def _in_a_kernel(work: Work, step: CopyStep) -> NativeStep:
    (source, target), sizes = step.views, work.sizes
    if step.parts == 1 or sizes.hint(product(target.shape)) < STREAMED:
        return step
    order = layout.pointwise_order(target.shape, [target], sizes)
    axes = merge_axes(target.shape, order, [x.steps_over(target.shape) for x in step.views])
    is_dense = abs(sizes.hint(axes[-1].strides[0])) <= source.dtype.itemsize
    if len(axes) == 1 or (is_dense and axes[-1].size not in range(SHORT + 1)):
        return step
    kind = TensorType(target.dtype, target.shape)
    node = Node("copy", (Value(kind),), (Value(kind),), {"order": "K"}, work.place_of(step))
    is_done = schedule_alone(work, node, [layout.broadcast(source, target.shape)], target)
    return work.steps.pop() if is_done else step
