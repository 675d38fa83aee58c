"""Kernels that pick the elements under a dense mask, with no branch on any one of them.

A kernel's range counts words of 64 booleans. One kernel counts the true ones in each part, which
tells each part of the next where its own share of the selection starts.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..ir import (
    BOOLEAN,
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
    apply,
    cast,
)
from ..spec import new_kernel

WORD = 64


def _mask(out: Builder) -> Name:
    return out.parameter("mask", Pointer(BOOLEAN, "source"))


@contextmanager
def _words(out: Builder, mask: Name, size: Name) -> Iterator[tuple[Name, Name]]:
    """The place of each word's first element, and its bits."""
    _, begin, end = out.function.parameters[:3]
    with out.loop("word", begin, end, compact=True) as word:
        first, bits = out.let("first", word * WORD), out.let("bits", 0)
        with out.when(first + WORD <= size):
            out.assign(bits, apply("true_bits", mask, first))
        with out.otherwise(), out.loop("i", 0, size - first, compact=True) as i:
            out.assign(bits, bits | apply("left_shift", cast(mask[first + i], INT64), i))
        yield first, bits


def count_kernel() -> Function:
    """Each part stores its count, and adds that to the total."""
    out = new_kernel()
    mask, counts = _mask(out), out.parameter("counts", Pointer(INT64, "target 0"))
    total, size = out.parameter("total", INT64), out.parameter("size", INT64)
    found = out.let("found", 0)
    with _words(out, mask, size) as (_, bits):
        out.assign(found, found + apply("count_ones", bits))
    out.store(counts, out.function.parameters[0], found)
    out.do(apply("atomic_add", total, found))
    out.give(0)
    return out.function


def _each_chosen(
    out: Builder, mask: Name, counts: Name, size: Name, move: Callable[[Expr, Expr], None]
) -> Function:
    """Ends the kernel. `move` gets an element's place in the mask, and that in the selection."""
    part, done = out.function.parameters[0], out.let("done", 0)
    with out.loop("earlier", 0, part, compact=True) as earlier:
        out.assign(done, done + counts[earlier])
    limit = out.let("limit", done + counts[part])
    with _words(out, mask, size) as (first, bits):
        following = out.let("following", done + apply("count_ones", bits))
        with out.when(following > limit, is_rare=True):  # another thread has written to the mask
            out.give(0)
        with out.when(bits.equals(-1)), out.loop("i", 0, WORD, 1, LoopKind.PARALLEL) as i:
            move(first + i, done + i)
        with out.otherwise(), out.loop("k", done, following, compact=True) as k:
            move(out.let("place", first + apply("trailing_zeros", bits)), k)
            out.assign(bits, bits & apply("wrapping_subtract", bits, 1))
        out.assign(done, following)
    out.give(0)
    return out.function


def move_kernel(element: Scalar, width: int | None, *, is_write: bool) -> Function:
    """`target = source[mask]` or `target[mask] = source`, for dense rows of `width` elements.

    A write fails at once unless the source has one row, or one for each that is chosen.
    """
    out = new_kernel()
    mask, counts = _mask(out), out.parameter("counts", Pointer(INT64, "source"))
    total = out.parameter("total", Pointer(INT64, "source"))
    source = out.parameter("source", Pointer(element, "source"))
    target = out.parameter("target", Pointer(element, "target 0"))
    size, rows, given = (out.parameter(name, INT64) for name in ("size", "rows", "width"))
    length: Operand = width or given
    step = length
    if is_write:
        with out.when(rows.differs(total[0]) & rows.differs(1), is_rare=True):
            out.give(1)
        step = out.let("step", cast(rows.differs(1), INT64) * length)

    def move(place: Expr, chosen: Expr) -> None:
        to, start = (place * length, chosen * step) if is_write else (chosen * step, place * length)
        with out.loop("c", 0, length, 1, LoopKind.PARALLEL) as c:
            out.store(target, to + c, source[start + c])

    return _each_chosen(out, mask, counts, size, move)


def positions_kernel(rank: int) -> Function:
    """`np.nonzero(mask)`. After the mask's size come those of its axes, apart from the first."""
    out = new_kernel()
    mask, counts = _mask(out), out.parameter("counts", Pointer(INT64, "source"))
    targets = [out.parameter(f"axis{k}", Pointer(INT64, f"target {k}")) for k in range(rank)]
    size = out.parameter("size", INT64)
    lengths = [out.parameter(f"length{k}", INT64) for k in range(1, rank)]
    inverses = [out.let("inverse", 1 / cast(length, FLOAT64)) for length in lengths]

    def move(place: Expr, chosen: Expr) -> None:
        for target, length, inverse in reversed(
            list(zip(targets[1:], lengths, inverses, strict=True))
        ):
            # This is the quotient, for fewer than 2**50 elements.
            outer = out.let("outer", cast((cast(place, FLOAT64) + 0.5) * inverse, INT64))
            out.store(target, chosen, place - outer * length)
            place = outer
        out.store(targets[0], chosen, place)

    return _each_chosen(out, mask, counts, size, move)
