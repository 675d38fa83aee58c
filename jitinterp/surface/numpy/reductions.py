"""Reductions, and the statistics that are built on them."""

from typing import Any

import numpy as np

from jitinterp_ir import DType
from jitinterp_ir.dims import product

from ...ops import REDUCTIONS
from ...tracing.recording.recorder import current
from ...tracing.recording.rules import method, rule
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported
from ..core import (
    BOOL,
    FLOAT64,
    INT64,
    NO_VALUE,
    as_axes,
    as_scalar,
    asarray,
    broadcast_to,
    cast,
    convert,
    element,
    only_default,
    op,
    ufunc,
    where,
    with_unit_axes,
)

UFUNC_REDUCTIONS: dict[np.ufunc, Any] = {}


def reduce(name: str, x: Traced, axis: Any, keepdims: Any, dtype: DType | None = None) -> Traced:
    axes = tuple(sorted(as_axes(axis if x.ndim or axis not in (0, -1) else None, x.ndim)))
    attrs = {} if dtype is None or dtype == x.dtype else {"dtype": dtype}
    result = op(name, x, axes=axes, **attrs)
    return as_scalar(
        with_unit_axes(result, axes) if keepdims is not NO_VALUE and keepdims else result
    )


def totalled_in(x: Traced, dtype: Any) -> DType:
    """Sums and products of small integers are widened, unless a dtype is given."""
    widest = {"b": INT64, "i": INT64, "u": np.dtype(np.uint64)}.get(x.dtype.kind, x.dtype)
    return widest if dtype is None else np.dtype(dtype)


def _masked(x: Traced, mask: Any, fill: Any) -> Traced:
    """`x`, with `fill` for the elements that the option `where` leaves out."""
    if mask is True or mask is NO_VALUE:
        return x
    return where(broadcast_to(asarray(mask), x.shape), x, convert(fill, x.dtype))


def _define_accumulation(name: str, *functions: Any) -> None:
    @rule(*functions)
    @method(name)
    def record(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = NO_VALUE,
        where: Any = True,
    ) -> Any:
        only_default(out=out)
        x, combine = asarray(a), REDUCTIONS[name]
        dtype = totalled_in(x, dtype)
        total = reduce(name, _masked(x, where, combine.identity), axis, keepdims, dtype)
        return total if initial is NO_VALUE else ufunc(combine, _start(initial, dtype), total)

    UFUNC_REDUCTIONS[REDUCTIONS[name]] = record


def _start(initial: Any, dtype: DType) -> Traced:
    if initial is None:
        raise Unsupported("it passes initial=None, which has no rule")
    return element(initial, dtype).in_form(Form.SCALAR)


def _define_selection(name: str, *functions: Any) -> None:
    @rule(*functions)
    @method(name)
    def record(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = NO_VALUE,
        *,
        where: Any = True,
    ) -> Any:
        only_default(out=out)
        x, combine = asarray(a), REDUCTIONS[name]
        x = cast(x, BOOL) if name in ("any", "all") else x
        if initial is NO_VALUE:
            return reduce(name, _masked(x, where, combine.identity), axis, keepdims)
        start = _start(initial, x.dtype)
        if all(current().at_least(x.shape[index], 1) for index in as_axes(axis, x.ndim)):
            return ufunc(combine, start, reduce(name, _masked(x, where, start), axis, keepdims))
        shape = reduce("sum", x, axis, keepdims).shape
        return op("copy", broadcast_to(start, shape), order="C")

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


def divided(total: Traced, divisor: Traced) -> Traced:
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
        quotient = divided(total, count(x, axis)) if total.ndim else total / count(x, axis)
        return as_scalar(cast(quotient, x.dtype))
    return divided(reduce("sum", x, axis, keepdims, _summed_in(x, dtype)), count(x, axis))


def _summed_in(x: Traced, dtype: Any) -> DType:
    return np.dtype(dtype) if dtype is not None else FLOAT64 if x.dtype.kind in "biu" else x.dtype


def squared_size(x: Traced) -> Any:
    if x.dtype.kind != "c":
        return ufunc(np.square, x)
    real, imaginary = (ufunc(np.square, op("part", x, imaginary=k)) for k in (False, True))
    return ufunc(np.add, real, imaginary)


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
    summed_in = None if dtype is None else np.dtype(dtype)
    centre = divided(reduce("sum", x, axis, True, _summed_in(x, dtype)), count(x, axis))
    squares = squared_size(ufunc(np.subtract, x, centre))
    total = reduce("sum", squares, axis, keepdims, summed_in)
    return divided(total, ufunc(np.maximum, count(x, axis) - ddof, 0))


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
