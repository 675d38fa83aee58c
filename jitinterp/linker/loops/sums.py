"""Reductions, running totals, products of matrices and small linear systems, in a loop's kernel."""

from collections.abc import Sequence

import numpy as np

from jitinterp_ir import Node, TensorType, Value
from jitinterp_ir.dims import product

from ...kernels.complexes import count_parts, from_parts, parts_of
from ...kernels.expressions import fusable
from ...kernels.ir import Expr, as_expr, constant
from ...kernels.schedules.products import DOUBTFUL_PIVOT
from ...kernels.schedules.reductions import combine, row_reducer, term
from ...ops import REDUCTIONS
from ...ops.reductions import SEARCHES, reduced_axes
from .. import layout
from ..layout import View
from .callbacks import in_python
from .elementwise import element_function
from .kernel import UNROLLED, Indices, Item, LoopKernel, component
from .outside import call_matmul
from .scope import Scope, form

SHORT_ROW = 16  # vectors do not pay for a row of a changing length that is typically below this
MAX_MULTIPLICATIONS = 4096  # beyond this, a product goes to BLAS
MAX_UNKNOWNS = 8


def _real(kernel: LoopKernel, item: Item, indices: Indices) -> Expr:
    element = kernel.element(item, indices)
    assert isinstance(element, Expr)
    return element


@form(*REDUCTIONS, *SEARCHES)
def _reduction(scope: Scope, node: Node, operands: list[Item]) -> Sequence[Item]:
    if not fusable(node):
        return in_python(scope, node, operands)
    kernel, axes = scope.kernel, reduced_axes(node)
    shape = kernel.sizes.settle(node.inputs[0].shape)
    along = tuple(shape[axis] for axis in axes)
    for size in along if node.op in ("max", "min", *SEARCHES) else ():
        kernel.sizes.require(size - 1)
    count, result = product(along), scope.new(node.outputs[0])
    is_compact = kernel.sizes.is_data_dependent(count) and kernel.sizes.hint(count) < SHORT_ROW
    is_short = isinstance(count, int) and count <= UNROLLED
    with kernel.each(result.shape) as outer:
        reducers = [
            row_reducer(kernel.out, node, is_long=False, is_short=is_short, is_dense=False)
            for _ in range(count_parts(result.dtype))
        ]
        with kernel.each(along, compact=is_compact) as inner:
            kept, reduced = iter(outer), dict(zip(axes, inner, strict=True))
            indices = [
                reduced[axis] if axis in reduced else next(kept) for axis in range(len(shape))
            ]
            parts = parts_of(kernel.element(operands[0], indices))
            for reducer, x in zip(reducers, parts, strict=True):
                reducer.take(term(kernel.out, node, x), as_expr(inner[0] if inner else 0))
        kernel.store(result, outer, from_parts([reducer.result() for reducer in reducers]))
    return [result]


@form("matmul")
def _matmul(scope: Scope, node: Node, operands: list[Item]) -> Sequence[Item]:
    kernel, (left, right), result = scope.kernel, node.inputs, scope.new(node.outputs[0])
    is_dot = not result.shape
    if not is_dot or result.dtype.kind not in "fiu":
        operands = list(map(scope.view, operands, node.inputs))
    (a, b), terms = operands, kernel.sizes.settle(left.shape[-1:])
    work = kernel.sizes.hint(product(result.shape[-2:] + terms))
    is_known = not kernel.sizes.is_data_dependent(result.shape)
    if result.dtype.kind not in "fiu" or not (is_dot or (is_known and work <= MAX_MULTIPLICATIONS)):
        return call_matmul(scope, node, operands, result)
    kind = component(result.dtype)
    with kernel.each(result.shape) as indices:
        batch = indices[: len(indices) - (len(left.shape) > 1) - (len(right.shape) > 1)]
        row = [indices[len(batch)]] if len(left.shape) > 1 else []
        column = [indices[-1]] if len(right.shape) > 1 else []
        total = kernel.out.let("total", constant(0, kind))
        with kernel.each(terms) as (k,):
            x, y = _real(kernel, a, [*batch, *row, k]), _real(kernel, b, [*batch, k, *column])
            is_short = isinstance(terms[0], int) and terms[0] <= UNROLLED
            kernel.out.assign(
                total, combine("sum", total, combine("prod", x, y), in_order=is_short)
            )
        kernel.store(result, indices, total)
    return [result]


@form("solve")
def _solve(scope: Scope, node: Node, operands: list[Item]) -> Sequence[Item]:
    """Elimination with partial pivoting. A matrix that may be singular goes to LAPACK."""
    kernel, out, (left, right) = scope.kernel, scope.kernel.out, node.inputs
    n, operands = left.shape[-1], list(map(scope.view, operands, node.inputs))
    is_small = isinstance(n, int) and 0 < n <= MAX_UNKNOWNS and left.dtype == np.float64
    if not is_small or len(left.shape) > 2 or len(right.shape) > 2:
        return in_python(scope, node, operands)
    assert isinstance(n, int)
    u, result = scope.copy(operands[0], left), scope.copy(operands[1], right)
    x = result if len(result.shape) == 2 else layout.with_unit_axes(result, [1])
    scale, is_doubtful = out.let("scale", 0.0), out.let("is_doubtful", False)
    with kernel.each(u.shape) as indices:
        out.assign(scale, scale + abs(_real(kernel, u, indices)))
    for k in range(n):
        for i in range(k + 1, n):
            with out.when(abs(_real(kernel, u, [i, k])) > abs(_real(kernel, u, [k, k]))):
                for matrix in (u, x):
                    _swap_rows(kernel, matrix, i, k)
        pivot = _real(kernel, u, [k, k])
        out.assign(is_doubtful, is_doubtful | ~(abs(pivot) > DOUBTFUL_PIVOT * scale))
        for i in range(k + 1, n):
            factor = out.let("factor", _real(kernel, u, [i, k]) / pivot)
            for matrix in (u, x):
                _subtract_row(kernel, matrix, i, k, factor)
    for k in reversed(range(n)):
        for j in range(k + 1, n):
            _subtract_row(kernel, x, k, j, _real(kernel, u, [k, j]))
        with kernel.each(x.shape[1:]) as (j_,):
            solved = out.let("t", _real(kernel, x, [k, j_]) / _real(kernel, u, [k, k]))
            kernel.store(x, [k, j_], solved)
            out.assign(is_doubtful, is_doubtful | ~(abs(solved) < np.inf))
    with out.when(is_doubtful, is_rare=True):
        # Copies go out, so that the arrays themselves may stay in registers.
        copies: list[Item] = [kernel.copy(item, left.dtype) for item in operands]
        kernel.fill(result, in_python(scope, node, copies)[0])
    return [result]


def _swap_rows(kernel: LoopKernel, matrix: View, i: int, k: int) -> None:
    with kernel.each(matrix.shape[1:]) as (j,):
        first, second = kernel.load(matrix, [i, j]), kernel.load(matrix, [k, j])
        kernel.store(matrix, [i, j], second)
        kernel.store(matrix, [k, j], first)


def _subtract_row(kernel: LoopKernel, matrix: View, i: int, k: int, factor: Expr) -> None:
    with kernel.each(matrix.shape[1:]) as (j,):
        kernel.store(
            matrix, [i, j], _real(kernel, matrix, [i, j]) - factor * _real(kernel, matrix, [k, j])
        )


@form("accumulate")
def _accumulate(scope: Scope, node: Node, operands: list[Item]) -> Sequence[Item]:
    kernel, (value,), axis = scope.kernel, node.outputs, node.attrs["axis"]
    element = Value(TensorType(value.dtype, ()))
    each = Node(node.attrs["combine"], (element, element), (element,), {})
    step = element_function(kernel, each, operands * 2)
    if step is None or node.inputs[0].dtype != value.dtype:
        return in_python(scope, node, operands)
    result = scope.copy(operands[0], value)
    with kernel.each(result.shape) as indices, kernel.out.when(as_expr(indices[axis]) > 0):
        before = [*indices[:axis], as_expr(indices[axis]) - 1, *indices[axis + 1 :]]
        kernel.store(
            result, indices, step(kernel.load(result, before), kernel.load(result, indices))
        )
    return [result]
