"""The native forms of a sparse product, whose rows are shared out, and of a scattered sum."""

import numpy as np

from jitinterp_ir import Node
from jitinterp_ir.dims import product

from ..kernels.build import Kernel
from ..kernels.schedules.routines import scatter_add_kernel, sparse_kernel
from ..vm.opcodes import Mode
from . import launches, layout, placement
from .forms import form, in_python
from .layout import View
from .nests.groups import launch_kernel
from .work import Work

TERM_COST = 10  # in tenths of a nanosecond


@form("sparse_matmul")
def _sparse_matmul(work: Work, node: Node, inputs: list[View]) -> list[View]:
    (result,), by_rows = placement.allocate(node, inputs, work.sizes), node.attrs["by_rows"]
    if 0 in result.shape[1:]:
        return [result]
    data, _, pointers, x = dense = [v if v.is_c_contiguous else work.dense_copy(v) for v in inputs]
    entries, width = data.shape[0], product(x.shape[1:])
    if not by_rows:
        work.copy(layout.of_constant(np.zeros((), x.dtype)), result)
    parts = launches.count_parts(entries * width, TERM_COST, work.sizes)
    mode = Mode.HOLD_GIL if parts == 1 else Mode.THREADS if by_rows else Mode.RELEASE_GIL
    kernel = sparse_kernel([v.dtype for v in inputs], by_rows=by_rows, is_vector=width == 1)
    call = (entries, (x if by_rows else result).shape[0], width)
    geometry = (pointers.shape[0] - 1, parts if by_rows else 1, mode, call)
    plan = launches.KernelPlan(Kernel.of(kernel), *geometry, can_fail=True)
    is_done = launch_kernel(work, plan, [*dense, result], is_needed=True)
    return [result] if is_done else in_python(work, node, inputs)


def add_at(work: Work, x: View, values: View, index: View) -> bool:
    """`np.add.at(x, index, values)`, as in the gradient of `x[index]`. False if there is no kernel.

    A bad index stops it part-way, so `x` must be the program's own.
    """
    views = [values, index, x]
    is_plain = x.dtype in (np.float32, np.float64) and index.dtype in (np.int32, np.int64)
    if not is_plain or work.watched or values.dtype != x.dtype or len(values.shape) > 1:
        return False
    if len(x.shape) != 1 or len(index.shape) != 1 or 0 in index.shape:
        return False
    steps = [view.steps_over(index.shape)[0] // view.dtype.itemsize for view in views]
    is_long = launches.count_parts(index.shape[0], TERM_COST, work.sizes) > 1
    kernel = Kernel.of(scatter_add_kernel(x.dtype, index.dtype))
    mode, call = Mode.RELEASE_GIL if is_long else Mode.HOLD_GIL, (*steps, x.shape[0])
    return launch_kernel(
        work, launches.KernelPlan(kernel, index.shape[0], 1, mode, call, True), views
    )
