"""Private copies of the caller's arrays, for the tracer to write to."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import byte_bounds

from jitinterp_ir import Array

ALIGNMENT = 16
SPARSE_BYTES = 1 << 25  # from here on, an array of zeros is not copied


def shadows_of(arrays: Sequence[Array]) -> list[Array]:
    """Zeros with the strides of `arrays`, which overlap each other as those do.

    Later decisions ask about the layout. Pages between the elements are never touched.
    """
    lows, highs = zip(*map(byte_bounds, arrays), strict=True)
    start = min(lows) // ALIGNMENT * ALIGNMENT
    memory = np.zeros(max(highs) - start, np.uint8)
    return [np.ndarray(a.shape, a.dtype, memory, a.ctypes.data - start, a.strides) for a in arrays]


def _is_all_zero_bits(array: Array) -> bool:
    """Reading pages that were never written takes no memory."""
    return array.flags.c_contiguous and not np.count_nonzero(array.reshape(-1).view(bool))


def large_zeros(stretched: Array) -> list[Array]:
    """A copy of it that touches no memory, if it is one zero in many places."""
    if (
        stretched.nbytes < SPARSE_BYTES
        or any(stretched.strides)
        or any(stretched.flat[:1].tobytes())
    ):
        return []
    return [np.zeros(stretched.shape, stretched.dtype)]


def private_copy(array: Array) -> Array:
    (copy,) = shadows_of([array]) if array.size else (array.copy(),)
    if array.nbytes < SPARSE_BYTES or not _is_all_zero_bits(array):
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
