"""Reductions that skip NaNs, weighted means, and comparisons of whole arrays."""

from typing import Any

import numpy as np

from ..tracing.recorder import current
from ..tracing.rules import rule
from ..tracing.stops import Unsupported
from ..tracing.traced import Form, Traced
from .core import (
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
)
from .ordering import without_nan
from .ranges import along
from .reductions import divided, mean, reduce, var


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
