"""Functions of scipy.special, in float64. `kernels/elementary/special.py` has the same formulas."""

import math
from collections.abc import Callable

from ..kernels.coefficients import ERFCX, GAMMALN, STIRLING
from .elementary import log1p, polynomial
from .floats import clamp, is_infinite
from .program import Tensor, where


def _half_erfcx(a: Tensor) -> Tensor:
    b = clamp(a, 0, 2.0**60)
    return polynomial((b - 4) / (b + 4), ERFCX[64]) * 0.25 / (a + 0.5)


def _exp_of_square(x: Tensor, factor: float) -> Tensor:
    """The square of the leading digits is exact."""
    a = clamp(abs(x), 0, 64)
    high = (a * 2.0**16).op("Floor") * 2.0**-16
    return (high * high * factor).op("Exp") * ((a - high) * (a + high) * factor).op("Exp")


def _erfc(x: Tensor) -> Tensor:
    tail = _half_erfcx(abs(x)) * 2 * _exp_of_square(x, -1)
    return where(x < 0, 2 - tail, tail)


def _erfcx(x: Tensor) -> Tensor:
    half = _half_erfcx(abs(x))
    return where(x < 0, where(x < -27, math.inf, _exp_of_square(x, 1) - half), half) * 2


def _ndtr(x: Tensor) -> Tensor:
    tail = _half_erfcx(abs(x) * math.sqrt(0.5)) * _exp_of_square(x, -0.5)
    return where(x < 0, tail, 1 - tail)


def _log_ndtr(x: Tensor) -> Tensor:
    left = _half_erfcx(abs(x) * math.sqrt(0.5)).op("Log") - x * x * 0.5
    return where(x < 0, left, log1p(-_ndtr(-x)))


def _positive_gammaln(x: Tensor) -> Tensor:
    n = x.op("Round")
    factors = where(n < 1, x * (x + 1), where(n < 2, x, 1))
    for k in range(1, 7):
        factors = factors * where(n > k + 1, x - k, 1)
    logarithm = factors.op("Log")
    small = (x - n) * polynomial(x - n, GAMMALN[64]) + where(n < 2, -logarithm, logarithm)
    series = polynomial(1 / (x * x), STIRLING[64]) / x + (math.log(math.tau) / 2 - 0.5)
    return where(x < 8.5, small, (x - 0.5) * (x.op("Log") - 1) + series)


def _gammaln(x: Tensor) -> Tensor:
    """By reflection, gamma(-a) * gamma(a) = -pi / (a * sin(pi * a)), and the sine is one too."""
    a = abs(x)
    r, positive = abs(a - a.op("Round")), _positive_gammaln(a)
    reflected = _positive_gammaln(r) + _positive_gammaln(1 - r) - a.op("Log") - positive
    return where(is_infinite(x), x, where(x < 0, reflected, positive))


def _times(logarithm: Callable[[Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda x, y: where(x.equals(0) & ~y.is_nan(), 0, x * logarithm(y))


SPECIAL: dict[str, Callable[..., Tensor]] = {
    "erfc": _erfc,
    "erfcx": _erfcx,
    "ndtr": _ndtr,
    "log_ndtr": _log_ndtr,
    "gammaln": _gammaln,
    "xlogy": _times(lambda y: y.op("Log")),
    "xlog1py": _times(log1p),
}
