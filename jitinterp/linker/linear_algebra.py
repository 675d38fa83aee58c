"""The native forms of `matmul` and `solve`: a kernel for tiny matrices, or else NumPy's loop."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.linalg import _umath_linalg

from jitinterp_ir import Dim, Node

from ..calls import errstate
from ..kernels.build import Kernel
from ..kernels.ir import Function
from ..kernels.schedules.products import Core, product_kernel, solve_kernel
from ..vm.opcodes import Mode
from . import launches, layout, placement
from .forms import form
from .large_products import launch_product, stack_of, steps_of, wakes_blas
from .layout import View
from .nests.groups import launch_kernel
from .work import Work

SHARED_MULTIPLICATIONS = 400_000  # from here on, waking a worker pays
ITEM_COST = 8  # in multiplications
PARTS = 16
MAX_LANES = 1024  # a longer column is shared out by rows, with no kernel for each length


@form("matmul")
def _matmul(work: Work, node: Node, inputs: list[View]) -> list[View]:
    (result,) = placement.allocate(node, inputs, work.sizes)
    a, b, out = layout.as_matrices(inputs[0], inputs[1], result)
    if 0 in out.shape or (_is_tiny(work, node) and _tiny_product(work, a, b, out)):
        return [result]
    core = (*a.shape[-2:], b.shape[-1])
    step = launches.gufunc_launch(np.matmul, [a, b, out], (2, 2, 2), core, work.sizes)
    launch_product(work, node, replace(step, watch=work.watched))
    return [result]


@form("solve")
def _solve(work: Work, node: Node, inputs: list[View]) -> list[View]:
    (result,) = placement.allocate(node, inputs, work.sizes)
    a, b, out = views = layout.as_matrices(inputs[0], inputs[1], result)
    if 0 in out.shape[:-1]:
        return [result]
    step = launches.gufunc_launch(_umath_linalg.solve, views, (2, 2, 2), b.shape[-2:], work.sizes)
    # LAPACK's wrapper reports a singular matrix as an invalid operation.
    lapack = replace(step, watch=errstate.FLAGS["invalid"])
    doubtful = _tiny_solve(work, a, b, out) if _is_tiny(work, node) else None
    if doubtful is None:
        work.wakes_blas |= wakes_blas(work, a)
        work.steps.append(lapack)
        return [result]
    # Whether a matrix is singular depends on rounding, so LAPACK has the last word.
    with work.only_if(doubtful):
        work.steps.append(replace(lapack, note=f"{lapack.note}, if the matrix may be singular"))
    return [result]


def _is_tiny(work: Work, node: Node) -> bool:
    return bool(node.attrs.get("tiny")) and not work.watched


def _tiny_product(work: Work, a: View, b: View, out: View) -> bool:
    if out.dtype not in (np.float32, np.float64) or (stack := stack_of([a, b, out])) is None:
        return False
    (items, steps), left, right = stack, _core(a), _core(b)
    if right and left and right.columns == 1 and left.row_step == 1 and left.rows <= MAX_LANES:
        # The columns of `a` are contiguous, so the transposed product has whole rows.
        a, b, left, right = b, a, _transposed(right), _transposed(left)
        steps = [steps[1], steps[0], steps[2]]
    elif items == 1:
        row, column = steps_of(a)[-2:]
        items, steps = a.shape[-2], [row, 0, out.shape[-1]]
        left = _static(1, a.shape[-1], 0, column)
    if left is None or right is None:
        return False
    kernel = product_kernel(out.dtype, left, right, b_is_shared=steps[1] == 0)
    cost = left.rows * right.rows * right.columns
    return launch_kernel(work, _plan(work, kernel, items, cost, steps), [a, b, out])


def _tiny_solve(work: Work, a: View, b: View, out: View) -> View | None:
    """Returns the flag that the kernel sets if it gives up, or None if there is no kernel."""
    stack, left, right = stack_of([a, b, out]), _core(a), _core(b)
    if out.dtype != np.float64 or stack is None or left is None or right is None:
        return None
    doubtful = work.new_flag()
    cost = 4 * left.rows**2 * (left.rows + right.columns)
    plan = _plan(work, solve_kernel(left, right), stack[0], cost, stack[1])
    return doubtful if launch_kernel(work, plan, [a, b, out, doubtful]) else None


def _plan(
    work: Work, kernel: Function, items: Dim, cost: int, steps: Sequence[Dim]
) -> launches.KernelPlan:
    enough = max(PARTS, SHARED_MULTIPLICATIONS // (cost + ITEM_COST))
    is_long = work.sizes.at_least(items, 1 << enough.bit_length())
    parts, mode = (PARTS, Mode.THREADS) if is_long else (1, Mode.HOLD_GIL)
    return launches.KernelPlan(Kernel.of(kernel), items, parts, mode, tuple(steps))


def _core(view: View) -> Core | None:
    return _static(*view.shape[-2:], *steps_of(view)[-2:])


def _static(*dims: Dim) -> Core | None:
    known = [dim for dim in dims if isinstance(dim, int)]
    return Core(*known) if len(known) == len(dims) and all(known[:2]) else None


def _transposed(core: Core) -> Core:
    return Core(core.columns, core.rows, core.column_step, core.row_step)
