"""Reads a concatenation without making it, as a stencil over `np.roll` or `np.pad` does.

The body is cut into boxes, in each of which every operand lies in one piece.
"""

from collections.abc import Iterator, Sequence
from functools import cmp_to_key
from itertools import pairwise, product
from typing import NamedTuple, TypeAlias

from jitinterp_ir import Dim, Shape

from .. import layout
from ..layout import View
from ..sizes import Sizes


class Piece(NamedTuple):
    corner: Shape  # where it starts in the whole
    view: View


Pieces: TypeAlias = Sequence[Piece]


def whole(view: View) -> Pieces:
    return [Piece((0,) * len(view.shape), view)]


def concatenation(parts: Sequence[Pieces], lengths: Shape, axis: int) -> Pieces:
    joined: list[Piece] = []
    start: Dim = 0
    for part, length in zip(parts, lengths, strict=True):
        for corner, view in part:
            moved = (*corner[:axis], corner[axis] + start, *corner[axis + 1 :])
            joined += [] if 0 in view.shape else [Piece(moved, view)]
        start += length
    return joined


def cuts(shape: Shape, operands: Sequence[Pieces], sizes: Sizes) -> list[list[Dim]]:
    """For each axis, the ascending positions at which a box starts or ends."""

    def compare(a: Dim, b: Dim) -> int:
        return 0 if sizes.equal(a, b) else 1 if sizes.at_least(a, b) else -1

    found = []
    for axis in range(-len(shape), 0):
        corners = (c[axis] for pieces in operands for c, _ in pieces if len(c) >= -axis)
        marks = sorted(dict.fromkeys([0, shape[axis], *corners]), key=cmp_to_key(compare))
        found.append([0, *(b for a, b in pairwise(marks) if compare(a, b))])
    return found


def boxes(
    marks: Sequence[Sequence[Dim]], operands: Sequence[Pieces], sizes: Sizes
) -> Iterator[tuple[Shape, list[View]]]:
    """Each box's shape, and the operands' views of it."""
    for box in product(*map(pairwise, marks)):
        shape = sizes.settle(tuple(stop - start for start, stop in box))
        yield shape, [_part([start for start, _ in box], shape, x, sizes) for x in operands]


def _part(corner: Sequence[Dim], shape: Shape, pieces: Pieces, sizes: Sizes) -> View:
    rank = len(pieces[0].corner)
    for own_corner, view in pieces:
        key: list[tuple[Dim, int, Dim]] = []
        for axis in range(-rank, 0):
            start, size = corner[axis] - own_corner[axis], view.shape[axis]
            if size == 1 and all(piece.corner[axis] == 0 for piece in pieces):
                key.append((0, 1, 1))  # it is broadcast along this axis
            elif 0 <= sizes.hint(start) < sizes.hint(size):
                key.append((start, 1, shape[axis]))
        if len(key) == rank:
            return layout.index(view, tuple(key), sizes)
    raise AssertionError("the pieces cover the whole")
