"""The native form of a sparse product. Rows are shared over the threads, and columns are not."""

import numpy as np

from jitinterp_ir import Node
from jitinterp_ir.dims import product

from ..kernels.build import Kernel
from ..kernels.schedules.routines import sparse_kernel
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
