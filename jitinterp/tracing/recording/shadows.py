"""Private copies of the caller's arrays, for the tracer to write to."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import byte_bounds

from jitinterp_ir import Array

ALIGNMENT = 16


def shadows_of(arrays: Sequence[Array]) -> list[Array]:
    """Empty arrays with the strides of `arrays`, which overlap each other as those do.

    Later decisions ask about the layout. Pages between the elements are never touched.
    """
    lows, highs = zip(*map(byte_bounds, arrays), strict=True)
    start = min(lows) // ALIGNMENT * ALIGNMENT
    memory = np.empty(max(highs) - start, np.uint8)
    return [np.ndarray(a.shape, a.dtype, memory, a.ctypes.data - start, a.strides) for a in arrays]


def private_copy(array: Array) -> Array:
    (copy,) = shadows_of([array]) if array.size else (array.copy(),)
    copy[...] = array
    return copy


def overlapping(arrays: Sequence[Array]) -> list[list[int]]:
    """The groups of two or more arrays whose bounds in memory are linked by overlaps."""
    groups: list[list[int]] = []
    end = 0
    for (low, high), index in sorted((byte_bounds(a), k) for k, a in enumerate(arrays) if a.size):
        if low >= end:
            groups.append([])
        groups[-1].append(index)
        end = max(end, high)
    return [group for group in groups if len(group) > 1]
