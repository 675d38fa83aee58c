"""The schedule for a nest with a transposed operand: its last two loops go tile by tile.

A source that is dense down the columns is first transposed into a local tile, so that the inner
loop reads and writes only adjacent elements.
"""

from ..ir import Expr, Name, apply, as_expr, scalar_of
from ..ir.primitives import TRANSPOSED
from ..spec import Loops, Place, Role
from .elements import Elements, number

ROWS_AHEAD = 3
MAX_STAGED = 4  # they share the room of one tile


def in_tiles(kernel: Elements, loops: Loops, most_rows: int, most_columns: int) -> None:
    out, down, across = kernel.out, len(loops.sizes) - 2, len(loops.sizes) - 1
    rows, columns = (as_expr(number(size)) for size in loops.sizes[down:])
    staged = [
        place
        for place in dict.fromkeys(loops.places)
        if kernel.spec.arrays[place.array].role is Role.SOURCE and not place.indexed
        if place.steps[down] == 1 and place.steps[across] != 0
        if kernel.spec.arrays[place.array].dtype.kind != "c"
    ][:MAX_STAGED]
    pitch = most_columns // max(len(staged), 1) // TRANSPOSED * TRANSPOSED
    first, last = (0, (rows + (most_rows - 1)) // most_rows) if down else kernel.bounds(loops, 0)
    kind = kernel.kind(loops, across)
    with kernel.nested(loops, range(down)), out.loop("band", first, last, 1, kind) as band:
        top = out.let("top", band * most_rows)
        height = out.let("height", apply("min", rows - top, most_rows))
        with out.loop("left", 0, columns, pitch, kind) as left:
            width = out.let("width", apply("min", columns - left, pitch))
            kernel.indices |= {down: top, across: left}
            tiles = [_stage(kernel, place, height, width, most_rows, pitch) for place in staged]
            with out.loop("row", 0, height, 1, kind) as row:
                # The processor does not foresee the jump from one short row to the next.
                with out.loop("column", 0, width, 8, compact=True) as column:
                    kernel.indices |= {down: top + row + ROWS_AHEAD, across: left + column}
                    for place in (p for p in loops.places if p.steps[across] in (1, 2)):
                        out.do(
                            apply("prefetch", kernel.arrays[place.array], kernel.position(place))
                        )
                with out.loop("column", 0, width, 1, kind) as column:
                    kernel.indices |= {down: top + row, across: left + column}
                    for place, tile in zip(staged, tiles, strict=True):
                        kernel.staged[place] = tile[row * pitch + column]
                    kernel.compute(loops)
    kernel.staged.clear()


def _stage(
    kernel: Elements, place: Place, height: Expr, width: Expr, most_rows: int, pitch: int
) -> Name:
    """Copy the tile whose corner the open loops point at, in square blocks."""
    out, x, step = kernel.out, kernel.arrays[place.array], number(place.steps[-1])
    element = scalar_of(kernel.spec.arrays[place.array].dtype)
    tile = out.allocate(out.fresh("tile", element).name, element, most_rows * pitch)
    corner = out.let("corner", kernel.position(place))
    with out.loop("c", 0, width, TRANSPOSED) as c, out.loop("r", 0, height, TRANSPOSED) as r:
        at = out.let("at", corner + r + c * step)
        with out.loop("column", TRANSPOSED, 2 * TRANSPOSED) as column:
            out.do(apply("prefetch", x, at + column * step))
        with out.when((r + TRANSPOSED <= height) & (c + TRANSPOSED <= width)):
            to, start = apply("offset", tile, r * pitch + c), apply("offset", x, at)
            out.do(apply("transpose_block", to, pitch, start, step))
        with (
            out.otherwise(),
            out.loop("column", 0, apply("min", width - c, TRANSPOSED), compact=True) as column,
            out.loop("row", 0, apply("min", height - r, TRANSPOSED), compact=True) as row,
        ):
            out.store(tile, (r + row) * pitch + c + column, x[at + row + column * step])
    return tile
