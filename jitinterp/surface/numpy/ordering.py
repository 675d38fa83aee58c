"""Running totals, sorting and searching."""

from typing import Any

import numpy as np

from ...ops import UFUNCS
from ...tracing.recording.recorder import current
from ...tracing.recording.rules import method, rule
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported
from ..core import (
    FLOAT64,
    as_axis,
    asarray,
    axis_or_flat,
    broadcast_to,
    call,
    cast,
    convert,
    leave_to_numpy_from,
    leave_to_python_from,
    only_default,
    op,
    require,
    resized,
    ufunc,
    where,
    with_shape,
    with_slope_of,
    with_unit_axes,
)
from .mutation import assign
from .reductions import reduce, totalled_in


def without_nan(a: Any, fill: float) -> Traced:
    x = asarray(a).in_form(Form.ARRAY)
    return where(ufunc(np.isnan, x), fill, x) if x.dtype.kind in "fc" else x


@rule(np.ufunc.accumulate)
def _accumulate(function: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None) -> Traced:
    if UFUNCS.get(function.__name__) is not function:
        raise Unsupported(f"{function.__name__}.accumulate has no rule")
    x = asarray(array)
    if dtype is not None or function in (np.add, np.multiply):
        x = cast(x, totalled_in(x, dtype))
    x = cast(x, function.resolve_dtypes((x.dtype, x.dtype, None))[-1])
    return op("accumulate", x, combine=function.__name__, axis=as_axis(axis, x.ndim))


def _define_running(function: np.ufunc, plain: Any, skipping: Any, standard: Any) -> None:
    @rule(plain)
    @method(plain.__name__)
    def record(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Traced:
        only_default(out=out)
        return _accumulate(function, *axis_or_flat(a, axis), dtype)

    @rule(skipping)
    def skip_nan(a: Any, axis: Any = None, dtype: Any = None) -> Traced:
        return record(without_nan(a, function.identity), axis, dtype)

    @rule(standard)
    def from_identity(
        x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: Any = False
    ) -> Traced:
        result = record(x, axis, dtype)
        if not include_initial:
            return result
        axis = as_axis(axis or 0, result.ndim)
        first = convert(function.identity, result.dtype)
        first = broadcast_to(first, resized(result.shape, axis, 1))
        return op("concatenate", first, result, axis=axis)


_define_running(np.add, np.cumsum, np.nancumsum, np.cumulative_sum)
_define_running(np.multiply, np.cumprod, np.nancumprod, np.cumulative_prod)


def _define_extreme(plain: Any, skipping: Any, worst: float) -> None:
    @rule(plain)
    @method(plain.__name__)
    def record(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Traced:
        only_default(out=out)
        x, index = axis_or_flat(a, axis)
        result = op(plain.__name__, x, axis=index)
        kept = range(asarray(a).ndim) if axis is None else [index]
        return with_unit_axes(result, kept) if keepdims else result

    @rule(skipping)
    def skip_nan(a: Any, axis: Any = None, *, keepdims: Any = False) -> Traced:
        has_number = reduce("any", ~ufunc(np.isnan, a), axis, False)
        require(call(np.all, has_number), "no slice is all NaN")
        return record(without_nan(a, worst), axis, keepdims=keepdims)


_define_extreme(np.argmax, np.nanargmax, -np.inf)
_define_extreme(np.argmin, np.nanargmin, np.inf)


def _sorted(name: str, a: Any, axis: Any, kind: Any, stable: Any) -> Traced:
    if kind not in (None, "quicksort", "mergesort", "stable") or (kind and stable is not None):
        raise Unsupported(f"it sorts with kind={kind!r}, which has no rule")
    x, axis = axis_or_flat(a, axis)
    return op(name, x, axis=axis, stable=bool(stable) or kind in ("mergesort", "stable"))


@rule(np.sort)
def _sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Traced:
    return _sorted("sort", a, axis, kind, stable)


@method("sort", checked=False)
def _sort_in_place(a: Traced, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    leave_to_python_from(4096, a, "sort in place")
    assign(a, _sorted("sort", a, as_axis(axis, a.ndim), kind, stable))


@rule(np.argsort)
@method("argsort")
def _argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Traced:
    return _sorted("argsort", a, axis, kind, stable)


@rule(np.searchsorted)
@method("searchsorted")
def _searchsorted(a: Any, v: Any, side: Any = "left") -> Traced:
    table, keys = asarray(a), asarray(v)
    dtype = np.promote_types(table.dtype, keys.dtype)
    right = {"left": False, "right": True}[side]
    return op("searchsorted", cast(table, dtype), cast(keys, dtype), right=right)


@rule(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Traced:
    leave_to_numpy_from(256, asarray(x), asarray(xp))  # its search starts at the last place
    at, knots, heights = (cast(asarray(a), FLOAT64).in_form(Form.ARRAY) for a in (x, xp, fp))
    heights = with_shape(heights, knots.shape)
    require(asarray(call(len, knots) > 1), "there are two points or more")
    require(call(np.all, knots[1:] >= knots[:-1]), "the points ascend")

    def segment(*, right: bool) -> list[Any]:
        index = op("searchsorted", knots[1:-1], at, right=right)
        x0, x1 = (op("gather", ends, index) for ends in (knots[:-1], knots[1:]))
        y0, y1 = (op("gather", ends, index) for ends in (heights[:-1], heights[1:]))
        return [index, x0, x1, y0, y1, (y1 - y0) / (x1 - x0)]

    index, x0, x1, y0, y1, slope = segment(right=True)
    # Beside an infinite height, the line from one end may be NaN where that from the other is not.
    line = slope * (at - x0) + y0
    line = where(line == line, line, slope * (at - x1) + y1)
    line = where((line != line) & (y0 == y1), y0, line)
    line = where(at == x1, y1, where(at == x0, y0, line))
    if current().tapes:  # on a knot, the mean of the slopes on its two sides
        earlier, start, _, height, _, before = segment(right=False)
        mean = (slope * (at - x0) + y0 + before * (at - start) + height) / 2
        is_knot = ((at == x0) | (at == x1)) & (index - earlier < 2) & ufunc(np.isfinite, mean)
        line = where(is_knot, with_slope_of(line, mean), line)
    line = where(at < knots[0], heights[0] if left is None else convert(left, FLOAT64), line)
    line = where(at > knots[-1], heights[-1] if right is None else convert(right, FLOAT64), line)
    return where(at == at, line, at)
