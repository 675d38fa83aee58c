"""The sources of the kernels for tiny matrix products and linear systems.

The sizes and steps within a matrix are constants, so that its rows are vectors in registers. A
kernel's range counts *items*: the matrices of a stack, or else the rows of the one product. After
the operands' addresses, its call has each operand's step from item to item. Steps are in elements.
"""

from typing import NamedTuple

from jitinterp_ir import DType

from .expressions import type_name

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


_PRODUCT = """\
from jitinterp.machine.vectors import add_lanes, load, multiply_add, store, zeros

def kernel(call, part, begin, end):
    arguments = words(call)
    a = source(arguments[0], {T})
    b = source(arguments[1], {T})
    out = target(arguments[2], {T}, 0)
    a_item, b_item, out_item = arguments[3], {b_item}, arguments[5]
    for item in range(begin, end):
        for i in range({a.rows}):
            a_at = item * a_item + i * {a.row_step}
            b_at = item * b_item
            out_at = item * out_item + i * {b.columns}
{body}
    return 0
"""

_ROW = """\
            for j in range({start}, {stop}, {lanes}):
                {sums} = zeros({T}, {lanes})
                for k in range({b.rows}):
                    {row} = load(b, b_at + k * {b.row_step} + j * {step}, {step}, {lanes})
                    {sums} = multiply_add(a[a_at + k * {a.column_step}], {row}, {sums})
                store(out, out_at + j, {sums})"""

_DOTS = """\
            for j in range({b.columns}):
                column = b_at + j * {b.column_step}
{blocks}
                out[out_at + j] = {total}"""

_DOT = """\
                {sums} = zeros({T}, {lanes})
                for k in range({start}, {stop}, {lanes}):
                    {row} = load(a, a_at + k, 1, {lanes})
                    {sums} = multiply_add({row}, load(b, column + k, 1, {lanes}), {sums})"""

_SOLVE = """\
from jitinterp.machine.vectors import add_lanes, divide, load, multiply_add, store

def kernel(call, part, begin, end):
    arguments = words(call)
    a = source(arguments[0], float64)
    b = source(arguments[1], float64)
    x = target(arguments[2], float64, 0)
    doubtful = target(arguments[3], int64, 1)
    u = local(float64, {size})
    for item in range(begin, end):
        a_at, b_at, x_at = item * arguments[4], item * arguments[5], item * arguments[6]
        scale = 0.0
        for i in range({n}):
            store(u, i * {n}, load(a, a_at + i * {a.row_step}, {a.column_step}, {n}))
            store(x, x_at + i * {m}, load(b, b_at + i * {b.row_step}, {b.column_step}, {m}))
            for j in range({n}):
                scale = add_in_any_order(scale, fabs(u[i * {n} + j]))
        for k in range({n}):
            best = k
            for i in range(k + 1, {n}):
                if fabs(u[i * {n} + k]) > fabs(u[best * {n} + k]):
                    best = i
            pivot = u[best * {n} + k]
            if not fabs(pivot) > {tolerance} * scale:
                doubtful[0] = 1
                return 0
            u_row, x_row = load(u, best * {n}, 1, {n}), load(x, x_at + best * {m}, 1, {m})
            store(u, best * {n}, load(u, k * {n}, 1, {n}))
            store(x, x_at + best * {m}, load(x, x_at + k * {m}, 1, {m}))
            store(u, k * {n}, u_row)
            store(x, x_at + k * {m}, x_row)
            for i in range(k + 1, {n}):
                factor, at = -u[i * {n} + k] / pivot, x_at + i * {m}
                store(u, i * {n}, multiply_add(factor, u_row, load(u, i * {n}, 1, {n})))
                store(x, at, multiply_add(factor, x_row, load(x, at, 1, {m})))
        for k in range({n} - 1, -1, -1):
            x_row = load(x, x_at + k * {m}, 1, {m})
            for j in range(k + 1, {n}):
                x_row = multiply_add(-u[k * {n} + j], load(x, x_at + j * {m}, 1, {m}), x_row)
            store(x, x_at + k * {m}, divide(x_row, u[k * {n} + k]))
        # An infinity or a NaN anywhere has reached the first row.
        if not fabs(add_lanes(load(x, x_at, 1, {m}))) < inf:
            doubtful[0] = 1
    return 0
"""


def product_source(dtype: DType, a: Core, b: Core, *, b_is_shared: bool) -> str:
    """Each item of the result is in C order. If all items share `b`, it may stay in registers."""
    names = {"T": type_name(dtype), "a": a, "b": b}
    terms_are_adjacent = a.column_step == b.row_step == 1
    if terms_are_adjacent and (b.columns == 1 or b.rows >= MIN_DOT_TERMS):
        blocks = _blocks(b.rows, DOT_BYTES // dtype.itemsize)
        dots = "\n".join(_DOT.format(**names, **block) for block in blocks)
        total = " + ".join(f"add_lanes({block['sums']})" for block in blocks)
        body = _DOTS.format(**names, blocks=dots, total=total)
    else:
        blocks = _blocks(b.columns, ROW_BYTES // dtype.itemsize)
        body = "\n".join(_ROW.format(**names, **block, step=b.column_step) for block in blocks)
    return _PRODUCT.format(**names, body=body, b_item=0 if b_is_shared else "arguments[4]")


def solve_source(a: Core, b: Core) -> str:
    """LU with partial pivoting. It sets a flag if a matrix may be singular, or `x` not finite."""
    return _SOLVE.format(a=a, b=b, n=a.rows, m=b.columns, size=a.rows**2, tolerance=DOUBTFUL_PIVOT)


def _blocks(size: int, lanes: int) -> list[dict[str, object]]:
    """Whole vectors, and then a shorter one. A variable keeps one type, so their names differ."""
    whole = size - size % lanes
    blocks: list[dict[str, object]] = []
    for start, stop in ((0, whole), (whole, size)):
        if start < stop:
            last = "last_" if blocks else ""
            span = {"start": start, "stop": stop, "lanes": min(lanes, stop - start)}
            blocks.append({**span, "sums": f"{last}sums", "row": f"{last}row"})
    return blocks
