"""The hyperbolic functions and their inverses."""

import math

from ..coefficients import EXPM1, TANH
from .emit import Float, at_most, clamp, copysign, fma, horner, nearest_integer, select, sqrt
from .exponential import LOG_2, power_of_two, reduce, unless_tiny
from .logarithmic import finite_log1p


def tanh(x: Float) -> Float:
    """The addition formula for x = n * log(2) / 2 + r. The first part's tanh is a ratio:

    (2**n - 1) / (2**n + 1). The result cannot exceed 1, and is odd to the last bit.
    """
    form = x.format
    saturated = (form.fraction_bits + 4) * LOG_2 / 2  # from here on 2**n + 1 rounds to 2**n
    x = clamp(x, -saturated, saturated)
    n, biased = nearest_integer(x, 2 / LOG_2, form.bias)
    # log(2) in one piece will do: the error in r grows with n, but tanh flattens much faster.
    r = fma(n, -LOG_2 / 2, x)
    tanh_r = r * horner(r * r, (1, *TANH[form.width]))
    scale = power_of_two(biased)
    below, above = -(1 - scale), scale + 1  # negating the difference keeps tanh(-0.0) negative
    return fma(tanh_r, above, below) / fma(tanh_r, below, above)


def _addition_formula(x: Float, sign: int) -> Float:
    """(exp(|x|) + sign * exp(-|x|)) / 2, for |x| = n * log(2) + r, with no division."""
    form = x.format
    # Working at half size keeps 2**n finite for as long as the result is.
    r, biased = reduce(at_most(abs(x), (form.bias + 2.25) * LOG_2), form.bias - 2)
    up = power_of_two(biased)
    capped = at_most(up, 2.0**form.fraction_bits)  # beyond which `down` is lost anyway
    down = (2 * form.bits_of(0.25) - capped.bits()).as_float()
    same, other = (up + down, up - down)[::sign]

    z, terms = r * r, EXPM1[form.width]
    sinh_r = fma(r * z, horner(z, terms[1::2]), r)
    cosh_r_less_one = z * horner(z, terms[::2])
    return 2 * (same + fma(other, sinh_r, same * cosh_r_less_one))


def sinh(x: Float) -> Float:
    return unless_tiny(x, copysign(_addition_formula(x, -1), x))


def cosh(x: Float) -> Float:
    return _addition_formula(x, 1)


def _inverse(a: Float, argument: Float) -> Float:
    """log1p(argument), or log(2 * a) where that is the same and `argument` may have overflowed."""
    large = a > 2.0 ** (a.format.fraction_bits + 2)
    result = finite_log1p(select(large, a, argument), select(large, 1, a.constant(0)))
    return select(a < math.inf, result, a)


def arcsinh(x: Float) -> Float:
    a = abs(x)
    return copysign(_inverse(a, a + a * a / (1 + sqrt(fma(a, a, 1)))), x)


def arccosh(x: Float) -> Float:
    t = x - 1
    return select(x < 1, math.nan, _inverse(x, t + sqrt(fma(t, t, t + t))))


def arctanh(x: Float) -> Float:
    a = abs(x)
    inside = 0.5 * finite_log1p((a + a) / (1 - a))
    return copysign(select(a < 1, inside, select(a.equals(1), math.inf, a.constant(math.nan))), x)
