"""Pointwise functions that are not ufuncs, and differences, integrals and polynomials."""

import operator
from typing import Any

import numpy as np

from ...tracing.recording.recorder import current
from ...tracing.recording.rules import method, rule
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported
from ..core import (
    FLOAT64,
    NO_VALUE,
    as_axes,
    as_axis,
    asarray,
    broadcast_to,
    call,
    cast,
    convert,
    op,
    resized,
    ufunc,
    where,
    with_slope_of,
    with_unit_axes,
)
from .creation import zeros_like
from .joining import concatenate
from .ranges import along

_EXACT_POWERS_OF_TEN = 22
_SINC_TERMS = 9


def _array(a: Any) -> Traced:
    """A Python number counts as an array of its default dtype here."""
    return asarray(a).in_form(Form.ARRAY)


@rule(np.round, np.around)
@method("round")
def _round(a: Any, decimals: Any = 0) -> Any:
    x, places = _array(a), operator.index(decimals)
    if x.dtype.kind in "iu" and places >= 0:
        return op("copy", x, order="K")
    if x.dtype.kind != "f" or abs(places) > _EXACT_POWERS_OF_TEN:
        raise Unsupported("np.round has no rule for this dtype and these decimals")
    scale = 10.0 ** abs(places)
    if places > 0:
        return ufunc(np.rint, x * scale) / scale
    return ufunc(np.rint, x / scale) * scale if places else ufunc(np.rint, x)


@rule(np.sinc)
def _sinc(x: Any) -> Any:
    angle = np.pi * _array(x)
    divisor = where(angle == 0, float(np.finfo(angle.dtype).eps), angle)
    value = ufunc(np.sin, divisor) / divisor
    if not current().tapes or angle.dtype.kind != "f":
        return value
    # Near 0 the quotient's derivatives cancel to nothing, and its Taylor series takes over.
    is_small = abs(angle) < 0.5
    square, series = ufunc(np.square, where(is_small, angle, 0)), 1.0
    for k in range(_SINC_TERMS, 0, -1):
        series = 1 - square * series / (2 * k * (2 * k + 1))
    return where(is_small, with_slope_of(value, asarray(series)), value)


@rule(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Traced:
    a = _array(x)
    if a.dtype.kind == "c":
        raise Unsupported("np.nan_to_num has no rule for complex numbers")
    if a.dtype.kind != "f":
        return op("copy", a, order="K")
    largest = float(np.finfo(a.dtype).max)
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    nan, high, low = (convert(value, a.dtype).in_form(Form.ARRAY) for value in (nan, high, low))
    return where(a != a, nan, where(a == np.inf, high, where(a == -np.inf, low, a)))


@rule(np.isposinf)
def _isposinf(x: Any) -> Any:
    return _array(x) == np.inf


@rule(np.isneginf)
def _isneginf(x: Any) -> Any:
    return _array(x) == -np.inf


@rule(np.isreal)
def _isreal(x: Any) -> Any:
    return call(np.imag, x) == 0


@rule(np.iscomplex)
def _iscomplex(x: Any) -> Any:
    return call(np.imag, x) != 0


@rule(np.angle)
def _angle(z: Any, deg: Any = False) -> Any:
    x = _array(z)
    angle = ufunc(np.arctan2, call(np.imag, x) if x.dtype.kind == "c" else 0, call(np.real, x))
    return angle * (180 / np.pi) if deg else angle


@rule(np.ufunc.outer)
def _outer(function: np.ufunc, A: Any, B: Any, /, *, dtype: Any = None) -> Any:
    a, b = _array(A), _array(B)
    return ufunc(function, with_unit_axes(a, range(a.ndim, a.ndim + b.ndim)), b, dtype=dtype)


def _cut(x: Traced, axis: int, start: int | None, stop: int | None) -> Any:
    return x[(slice(None),) * axis + (slice(start, stop),)]


@rule(np.diff)
def _diff(
    a: Any, n: Any = 1, axis: Any = -1, prepend: Any = NO_VALUE, append: Any = NO_VALUE
) -> Traced:
    x, order = asarray(a), operator.index(n)
    axis = as_axis(axis, x.ndim)
    parts = [asarray(item) for item in (prepend, x, append) if item is not NO_VALUE]
    if order and len(parts) > 1:
        edge = resized(x.shape, axis, 1)
        x = concatenate([item if item.ndim else broadcast_to(item, edge) for item in parts], axis)
    difference = np.not_equal if x.dtype == bool else np.subtract
    for _ in range(order):
        x = ufunc(difference, _cut(x, axis, 1, None), _cut(x, axis, None, -1))
    return x


@rule(np.ediff1d)
def _ediff1d(ary: Any) -> Traced:
    return _diff(call(np.reshape, ary, -1))


def _derivative(x: Traced, axis: int, step: Any, edge_order: int) -> Traced:
    if asarray(step).ndim or not current().at_least(x.shape[axis], edge_order + 1):
        raise Unsupported("np.gradient has no rule for uneven spacing")
    first = [_cut(x, axis, k, k + 1) for k in range(edge_order + 1)]
    last = [_cut(x, axis, -k - 1, -k or None) for k in range(edge_order + 1)]
    inner = (_cut(x, axis, 2, None) - _cut(x, axis, None, -2)) / (2.0 * step)
    if edge_order == 1:
        low, high = (first[1] - first[0]) / step, (last[0] - last[1]) / step
    else:
        low = -1.5 / step * first[0] + 2.0 / step * first[1] + -0.5 / step * first[2]
        high = 0.5 / step * last[2] + -2.0 / step * last[1] + 1.5 / step * last[0]
    return concatenate([low, inner, high], axis, dtype=x.dtype)


@rule(np.gradient)
def _gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    x = asarray(f)
    x, axes = x if x.dtype.kind in "fc" else cast(x, FLOAT64), as_axes(axis, x.ndim)
    steps = spacings if len(spacings) > 1 else (spacings or (1.0,)) * len(axes)
    pairs = zip(axes, steps, strict=True)
    results = tuple(_derivative(x, *pair, operator.index(edge_order)) for pair in pairs)
    return results[0] if len(results) == 1 else results


@rule(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    heights = asarray(y)
    index = as_axis(axis, heights.ndim)
    if x is not None:
        is_vector = asarray(x).ndim == 1
        dx = along(index, heights.ndim, _diff(x)) if is_vector else _diff(x, axis=axis)
    sums = _cut(heights, index, 1, None) + _cut(heights, index, None, -1)
    return call(np.sum, ufunc(np.multiply, dx, sums) / 2.0, axis)


@rule(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    at = _array(x)
    result = zeros_like(at)
    for coefficient in asarray(p):
        result = result * at + coefficient
    return result


@rule(np.polyint)
def _polyint(p: Any) -> Traced:
    x = asarray(p)
    powers = call(np.arange, current().size(x.shape[0]), 0, -1)
    return concatenate([x / powers, asarray([0.0])])


@rule(np.vander)
def _vander(x: Any, N: Any = None, increasing: Any = False) -> Traced:
    base = asarray(x)
    base = cast(base, np.promote_types(base.dtype, int))
    columns = [broadcast_to(convert(1, base.dtype), base.shape)]
    for power in range(1, current().fix(base.shape[0]) if N is None else operator.index(N)):
        columns.append(base if power == 1 else columns[-1] * base)
    return op("stack", *(columns if increasing else columns[::-1]), axis=1)
