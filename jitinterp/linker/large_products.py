"""Chooses between a kernel and NumPy's loop, for a matrix product that no tiny kernel takes.

BLAS has no integers, and NumPy's own loop for them no vectors. BLAS shares a large product over
threads of its own, which then spin for a tenth of a second and take the cores from our pool. So a
kernel stands in where it is as fast, unless another step of the program wakes those threads anyway.
"""

from collections.abc import Sequence

from jitinterp_ir import Dim, Node, TensorType, Value
from jitinterp_ir.dims import product

from ..kernels.build import Kernel
from ..kernels.ir import scalar_of
from ..kernels.schedules.blocked_products import Block, blocked_product_kernel
from ..machine.target import has_feature
from ..passes.fusion import WORTH_A_CALL
from ..passes.rewrite import Nodes
from ..vm.opcodes import Mode
from . import launches, layout
from .layout import View
from .nests.groups import launch_kernel, schedule_in_order
from .nests.loop_nests import SHORT
from .steps import LaunchStep
from .work import Work

SHARED_BY_BLAS, SHARED_DOT = 1 << 19, 10_000  # multiplications
SHARED_BY_LAPACK = 100  # rows
LEAST_BLOCKED, MOST_BLOCKED = 1 << 20, 1 << 28  # multiplications
MOST_ACROSS_ROWS = 1 << 25  # multiplications, with a left operand that is transposed
LEAST_SIDE, MANY_COLUMNS = 12, 256
BAND = 48  # rows, of which a task has a multiple
MOST_WASTE = 1.45
# By the bits of x86's vectors: a block's rows, the bytes in each, and the time for a product.
_BLOCKS = {512: [(6, 256, 1.0), (8, 128, 1.1)], 256: [(6, 64, 1.15)]}


def launch_product(work: Work, node: Node, in_numpy: LaunchStep) -> None:
    (a, b, out), sizes = in_numpy.views, work.sizes
    each = a.shape[-1] * product(out.shape[-2:])
    least = SHARED_DOT if out.shape[-2:] == (1, 1) else SHARED_BY_BLAS
    is_shared = out.dtype.kind in "fc" and sizes.hint(each) >= least
    may_reorder = out.dtype == bool or node.attrs.get("tiny")
    if work.watched or sizes.is_data_dependent(out.shape + a.shape):
        is_done = False
    elif out.dtype.kind in "iu" or (may_reorder and a.shape[-1] in range(SHORT + 1)):
        is_long = sizes.at_least(product(out.shape) * a.shape[-1], WORTH_A_CALL)
        is_done = is_long and _sum_of_products(work, node, a, b, out)
    else:
        is_allowed = bool(node.attrs.get("large")) and not (is_shared and work.prefers_blas)
        is_done = is_allowed and _blocked_product(work, a, b, out)
    work.spares_blas |= is_shared and is_done
    work.wakes_blas |= is_shared and not is_done
    if not is_done:
        work.steps.append(in_numpy)


def wakes_blas(work: Work, matrices: View) -> bool:
    """Whether LAPACK may share out its work on these."""
    return work.sizes.hint(matrices.shape[-1]) >= SHARED_BY_LAPACK


def _block(columns: int, itemsize: int) -> Block | None:
    """The one that suits the processor's registers, or None if too many of its lanes would idle."""
    blocks = _BLOCKS[512] if has_feature("avx512f") else _BLOCKS[256] if has_feature("fma") else ()
    costs = {}
    for rows, row_bytes, cost in blocks:
        width = row_bytes // itemsize
        costs[Block(rows, width)] = cost * (columns + -columns % width) / columns
    return min((x for x in costs if costs[x] <= MOST_WASTE), key=costs.__getitem__, default=None)


def _blocked_product(work: Work, a: View, b: View, out: View) -> bool:
    """BLAS is ahead on small products, and on large ones, which it cuts up for the caches."""
    (rows, terms), columns, sizes = a.shape[-2:], b.shape[-1], work.sizes
    if (stack := stack_of([a, b, out])) is None:
        return False
    (items, item_steps), each = stack, rows * terms * columns
    if not (sizes.at_least(items * each, LEAST_BLOCKED) and sizes.at_least(MOST_BLOCKED, each)):
        return False
    if not all(sizes.at_least(side, LEAST_SIDE) for side in (rows, terms, columns)):
        return False
    block = _block(sizes.hint(columns), out.dtype.itemsize)
    if not (block and sizes.at_least(columns, block.columns * 2 // 3)):
        return False
    if steps_of(a)[-1] != 1 and not sizes.at_least(MOST_ACROSS_ROWS, each):
        is_worth_a_copy = len(a.shape) == 2 and sizes.at_least(columns, MANY_COLUMNS)
        is_worth_a_copy &= sizes.at_least(2 * MOST_ACROSS_ROWS, each)
        return is_worth_a_copy and _blocked_product(work, work.dense_copy(a), b, out)
    panels = (columns + block.columns - 1) // block.columns
    bands = -(-launches.FEW_PARTS // sizes.hint(items * panels))
    band = -(-sizes.hint(rows) // (bands * BAND)) * BAND
    call = (rows, terms, columns, band, item_steps[0], *steps_of(a)[-2:], item_steps[1])
    call += (*steps_of(b)[-2:], item_steps[2])
    kernel = Kernel.of(blocked_product_kernel(scalar_of(out.dtype), block))
    tasks = items * panels * ((rows + band - 1) // band)
    plan = launches.KernelPlan(kernel, tasks, launches.MANY_PARTS, Mode.THREADS, call)
    return launch_kernel(work, plan, [a, b, out])


def _sum_of_products(work: Work, node: Node, a: View, b: View, out: View) -> bool:
    rank = len(out.shape)
    shape = (*out.shape[:-1], a.shape[-1], out.shape[-1])
    factors = [
        layout.with_unit_axes(a, [len(a.shape)]),
        layout.with_unit_axes(b, [len(b.shape) - 2]),
    ]
    group, inputs = Nodes(node), [Value(TensorType(x.dtype, x.shape)) for x in factors]
    terms = group.add("multiply", *inputs)
    total = group.add("sum", terms, axes=(rank - 1,))
    *order, row, term, column = range(rank + 1)
    if _is_by_rows(work, b):
        order += [row, term, column]
    elif _is_by_rows(work, layout.transpose(a, [*range(len(a.shape) - 2), -1, -2])):
        order += [column, term, row]
    else:
        order += [row, column, term]
    views = dict(zip(inputs, factors, strict=True))
    views |= {terms: layout.allocate(out.dtype, shape, order), total: out}
    return schedule_in_order(work, group.graph("kernel", inputs, [total]), views)


def _is_by_rows(work: Work, x: View) -> bool:
    """Whether the rows of a matrix are the way to go through it, and fill some vectors."""
    down, across = (abs(work.sizes.hint(step)) for step in steps_of(x)[-2:])
    return across <= down and work.sizes.hint(x.shape[-1]) >= 2 * SHORT


def stack_of(views: Sequence[View]) -> tuple[Dim, list[Dim]] | None:
    """The number of matrices and each view's step between them, if one loop reaches them all."""
    batch = views[-1].shape[:-2]
    strides = [view.steps_over(batch + view.shape[-2:])[:-2] for view in views]
    axes = launches.merge_axes(batch, range(len(batch)), strides)
    if not axes:
        return 1, [0] * len(views)
    steps = [stride // views[-1].dtype.itemsize for stride in axes[0].strides]
    return (axes[0].size, steps) if len(axes) == 1 else None


def steps_of(view: View) -> list[Dim]:
    return [stride // view.dtype.itemsize for stride in view.steps_over(view.shape)]
