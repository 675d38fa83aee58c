"""Finds which arrays share memory, and lays each such group out over one buffer of bytes.

Checkpoints and the profiler copy arrays this way, so that a write through one copy shows in the
others as it did in the originals. Sharing is judged by addresses, since views need not have a
`base` in common.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from jitinterp_ir import Array, DType

_MAX_COMPARED = 256  # more interleaved arrays than this are kept together, and not compared
_MAX_WORK = 10_000  # of NumPy's exact test of two arrays


class Layout(NamedTuple):
    """Where the elements of an array lie. The offset and the strides are in bytes."""

    dtype: DType
    shape: tuple[int, ...]
    offset: int
    strides: tuple[int, ...]

    @classmethod
    def of(cls, array: Array) -> Layout:
        """The offset is the array's address."""
        return cls(array.dtype, array.shape, array.ctypes.data, array.strides)

    def bounds(self) -> tuple[int, int]:
        """The first byte of an array that is not empty, and the byte after its last."""
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low = self.offset + sum(reach for reach in reaches if reach < 0)
        return low, low + sum(map(abs, reaches)) + self.dtype.itemsize

    def over(self, buffer: Array) -> Array:
        return np.ndarray(self.shape, self.dtype, buffer, self.offset, self.strides)


def share_memory(a: Array, b: Array) -> bool:
    """Also true for the rare strides at which it would take long to tell."""
    try:
        return bool(np.shares_memory(a, b, max_work=_MAX_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def sharing_groups(arrays: Iterable[Array]) -> Iterator[list[Array]]:
    """The groups of arrays that share memory, directly or through others.

    A writeable array whose own elements overlap is a group even when it is alone.
    """
    for run in interleaved(arrays):
        for group in _connected(run) if 1 < len(run) <= _MAX_COMPARED else [run]:
            if len(group) > 1 or (group[0].flags.writeable and _may_overlap_itself(group[0])):
                yield group


def interleaved(arrays: Iterable[Array]) -> list[list[Array]]:
    """Splits arrays into runs, so that no two runs reach into one range of addresses."""
    bounded = [(Layout.of(array).bounds(), array) for array in arrays if array.size]
    runs: list[list[Array]] = []
    end = 0
    for (low, high), array in sorted(bounded, key=lambda pair: pair[0]):
        if low >= end:
            runs.append([])
        runs[-1].append(array)
        end = max(end, high)
    return runs


def _connected(arrays: Sequence[Array]) -> Iterable[list[Array]]:
    labels = list(range(len(arrays)))
    for i, j in combinations(range(len(arrays)), 2):
        if labels[i] != labels[j] and share_memory(arrays[i], arrays[j]):
            labels = [labels[i] if label == labels[j] else label for label in labels]
    groups: dict[int, list[Array]] = {}
    for label, array in zip(labels, arrays, strict=True):
        groups.setdefault(label, []).append(array)
    return groups.values()


def _may_overlap_itself(array: Array) -> bool:
    extent = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < extent:
            return True
        extent += (size - 1) * stride
    return False


def pack(group: Sequence[Array]) -> tuple[Array, list[Layout]]:
    """A vector of bytes, and where each array of the group lies in it.

    If one dense array covers all the others, the vector is a view of it. Otherwise the vector is
    new, and a byte that no array reaches is zero: the rest of their base is never read.
    """
    alignment = max(array.dtype.alignment for array in group)
    layouts, size = _from_zero([Layout.of(array) for array in group], alignment)
    for array in group:
        by_stride = array.transpose(np.argsort(array.strides)[::-1])
        if array.nbytes == size and by_stride.flags.c_contiguous:
            return by_stride.reshape(-1).view(np.uint8), layouts
    while narrower := _narrowed(layouts, alignment):
        layouts, size = _from_zero(narrower, alignment)
    buffer = np.zeros(size, np.uint8)
    for array, layout in zip(group, layouts, strict=True):
        once = (*(slice(None) if stride else slice(1) for stride in array.strides), ...)
        layout.over(buffer)[once] = array[once]
    return buffer, layouts


def _from_zero(layouts: Sequence[Layout], alignment: int) -> tuple[list[Layout], int]:
    """The layouts moved as near to offset 0 as keeps their alignment, and the bytes they span."""
    lows, highs = zip(*(layout.bounds() for layout in layouts), strict=True)
    start = min(lows) - min(lows) % alignment
    size = max(highs) - start
    # An axis of one element may have any stride, even one that leads out of the buffer.
    return [
        Layout(dtype, shape, offset - start, tuple(s if abs(s) <= size else 0 for s in strides))
        for dtype, shape, offset, strides in layouts
    ], size


def _narrowed(layouts: Sequence[Layout], alignment: int) -> list[Layout] | None:
    """The layouts with less unused memory between their elements, or None if none can go.

    Memory is seen as rows, each as long as one of the strides. If the arrays use only the start of
    each row, as two views of one column of a matrix do, the rows are cut to that width.
    """
    rows = {abs(s) for x in layouts for n, s in zip(x.shape, x.strides, strict=True) if n > 1}
    for row in sorted(rows - {0})[::-1][:_MAX_COMPARED]:
        bounds = [
            Layout(dtype, shape, offset % row, tuple(s if s % row else 0 for s in strides)).bounds()
            for dtype, shape, offset, strides in layouts
        ]
        width = max(high + -high % alignment for _, high in bounds)
        if min(bounds)[0] >= 0 and width < row and not row % alignment:
            return [
                x._replace(
                    offset=x.offset // row * width + x.offset % row,
                    strides=tuple(s if s % row else s // row * width for s in x.strides),
                )
                for x in layouts
            ]
    return None
