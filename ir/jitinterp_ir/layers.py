"""Places a drawing's boxes in layers, so that a picture needs no Graphviz.

An arrow that skips layers gets a bend in each. Boxes and bends then move towards their neighbours.
"""

import itertools
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

GAP = 16.0
BEND_GAP = 8.0
SWEEPS = 8
MAX_BENDS = 20_000  # past this, long arrows go straight


class Placement(NamedTuple):
    """Boxes come first in `layers` and `centres`, and bends after them."""

    layers: list[int]
    centres: list[float]
    routes: list[list[int]]  # for each arrow


def place(widths: Sequence[float], arrows: Sequence[tuple[int, int]]) -> Placement:
    layers, routes = _layers(len(widths), arrows), []
    has_bends = sum(layers[end] - layers[start] - 1 for start, end in arrows) <= MAX_BENDS
    for start, end in arrows:
        between = range(layers[start] + 1, layers[end]) if has_bends else range(0)
        routes.append([start, *range(len(layers), len(layers) + len(between)), end])
        layers += between
    room = [width + GAP for width in widths] + [BEND_GAP] * (len(layers) - len(widths))
    rows: list[list[int]] = [[] for _ in range(max(layers, default=0) + 1)]
    for item, layer in enumerate(layers):
        rows[layer].append(item)
    above, below = ([list[int]() for _ in layers] for _ in range(2))
    for route in routes:
        for upper, lower in itertools.pairwise(route):
            above[lower].append(upper)
            below[upper].append(lower)
    centres = [0.0] * len(layers)
    for sweep in range(SWEEPS + 1):
        neighbours = below if sweep % 2 else above
        for row in rows[:: -1 if sweep % 2 else 1]:
            wanted = {k: fmean(centres[n] for n in neighbours[k] or [k]) for k in row}
            row.sort(key=wanted.__getitem__)
            for item, centre in zip(row, _spread([(wanted[k], room[k]) for k in row]), strict=True):
                centres[item] = centre
    left = min((centre - width / 2 for centre, width in zip(centres, room, strict=True)), default=0)
    return Placement(layers, [centre - left for centre in centres], routes)


def _layers(count: int, arrows: Sequence[tuple[int, int]]) -> list[int]:
    """Each box is as low as its readers allow, so that a constant sits by its first use."""
    layers, readers = [0] * count, [list[int]() for _ in range(count)]
    for start, end in sorted(arrows, key=lambda arrow: arrow[1]):
        layers[end] = max(layers[end], layers[start] + 1)
        readers[start].append(end)
    for box in reversed(range(count)):
        layers[box] = min((layers[reader] - 1 for reader in readers[box]), default=layers[box])
    return layers


def _spread(items: Sequence[tuple[float, float]]) -> list[float]:
    """Centres near the wanted ones, in order. Items that would overlap move as one block."""
    blocks: list[tuple[float, float, int]] = []  # the left edge, the width and the count
    for centre, width in items:
        left, count = centre - width / 2, 1
        while blocks and blocks[-1][0] + blocks[-1][1] > left:
            other, before, many = blocks.pop()
            left = (other * many + (left - before) * count) / (many + count)
            width, count = before + width, many + count
        blocks.append((left, width, count))
    centres: list[float] = []
    for left, _, count in blocks:
        for _, width in items[len(centres) : len(centres) + count]:
            centres.append(left + width / 2)
            left += width
    return centres
