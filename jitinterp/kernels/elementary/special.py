"""Functions of scipy.special that statistical models use.

As in SciPy, a float32 result is computed in float64 and rounded.
"""

import math
from collections.abc import Callable
from functools import wraps

from ..coefficients import ERFCX, GAMMALN, STIRLING
from .emit import Float, at_most, exact_product, fma, nearest_integer, polynomial, rarely, select
from .exponential import exp
from .logarithmic import log, log1p

ROOT_HALF = math.sqrt(0.5)
STIRLING_FROM = 8.5


def _in_double(function: Callable[..., Float]) -> Callable[..., Float]:
    @wraps(function)
    def at_any_width(*operands: Float) -> Float:
        if operands[0].format.width == 64:
            return function(*operands)
        return function(*(x.widened() for x in operands)).narrowed()

    return at_any_width


def _half_erfcx(a: Float) -> Float:
    """exp(a**2) * erfc(a) / 2, for a >= 0. One polynomial covers the whole half line."""
    b = at_most(a, 2.0**60)
    return 0.25 * polynomial((b - 4) / (b + 4), ERFCX[64]) / (a + 0.5)


def _exp_of_square(x: Float, factor: float) -> Float:
    """exp(factor * x**2) for a power of two, which would magnify the rounding of the square."""
    a = at_most(abs(x), 64)
    square, lost = exact_product(a, a)
    return exp(square * factor) * fma(lost, factor, 1)


@_in_double
def erfcx(x: Float) -> Float:
    half = _half_erfcx(abs(x))
    return 2 * select(x < 0, _exp_of_square(x, 1) - half, half)


@_in_double
def erfc(x: Float) -> Float:
    tail = 2 * _half_erfcx(abs(x)) * _exp_of_square(x, -1)
    return select(x < 0, 2 - tail, tail)


@_in_double
def ndtr(x: Float) -> Float:
    tail = _half_erfcx(abs(x) * ROOT_HALF) * _exp_of_square(x, -0.5)
    return select(x < 0, tail, 1 - tail)


@_in_double
def log_ndtr(x: Float) -> Float:
    """One logarithm serves both sides. On the right, what `1 - tail` lost is added back."""
    scaled = _half_erfcx(abs(x) * ROOT_HALF)
    tail = scaled * _exp_of_square(x, -0.5)
    rest = 1 - tail
    return log(select(x < 0, scaled, rest)) + select(x < 0, -0.5 * x * x, (1 - rest - tail) / rest)


@_in_double
def gammaln(x: Float) -> Float:
    """The recurrence moves a small x = n + r to 2 + r. A large one takes Stirling's series."""
    n, _ = nearest_integer(x, 1)
    r = x - n
    factors = select(n < 1, x * (x + 1), select(n < 2, x, 1))
    for k in range(1, int(STIRLING_FROM) - 1):
        factors = factors * select(n > k + 1, x - k, 1)
    is_small = x < STIRLING_FROM
    logarithm = log(select(is_small, factors, x))
    small = fma(r, polynomial(r, GAMMALN[64]), select(n < 2, -logarithm, logarithm))
    inverse = 1 / x
    series = fma(inverse, polynomial(inverse * inverse, STIRLING[64]), math.log(math.tau) / 2 - 0.5)
    result = select(is_small, small, fma(x - 0.5, logarithm - 1, series))
    result = rarely(x < 0, "lgamma", select(x.equals(0), math.inf, result), x)
    return select(x.equals(-math.inf), x, result)


@_in_double
def xlogy(x: Float, y: Float) -> Float:
    return select(x.equals(0) & y.equals(y), 0, x * log(y))


@_in_double
def xlog1py(x: Float, y: Float) -> Float:
    return select(x.equals(0) & y.equals(y), 0, x * log1p(y))
