"""Reductions, and the statistics that are built on them."""

from typing import Any

import numpy as np

from jitinterp_ir import DType
from jitinterp_ir.dims import product

from ..ops import REDUCTIONS
from ..tracing.recorder import current
from ..tracing.rules import method, rule
from ..tracing.traced import Form, Traced
from .core import (
    BOOL,
    FLOAT64,
    INT64,
    NO_VALUE,
    as_axes,
    as_scalar,
    asarray,
    cast,
    convert,
    only_default,
    op,
    ufunc,
    with_unit_axes,
)


def reduce(name: str, x: Traced, axis: Any, keepdims: Any, dtype: DType | None = None) -> Traced:
    axes = tuple(sorted(as_axes(axis if x.ndim or axis not in (0, -1) else None, x.ndim)))
    attrs = {} if dtype is None or dtype == x.dtype else {"dtype": dtype}
    result = op(name, x, axes=axes, **attrs)
    return as_scalar(
        with_unit_axes(result, axes) if keepdims is not NO_VALUE and keepdims else result
    )


def _define_accumulation(name: str, *functions: Any) -> None:
    @rule(*functions)
    @method(name)
    def record(
        a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
    ) -> Traced:
        only_default(out=out)
        x = asarray(a)
        if dtype is None:
            dtype = {"b": INT64, "i": INT64, "u": np.uint64}.get(x.dtype.kind, x.dtype)
        return reduce(name, x, axis, keepdims, np.dtype(dtype))

    _define_ufunc_method(name, record)


def _define_selection(name: str, *functions: Any) -> None:
    @rule(*functions)
    @method(name)
    def record(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Traced:
        only_default(out=out)
        x = asarray(a)
        return reduce(name, cast(x, BOOL) if name in ("any", "all") else x, axis, keepdims)

    _define_ufunc_method(name, record)


UFUNC_REDUCTIONS: dict[np.ufunc, Any] = {}


def _define_ufunc_method(name: str, record: Any) -> None:
    UFUNC_REDUCTIONS[REDUCTIONS[name]] = record


@rule(np.ufunc.reduce)
def _ufunc_reduce(function: np.ufunc, array: Any, axis: Any = 0, **options: Any) -> Any:
    return UFUNC_REDUCTIONS[function](array, axis, **options)


_define_accumulation("sum", np.sum)
_define_accumulation("prod", np.prod)
_define_selection("max", np.max, np.amax)
_define_selection("min", np.min, np.amin)
_define_selection("any", np.any)
_define_selection("all", np.all)


def count(x: Traced, axis: Any) -> Traced:
    """The number of elements that a reduction takes in, as an int64 scalar."""
    size = current().size(product(x.shape[index] for index in as_axes(axis, x.ndim)))
    return convert(size, INT64).in_form(Form.SCALAR)


def _divided(total: Traced, divisor: Traced) -> Traced:
    """NumPy divides by an int64, so in float64 at least, and then rounds to the total's dtype."""
    return as_scalar(cast(ufunc(np.divide, total, divisor), total.dtype))


@rule(np.mean)
@method("mean")
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Traced:
    only_default(out=out)
    x = asarray(a)
    if dtype is None and x.dtype == np.float16:
        total = reduce("sum", x, axis, keepdims, np.dtype(np.float32))
        quotient = _divided(total, count(x, axis)) if total.ndim else total / count(x, axis)
        return as_scalar(cast(quotient, x.dtype))
    return _divided(reduce("sum", x, axis, keepdims, _summed_in(x, dtype)), count(x, axis))


def _summed_in(x: Traced, dtype: Any) -> DType:
    return np.dtype(dtype) if dtype is not None else FLOAT64 if x.dtype.kind in "biu" else x.dtype


@rule(np.var)
@method("var")
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Traced:
    only_default(out=out)
    x = asarray(a).in_form(Form.ARRAY)
    dtype = _summed_in(x, dtype)
    centre = _divided(reduce("sum", x, axis, True, dtype), count(x, axis))
    total = reduce("sum", ufunc(np.square, ufunc(np.subtract, x, centre)), axis, keepdims, dtype)
    return _divided(total, ufunc(np.maximum, count(x, axis) - ddof, 0))


@rule(np.std)
@method("std")
def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    return ufunc(np.sqrt, var(a, axis, dtype, out, ddof, keepdims))
