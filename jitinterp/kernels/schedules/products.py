"""The kernels for tiny matrix products and linear systems.

The sizes and steps within a matrix are constants, so that its rows are vectors in registers. A
kernel's range counts *items*: the matrices of a stack, or else the rows of the one product. After
the operands, its parameters are each operand's step from item to item. Steps are in elements.
"""

from collections.abc import Iterator
from functools import reduce
from math import inf
from operator import add
from typing import NamedTuple

from jitinterp_ir import DType

from ..ir import (
    FLOAT64,
    INT64,
    Builder,
    Expr,
    Function,
    LoopKind,
    Name,
    Operand,
    Pointer,
    Scalar,
    Vector,
    apply,
    cast,
    load,
    scalar_of,
)
from ..ir.expressions import element_of
from ..spec import new_kernel

ROW_BYTES = 256  # of sums at a time: eight AVX registers, which hides the latency of each
DOT_BYTES = 128
MIN_DOT_TERMS = 8  # below this, adding up the lanes costs more than gathering a row does

# A pivot this small beside the matrix may be exactly 0 in LAPACK, which rounds otherwise.
DOUBTFUL_PIVOT = 1e-8


class Core(NamedTuple):
    """One item's matrix."""

    rows: int
    columns: int
    row_step: int
    column_step: int


def _operands(out: Builder, element: Scalar) -> list[Name]:
    regions = {"a": "source", "b": "source", "out": "target 0"}
    return [out.parameter(name, Pointer(element, region)) for name, region in regions.items()]


def _item_steps(out: Builder) -> list[Name]:
    return [out.parameter(f"{name}_item", INT64) for name in ("a", "b", "out")]


def pointer_at(out: Builder, pointer: Name, index: Operand) -> Name:
    return out.let(pointer.name, apply("offset", pointer, index))


def _multiply_add(factor: Expr, vector: Expr, sums: Expr) -> Expr:
    return apply("multiply_add", cast(factor, vector.type), vector, sums)


def _blocks(size: int, lanes: int) -> Iterator[tuple[int, int, int]]:
    """The start, the stop and the lanes of the whole vectors, and then of a shorter one."""
    whole = size - size % lanes
    for start, stop in ((0, whole), (whole, size)):
        if start < stop:
            yield start, stop, min(lanes, stop - start)


def product_kernel(dtype: DType, a: Core, b: Core, *, b_is_shared: bool) -> Function:
    """Each item of the result is in C order. If all items share `b`, it may stay in registers."""
    out = new_kernel()
    (left, right, result), steps = _operands(out, scalar_of(dtype)), _item_steps(out)
    _, begin, end = out.function.parameters[:3]
    terms_are_adjacent = a.column_step == b.row_step == 1
    by_dots = terms_are_adjacent and (b.columns == 1 or b.rows >= MIN_DOT_TERMS)
    with (
        out.loop("item", begin, end, 1, LoopKind.PARALLEL) as item,
        out.loop("i", 0, a.rows, 1, LoopKind.PARALLEL) as i,
    ):
        row = pointer_at(out, left, item * steps[0] + i * a.row_step)
        matrix = right if b_is_shared else pointer_at(out, right, item * steps[1])
        results = pointer_at(out, result, item * steps[2] + i * b.columns)
        if by_dots:
            _row_by_dots(out, row, matrix, b, results)
        else:
            _row_by_rows(out, row, a.column_step, matrix, b, results)
    out.give(0)
    return out.function


def _row_by_dots(out: Builder, row: Name, matrix: Name, b: Core, results: Name) -> None:
    element, totals = element_of(row), []
    with out.loop("j", 0, b.columns, 1, LoopKind.PARALLEL) as j:
        column = pointer_at(out, matrix, j * b.column_step)
        for start, stop, lanes in _blocks(b.rows, DOT_BYTES // element.bytes):
            sums = out.let("sums", cast(0, Vector(element, lanes)))
            with out.loop("k", start, stop, lanes, LoopKind.REDUCING) as k:
                terms = load(row, k, 1, lanes), load(column, k, 1, lanes)
                out.assign(sums, _multiply_add(*terms, sums))
            totals.append(apply("add_lanes", sums))
        out.store(results, j, reduce(add, totals))


def _row_by_rows(out: Builder, row: Name, step: int, matrix: Name, b: Core, results: Name) -> None:
    element = element_of(row)
    for start, stop, lanes in _blocks(b.columns, ROW_BYTES // element.bytes):
        with out.loop("j", start, stop, lanes, LoopKind.PARALLEL) as j:
            sums = out.let("sums", cast(0, Vector(element, lanes)))
            with out.loop("k", 0, b.rows, 1, LoopKind.REDUCING) as k:
                other = load(matrix, k * b.row_step + j * b.column_step, b.column_step, lanes)
                out.assign(sums, _multiply_add(row[k * step], other, sums))
            out.store(results, j, sums)


def solve_kernel(a: Core, b: Core) -> Function:
    """LU with partial pivoting. It sets a flag if a matrix may be singular, or `x` not finite."""
    out, n, m = new_kernel(), a.rows, b.columns
    operands = _operands(out, FLOAT64)
    doubtful, steps = out.parameter("doubtful", Pointer(INT64, "target 1")), _item_steps(out)
    _, begin, end = out.function.parameters[:3]
    u = out.allocate("u", FLOAT64, n * n)
    with out.loop("item", begin, end) as item:
        left, right, x = (
            pointer_at(out, p, item * step) for p, step in zip(operands, steps, strict=True)
        )
        scale = out.let("scale", 0.0)
        with out.loop("i", 0, n) as i:
            out.store(u, i * n, load(left, i * a.row_step, a.column_step, n))
            out.store(x, i * m, load(right, i * b.row_step, b.column_step, m))
            with out.loop("j", 0, n) as j:
                out.assign(scale, apply("add_in_any_order", scale, abs(u[i * n + j])))
        with out.loop("k", 0, n) as k:
            best = out.let("best", k)
            with out.loop("i", k + 1, n) as i, out.when(abs(u[i * n + k]) > abs(u[best * n + k])):
                out.assign(best, i)
            pivot = out.let("pivot", u[best * n + k])
            with out.when(~(abs(pivot) > DOUBTFUL_PIVOT * scale)):
                out.store(doubtful, 0, 1)
                out.give(0)
            u_row, x_row = _swap_rows(out, u, n, best, k), _swap_rows(out, x, m, best, k)
            with out.loop("i", k + 1, n) as i:
                factor = out.let("factor", -u[i * n + k] / pivot)
                out.store(u, i * n, _multiply_add(factor, u_row, load(u, i * n, 1, n)))
                out.store(x, i * m, _multiply_add(factor, x_row, load(x, i * m, 1, m)))
        with out.loop("k", n - 1, -1, -1) as k:
            rest = out.let("rest", load(x, k * m, 1, m))
            with out.loop("j", k + 1, n) as j:
                out.assign(rest, _multiply_add(-u[k * n + j], load(x, j * m, 1, m), rest))
            out.store(x, k * m, rest / cast(u[k * n + k], rest.type))
        # An infinity or a NaN anywhere has reached the first row.
        with out.when(~(abs(apply("add_lanes", load(x, 0, 1, m))) < inf)):
            out.store(doubtful, 0, 1)
    out.give(0)
    return out.function


def _swap_rows(out: Builder, matrix: Name, width: int, first: Expr, second: Expr) -> Name:
    """Returns what is now the second row."""
    row = out.let("row", load(matrix, first * width, 1, width))
    out.store(matrix, first * width, load(matrix, second * width, 1, width))
    out.store(matrix, second * width, row)
    return row
