"""Exponentials, logarithms and roots in float64, from Exp, Log, Pow and Sqrt."""

import math
from collections.abc import Sequence

from ..kernels.coefficients import ERF
from .floats import LOG_2, clamp, copysign, exp2, frexp, is_finite, is_infinite
from .program import FLOAT64, Tensor, where

_EXPM1_SERIES = [1 / math.factorial(n) for n in range(2, 20)]  # enough for |x| < 1
_LARGE = 2.0**28  # from here on, x**2 + 1 rounds to x**2


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The constant term comes first."""
    total = x.program.constant(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def expm1(x: Tensor) -> Tensor:
    near = x + x * x * polynomial(x, _EXPM1_SERIES)
    return where(x.equals(0), x, where(abs(x) < 1, near, x.op("Exp") - 1))


def log1p(x: Tensor) -> Tensor:
    """The second term makes up for the rounding of 1 + x."""
    u = 1 + x
    lost = where((u > 0) & is_finite(u), (x - (u - 1)) / u, 0)
    return where(u.equals(1), x, u.op("Log") + lost)


def log2(x: Tensor) -> Tensor:
    fraction, n = frexp(x)
    is_low = fraction < math.sqrt(0.5)
    return n - is_low.cast(FLOAT64) + (fraction * where(is_low, 2, 1)).op("Log") / LOG_2


def log10(x: Tensor) -> Tensor:
    estimate = x.op("Log") / math.log(10)
    whole = estimate.op("Round")
    return where(x.program.op("Pow", 10, whole).equals(x) & (whole > -308), whole, estimate)


def logaddexp(x: Tensor, y: Tensor) -> Tensor:
    total = where(x > y, x, y) + log1p((-abs(x - y)).op("Exp"))
    return where(x.equals(y), x + LOG_2, total)


def logaddexp2(x: Tensor, y: Tensor) -> Tensor:
    total = where(x > y, x, y) + log1p(exp2(-abs(x - y))) / LOG_2
    return where(x.equals(y), x + 1, total)


def _half_exp(a: Tensor) -> Tensor:
    """exp(a) / 2, which is finite for some a where exp(a) is not."""
    root = (a * 0.5).op("Exp")
    return root * 0.5 * root


def sinh(x: Tensor) -> Tensor:
    a = abs(x)
    t = expm1(a)
    return copysign(where(a > 709, _half_exp(a), (t + t / (t + 1)) * 0.5), x)


def cosh(x: Tensor) -> Tensor:
    a = abs(x)
    e = a.op("Exp")
    return where(a > 709, _half_exp(a), (e + 1 / e) * 0.5)


def arcsinh(x: Tensor) -> Tensor:
    a = abs(x)
    near = log1p(a + a * a / (1 + (1 + a * a).op("Sqrt")))
    return copysign(where(a > _LARGE, a.op("Log") + LOG_2, near), x)


def arccosh(x: Tensor) -> Tensor:
    t = x - 1
    near = log1p(t + (t * (t + 2)).op("Sqrt"))
    return where(x < 1, math.nan, where(x > _LARGE, x.op("Log") + LOG_2, near))


def arctanh(x: Tensor) -> Tensor:
    a = abs(x)
    return where(a > 1, math.nan, copysign(log1p((a + a) / (1 - a)) * 0.5, x))


def cbrt(x: Tensor) -> Tensor:
    """1/3 is not a float, and one Newton step removes the error that this causes."""
    a = abs(x)
    root = a.op("Pow", 1 / 3)
    root = root + (a / (root * root) - root) / 3
    return where((a > 0) & is_finite(a), copysign(root, x), x)


def hypot(x: Tensor, y: Tensor) -> Tensor:
    total = abs(x) + abs(y)
    scale = where(total > 2.0**500, 2.0**-600, where(total < 2.0**-400, 2.0**600, 1))
    u, v = x * scale, y * scale
    return where(is_infinite(x) | is_infinite(y), math.inf, (u * u + v * v).op("Sqrt") / scale)


def erf(x: Tensor) -> Tensor:
    a = clamp(abs(x), 0, 6)
    return copysign(expm1(-(a + a * polynomial(a, ERF[64]))), x)


def expit(x: Tensor) -> Tensor:
    """In either width. onnxruntime's Sigmoid has no correct digits below about -17."""
    return x.op("Min", 0).op("Exp") / ((-abs(x)).op("Exp") + 1)
