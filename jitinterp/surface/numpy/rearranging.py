"""New arrays from the elements of old ones: repeats, rolls, pads, insertions and blocks."""

from typing import Any

import numpy as np

from jitinterp_ir import Dim, Shape
from jitinterp_ir.dims import symbols_in

from ...tracing.recording.recorder import current
from ...tracing.recording.rules import method, rule
from ...tracing.recording.traced import Traced
from ...tracing.stops import Unsupported
from ..core import (
    INT64,
    as_axes,
    as_axis,
    as_dim,
    as_shape,
    asarray,
    axis_or_flat,
    broadcast_to,
    call,
    cast,
    dense,
    element,
    leave_to_numpy_from,
    not_negative,
    op,
    part,
    require,
    resized,
    ufunc,
    with_unit_axes,
)
from .choosing import take
from .indexing import position
from .joining import concatenate
from .ranges import iota
from .shapes import is_c_contiguous


def _stretched(x: Traced, axes: range, sizes: Shape, shape: Shape) -> Traced:
    """`x`, repeated along new axes of these sizes, as a new array of `shape`."""
    x = with_unit_axes(x, axes)
    new = dict(zip(axes, not_negative(sizes), strict=True))
    wide = broadcast_to(x, tuple(new.get(axis, dim) for axis, dim in enumerate(x.shape)))
    return op("reshape", op("copy", wide, order="C"), shape=shape)


@rule(np.tile)
def _tile(A: Any, reps: Any) -> Traced:
    x, counts = asarray(A), as_shape(reps)
    x = with_unit_axes(x, range(len(counts) - x.ndim))
    counts = (1,) * (x.ndim - len(counts)) + counts
    shape = tuple(count * dim for count, dim in zip(counts, x.shape, strict=True))
    return _stretched(x, range(0, 2 * x.ndim, 2), counts, shape)


@rule(np.repeat)
@method("repeat")
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Traced:
    x, axis = axis_or_flat(a, axis)
    if not asarray(repeats).ndim:
        count = as_dim(repeats)
        shape = resized(x.shape, axis, x.shape[axis] * count)
        return _stretched(x, range(axis + 1, axis + 2), (count,), shape)
    counts = broadcast_to(cast(asarray(repeats), INT64), (x.shape[axis],))
    leave_to_numpy_from(1, counts)
    require(call(np.all, counts >= 0), "no count is negative")
    ends = op("accumulate", counts, combine="add", axis=0)
    return take(x, op("searchsorted", ends, iota(as_dim(call(np.sum, counts))), right=True), axis)


@rule(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Traced:
    x = asarray(a)
    if axis is None:
        return op("reshape", _roll(axis_or_flat(x, None)[0], shift, 0), shape=x.shape)
    shifts, axes = as_shape(shift), as_axes(axis, x.ndim)
    pairs = zip(shifts * len(axes), axes * len(shifts), strict=True)
    if len(shifts) == len(axes):
        pairs = zip(shifts, axes, strict=True)
    for amount, axis in pairs:
        size, cut = x.shape[axis], _cut(x.shape[axis], amount)
        x = concatenate([part(x, axis, cut, size - cut), part(x, axis, 0, cut)], axis)
    return x


def _cut(size: Dim, shift: Dim) -> Dim:
    """The position of the element that a roll moves to the front."""
    recorder = current()
    if not recorder.may_fix_sizes and symbols_in((size, shift)):
        # A graph from `trace` has no other trace to take over, so it finds the cut as it runs.
        length = ufunc(np.maximum, recorder.size(size), 1)
        return recorder.dimension(ufunc(np.remainder, recorder.size(-shift), length))
    if not recorder.at_least(size, 1):
        return 0
    cut = size - shift + recorder.hint(shift) // recorder.hint(size) * size
    if not (recorder.at_least(cut, 0) and recorder.at_least(size, cut)):
        raise ValueError("the cut lies outside the axis")
    return cut


def _pairs(given: Any, ndim: int) -> list[list[Any]]:
    """A value for before and one for after each axis, from any of the forms that `pad` takes."""
    rank = asarray(given).ndim
    rows = list(given) if rank == 2 else [given if rank else [given]]
    rows = [list(row) * (2 // len(list(row))) for row in rows]
    return rows * ndim if len(rows) == 1 else rows


def _margin(x: Traced, axis: int, width: Dim, mode: str, fill: Any, *, after: bool) -> Traced:
    size, shape = x.shape[axis], resized(x.shape, axis, width)
    not_negative((width,))
    if mode == "constant":
        return broadcast_to(element(fill, x.dtype), shape)
    skipped = int(mode == "reflect")
    if not current().at_least(size, 1) or not (
        mode == "edge" or current().at_least(size, width + skipped)
    ):
        raise Unsupported("np.pad has no rule for a margin that is wider than the array")
    if mode == "edge":
        return broadcast_to(part(x, axis, size - 1 if after else 0, 1), shape)
    if mode == "wrap":
        return part(x, axis, 0 if after else size - width, width)
    mirrored = part(x, axis, size - skipped - width if after else skipped, width)
    return mirrored[(slice(None),) * axis + (slice(None, None, -1),)]  # type: ignore[no-any-return]


@rule(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Traced:
    x = asarray(array)
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise Unsupported(f"np.pad has no rule for the mode {mode!r}")
    sides = zip(_pairs(pad_width, x.ndim), _pairs(constant_values, x.ndim), strict=True)
    for axis, (widths, fills) in enumerate(sides):
        before, after = (
            _margin(x, axis, as_dim(widths[side]), mode, fills[side], after=bool(side))
            for side in (0, 1)
        )
        x = concatenate([before, x, after], axis)
    return x


@rule(np.delete)
def _delete(arr: Any, obj: Any, axis: Any = None) -> Traced:
    x, axis = axis_or_flat(arr, axis)
    at = position(obj, x.shape[axis])
    rest = part(x, axis, at + 1, x.shape[axis] - at - 1)
    return concatenate([part(x, axis, 0, at), rest], axis)


@rule(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Traced:
    x, axis = axis_or_flat(arr, axis)
    size, at, new = x.shape[axis], as_dim(obj), asarray(values, x.dtype)
    at = size if current().equal(at, size) else position(obj, size)
    new = call(np.moveaxis, with_unit_axes(new, range(x.ndim - new.ndim)), 0, axis)
    new = broadcast_to(new, resized(x.shape, axis, new.shape[axis]))
    return concatenate([part(x, axis, 0, at), new, part(x, axis, at, size - at)], axis)


@rule(np.block)
def _block(arrays: Any) -> Traced:
    def depth(item: Any) -> int:
        return 1 + depth(item[0]) if type(item) is list else 0

    def rank(item: Any) -> int:
        return max(map(rank, item)) if type(item) is list else asarray(item).ndim

    def join(item: Any) -> Traced:
        if type(item) is list:
            return concatenate(list(map(join, item)), -depth(item))
        x = asarray(item)
        return with_unit_axes(x, range(ndim - x.ndim))

    ndim = max(depth(arrays), rank(arrays))
    result = join(arrays)
    is_new = type(arrays) is list and current().only_runs  # so the trace may depend on its order
    return result if is_new and is_c_contiguous(result) else dense(result)


@rule(np.unstack)
def _unstack(x: Traced, /, *, axis: Any = 0) -> tuple[Traced, ...]:
    return tuple(call(np.moveaxis, x, as_axis(axis, x.ndim), 0))
