"""Reductions that skip NaNs, weighted means, and comparisons of whole arrays."""

import operator
from typing import Any

import numpy as np

from ...tracing.recording.recorder import current
from ...tracing.recording.rules import rule
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported
from ..core import (
    BOOL,
    FLOAT64,
    INT64,
    as_axis,
    asarray,
    call,
    cast,
    convert,
    is_weak,
    require,
    result_type,
    ufunc,
    where,
    with_shape,
    with_slope_of,
)
from .joining import concatenate
from .ordering import without_nan
from .ranges import along, diagonal
from .reductions import count, divided, mean, reduce, var
from .shapes import at_least, squeeze, transpose


def _define_total(function: Any, plain: Any, identity: int) -> None:
    @rule(function)
    def record(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
        return call(plain, without_nan(a, identity), axis, dtype, **options)


def _define_extreme(function: Any, name: str, worst: float) -> None:
    @rule(function)
    def record(a: Any, axis: Any = None, *, keepdims: Any = False) -> Traced:
        x = asarray(a)
        result = reduce(name, without_nan(x, worst), axis, keepdims)
        if x.dtype.kind == "c":
            raise Unsupported(f"np.{function.__name__} has no rule for complex numbers")
        if x.dtype.kind != "f":
            return result
        return where(reduce("all", ufunc(np.isnan, x), axis, keepdims), np.nan, result)


_define_total(np.nansum, np.sum, 0)
_define_total(np.nanprod, np.prod, 1)
_define_extreme(np.nanmax, "max", -np.inf)
_define_extreme(np.nanmin, "min", np.inf)


@rule(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Traced:
    return reduce("sum", cast(asarray(a), BOOL), axis, keepdims, INT64)


@rule(np.nanmean)
def _nanmean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Traced:
    x = asarray(a)
    if x.dtype.kind not in "fc":
        return mean(x, axis, keepdims=keepdims)
    present = _count_nonzero(~ufunc(np.isnan, x), axis, keepdims=keepdims)
    return divided(reduce("sum", without_nan(x, 0), axis, keepdims), present)


@rule(np.nanvar)
def _nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Traced:
    x = asarray(a).in_form(Form.ARRAY)
    if x.dtype.kind == "c":
        raise Unsupported("np.nanvar has no rule for complex numbers")
    if x.dtype.kind != "f":
        return var(x, axis, ddof=ddof, keepdims=keepdims)
    missing = ufunc(np.isnan, x)
    deviations = where(missing, 0, x - _nanmean(x, axis, keepdims=True))
    freedom = _count_nonzero(~missing, axis, keepdims=keepdims) - ddof
    total = reduce("sum", deviations * deviations, axis, keepdims)
    return where(freedom > 0, divided(total, freedom), np.nan)


@rule(np.nanstd)
def _nanstd(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return ufunc(np.sqrt, _nanvar(a, axis, ddof=ddof, keepdims=keepdims))


@rule(np.ptp)
def _ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    ends = [reduce(name, asarray(a), axis, keepdims) for name in ("max", "min")]
    return ufunc(np.subtract, *ends)


@rule(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    x = asarray(a)
    if weights is None:
        result = mean(x, axis, keepdims=keepdims)
        if not all(current().at_least(size, 1) for size in result.shape):
            raise ZeroDivisionError
        return result
    w = asarray(weights)
    if w.ndim == x.ndim:
        w = with_shape(w, x.shape)
    else:
        axis = as_axis(axis, x.ndim)
        w = along(axis, x.ndim, with_shape(w, (x.shape[axis],)))
    dtype = np.result_type(x.dtype, w.dtype, *([FLOAT64] if x.dtype.kind in "biu" else []))
    scale = reduce("sum", w, axis, keepdims, dtype)
    require(call(np.all, scale != 0), "the weights do not sum to zero")
    return reduce("sum", ufunc(np.multiply, x, w, dtype=dtype), axis, keepdims) / scale


@rule(np.cov)
def _cov(m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Any:
    parts = [at_least(2, a) for a in (m, y) if a is not None]
    dtype = np.result_type(FLOAT64, *(x.dtype for x in parts))
    if not rowvar:  # a vector is one variable, and so is a single row of `y`
        flips = [asarray(m).ndim != 1, not current().equal(parts[-1].shape[0], 1)]
        parts = [transpose(x) if flip else x for x, flip in zip(parts, flips, strict=False)]
    if not current().at_least(parts[0].shape[0], 1) or not asarray(m).ndim:
        raise Unsupported("np.cov has no rule for an array without variables")
    x = concatenate(parts, dtype=dtype) if len(parts) > 1 else cast(parts[0], dtype)
    x = x - mean(x, 1, keepdims=True)
    lost = int(not bias) if ddof is None else operator.index(ddof)
    products = x @ transpose(ufunc(np.conjugate, x) if dtype.kind == "c" else x)
    return squeeze(products * (1 / ufunc(np.maximum, count(x, 1) - lost, 0)))


@rule(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: Any = True) -> Any:
    covariance = _cov(x, y, rowvar)
    if covariance.dtype.kind == "c":
        raise Unsupported("np.corrcoef has no rule for complex numbers")
    if not covariance.ndim:
        return covariance / covariance
    spread = ufunc(np.sqrt, diagonal(covariance))
    quotient = covariance / spread[:, None] / spread
    clipped = call(np.clip, quotient, -1, 1)  # only against rounding, so it is no kink
    return with_slope_of(clipped, quotient) if current().tapes else clipped


@rule(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    x, y = (item if is_weak(item) else asarray(item) for item in (a, b))
    y = y * 1.0 if is_weak(y) else convert(y, result_type(y, 1.0))
    within = ufunc(np.less_equal, abs(x - y), atol + rtol * abs(y))
    close = (within & ufunc(np.isfinite, y)) | ufunc(np.equal, x, y)
    return close | (ufunc(np.isnan, x) & ufunc(np.isnan, y)) if equal_nan else close


@rule(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return call(np.all, _isclose(a, b, rtol, atol, equal_nan))


@rule(np.array_equal)
def _array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    x, y = (asarray(a).in_form(Form.ARRAY) for a in (a1, a2))
    if x.ndim != y.ndim or not all(map(current().equal, x.shape, y.shape)):
        return False
    return call(np.all, (x == y) | ((x != x) & (y != y)) if equal_nan else x == y)
