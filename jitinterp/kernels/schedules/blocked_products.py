"""The kernel for matrix products that are worth sharing out over the threads.

Its range counts *tasks*: for each item of a stack, a band of rows by a panel of columns. A task
copies its panel of the right operand to dense rows, DEPTH at a time, and keeps a few rows of sums
in registers while it goes down those. So the order of a sum follows from its length alone.
"""

from typing import NamedTuple

from ..ir import (
    INT64,
    Builder,
    Expr,
    Function,
    LoopKind,
    Name,
    Pointer,
    Scalar,
    Vector,
    apply,
    cast,
    load,
)
from ..ir.primitives import TRANSPOSED
from ..spec import new_kernel
from .products import pointer_at

DEPTH = 256
LINE = 64  # bytes


class Block(NamedTuple):
    """The sums that are in registers at a time."""

    rows: int
    columns: int


class Geometry(NamedTuple):
    """The kernel's parameters after its three operands. Steps are in elements."""

    rows: Expr
    terms: Expr
    columns: Expr
    band: Expr  # rows
    a_item: Expr
    a_row: Expr
    a_term: Expr
    b_item: Expr
    b_term: Expr
    b_column: Expr
    out_item: Expr


def blocked_product_kernel(element: Scalar, block: Block) -> Function:
    """Each item of the result is in C order."""
    out = new_kernel()
    _, begin, end = out.function.parameters
    a, b = (out.parameter(name, Pointer(element, "source")) for name in "ab")
    result = out.parameter("out", Pointer(element, "target 0"))
    g = Geometry(*(out.parameter(name, INT64) for name in Geometry._fields))
    panel = out.allocate("panel", element, DEPTH * block.columns)
    sums = out.allocate("sums", element, block.rows * block.columns)
    panels = out.let("panels", (g.columns + (block.columns - 1)) // block.columns)
    bands = out.let("bands", (g.rows + g.band - 1) // g.band)
    with out.loop("task", begin, end, compact=True) as task:
        strip = out.let("strip", task // panels)
        item = out.let("item", strip // bands)
        top = out.let("top", (strip - item * bands) * g.band)
        bottom = out.let("bottom", apply("min", top + g.band, g.rows))
        left = out.let("left", (task - strip * panels) * block.columns)
        width = out.let("width", apply("min", g.columns - left, block.columns))
        with out.loop("first", 0, g.terms, DEPTH, compact=True) as first:
            depth = out.let("depth", apply("min", g.terms - first, DEPTH))
            corner = pointer_at(out, b, item * g.b_item + first * g.b_term + left * g.b_column)
            _copy_panel(out, g, corner, panel, depth, width, block.columns)
            with out.loop("i", top, bottom, block.rows, compact=True) as i:
                # Past the last row, that one is done again.
                rows = [apply("min", i + r, bottom - 1) for r in range(block.rows)]
                starts = [item * g.a_item + row * g.a_row + first * g.a_term for row in rows]
                factors = [pointer_at(out, a, start) for start in starts]
                targets = pointer_at(out, result, item * g.out_item + i * g.columns + left)
                with out.loop("r", 0, block.rows, compact=True) as r:
                    for j in range(0, block.columns + 1, LINE // element.bytes):
                        out.do(apply("prefetch", targets, r * g.columns + j))
                _multiply(out, g, factors, panel, depth, sums, Vector(element, block.columns))
                with out.loop("r", 0, apply("min", bottom - i, block.rows), compact=True) as r:
                    found, target = (
                        pointer_at(out, sums, r * block.columns),
                        pointer_at(out, targets, r * g.columns),
                    )
                    _add_row(out, found, target, first > 0, width, block.columns)
    out.give(0)
    return out.function


def _copy_panel(
    out: Builder, g: Geometry, corner: Name, panel: Name, depth: Name, width: Name, pitch: int
) -> None:
    """Columns beyond the last are zeros, since subnormal leftovers would be slow."""
    done = out.let("done", 0)
    with out.when(width.equals(pitch) & g.b_column.equals(1)):
        with out.loop("k", 0, depth, compact=True) as k:
            out.store(panel, k * pitch, load(corner, k * g.b_term, 1, pitch))
        out.assign(done, depth)
    with out.otherwise(), out.when(width.equals(pitch) & g.b_term.equals(1)):
        out.assign(done, depth // TRANSPOSED * TRANSPOSED)
        with (
            out.loop("j", 0, pitch, TRANSPOSED, compact=True) as j,
            out.loop("k", 0, done, TRANSPOSED, compact=True) as k,
        ):
            to, start = (
                pointer_at(out, panel, k * pitch + j),
                pointer_at(out, corner, j * g.b_column + k),
            )
            out.do(apply("transpose_block", to, pitch, start, g.b_column))
    with out.loop("k", done, depth, compact=True) as k:
        out.store(panel, k * pitch, cast(0, load(panel, 0, 1, pitch).type))
        with out.loop("j", 0, width, 1, LoopKind.PARALLEL) as j:
            out.store(panel, k * pitch + j, corner[k * g.b_term + j * g.b_column])


def _multiply(
    out: Builder, g: Geometry, rows: list[Name], panel: Name, depth: Name, sums: Name, kind: Vector
) -> None:
    totals = [out.let("total", cast(0, kind)) for _ in rows]
    with out.loop("k", 0, depth, compact=True) as k:
        terms = out.let("terms", load(panel, k * kind.lanes, 1, kind.lanes))
        out.do(apply("prefetch", rows[0], k * g.a_term + g.a_row * (2 * len(rows))))
        for row, total in zip(rows, totals, strict=True):
            out.assign(total, apply("multiply_add", cast(row[k * g.a_term], kind), terms, total))
    for r, total in enumerate(totals):
        out.store(sums, r * kind.lanes, total)


def _add_row(
    out: Builder, sums: Name, target: Name, has_begun: Expr, width: Name, lanes: int
) -> None:
    with out.when(width.equals(lanes)):
        total = out.let("total", load(sums, 0, 1, lanes))
        with out.when(has_begun):
            out.assign(total, total + load(target, 0, 1, lanes))
        out.store(target, 0, total)
    with out.otherwise(), out.loop("j", 0, width, 1, LoopKind.PARALLEL) as j:
        out.store(target, j, apply("select", has_begun, sums[j] + target[j], sums[j]))
