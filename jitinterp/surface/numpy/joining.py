"""Splitting and joining."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from jitinterp_ir import Dim

from ...tracing.recording.recorder import current
from ...tracing.recording.rules import rule
from ...tracing.recording.traced import Traced
from ..core import as_axis, asarray, cast, only_default, op, same_shapes
from .indexing import slice_range
from .shapes import at_least, flatten, transpose


def _promoted(arrays: Sequence[Any], dtype: Any) -> list[Traced]:
    parts = list(map(asarray, arrays))
    dtype = np.result_type(*(x.dtype for x in parts)) if dtype is None else np.dtype(dtype)
    return [cast(x, dtype) for x in parts]


@rule(np.concatenate)
def concatenate(arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Traced:
    only_default(out=out)
    parts = _promoted(arrays, dtype)
    if axis is None:
        parts, axis = list(map(flatten, parts)), 0
    axis = as_axis(axis, parts[0].ndim)
    return op("concatenate", *same_shapes(parts, but=axis), axis=axis)


@rule(np.stack)
def stack(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Traced:
    only_default(out=out)
    parts = same_shapes(_promoted(arrays, dtype))
    return op("stack", *parts, axis=as_axis(axis, parts[0].ndim + 1))


@rule(np.hstack)
def hstack(tup: Any, *, dtype: Any = None) -> Traced:
    parts = [at_least(1, x) for x in tup]
    return concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype)


@rule(np.vstack)
def vstack(tup: Any, *, dtype: Any = None) -> Traced:
    return concatenate([at_least(2, x) for x in tup], 0, dtype=dtype)


@rule(np.dstack)
def dstack(tup: Any) -> Traced:
    return concatenate([at_least(3, x) for x in tup], 2)


@rule(np.column_stack)
def column_stack(tup: Any) -> Traced:
    parts = map(asarray, tup)
    return concatenate([transpose(at_least(2, x)) if x.ndim < 2 else x for x in parts], 1)


@rule(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Traced:
    return concatenate([arr, values], axis)


@rule(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Traced]:
    x, cuts, recorder = asarray(ary), indices_or_sections, current()
    axis = as_axis(axis, x.ndim)
    size = x.shape[axis]
    sizes: list[Dim]
    if _is_count(cuts):
        count = cuts.__index__()
        sizes = [(size + count - 1 - k) // count for k in range(count)]
        if recorder.equal(size // count * count, size):
            sizes = [size // count] * (count - 1) + [size - size // count * (count - 1)]
        else:
            sizes[-1] = size - sum(sizes[:-1])
        return recorder.node("split", x, axis=axis, sizes=tuple(sizes))
    slices = [slice(start, stop) for start, stop in pairwise([None, *cuts, None])]
    sizes = [slice_range(piece, size)[2] for piece in slices]
    if sum(sizes) == size:
        return recorder.node("split", x, axis=axis, sizes=tuple(sizes))
    return [x[(slice(None),) * axis + (piece,)] for piece in slices]  # the pieces overlap


def _is_count(cuts: Any) -> bool:
    return type(cuts) is int or (isinstance(cuts, Traced) and not cuts.ndim)


@rule(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Traced]:
    return array_split(ary, indices_or_sections, axis)


@rule(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Traced]:
    return split(ary, indices_or_sections, min(asarray(ary).ndim - 1, 1))


@rule(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> list[Traced]:
    return split(ary, indices_or_sections, 0)


@rule(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> list[Traced]:
    return split(ary, indices_or_sections, 2)
