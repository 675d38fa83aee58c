"""exp(x) = 2**n * exp(r), where x = n * log(2) + r and r is small, and what is built on that."""

import math

from ..coefficients import ERF, EXP, EXP2, EXPM1, LN2
from ..emit import (
    Float,
    Int,
    at_least,
    at_most,
    clamp,
    copysign,
    fma,
    nearest_integer,
    polynomial,
    select,
)

LOG_2 = math.log(2)


def reduce(x: Float, offset: int) -> tuple[Float, Int]:
    """r, and an Int whose low bits hold n + offset."""
    n, biased = nearest_integer(x, 1 / LOG_2, offset)
    high, low = LN2[x.format.width]
    return fma(n, -low, fma(n, -high, x)), biased


def power_of_two(biased: Int) -> Float:
    """The float whose exponent field is the low bits of `biased`."""
    return (biased << biased.as_float().format.fraction_bits).as_float()


def scaled(x: Float, twice_biased: Int) -> Float:
    """x * 2**n, given n + 2 * bias, for x near 1.

    2**n may be no float, but two halves of it are. The first product is exact, so the second rounds
    once: to a subnormal or to infinity where that is the answer. At n = -2 * bias both halves are
    0, so exp(-inf), which is common in a masked softmax, avoids the CPU's slow underflow.
    """
    half = twice_biased >> 1
    return x * power_of_two(half) * power_of_two(twice_biased - half)


def within_range(x: Float, unit: float) -> Float:
    """Past these limits the result is 0 or infinity. `unit` is the x that doubles the result."""
    return clamp(x, -2 * x.format.bias * unit, (x.format.bias + 2) * unit)


def expm1_near_zero(r: Float) -> Float:
    return fma(r * r, polynomial(r, EXPM1[r.format.width]), r)


def exp(x: Float) -> Float:
    r, biased = reduce(within_range(x, LOG_2), 2 * x.format.bias)
    return scaled(fma(polynomial(r, EXP[x.format.width]), r, 1), biased)


def exp2(x: Float) -> Float:
    x = within_range(x, 1)
    n, biased = nearest_integer(x, 1, 2 * x.format.bias)
    r = x - n
    return scaled(fma(polynomial(r, EXP2[x.format.width]), r, 1), biased)


def decay(x: Float, *, binary: bool = False) -> Float:
    """exp(-|x|) or 2**-|x|, more accurately than `exp`: its callers add errors of their own."""
    offset = 2 * x.format.bias
    if binary:
        x = at_least(-abs(x), -offset)
        n, biased = nearest_integer(x, 1, offset)
        r = (x - n) * LOG_2
    else:
        r, biased = reduce(at_least(-abs(x), -offset * LOG_2), offset)
    return scaled(fma(fma(polynomial(r, EXPM1[x.format.width]), r, 1), r, 1), biased)


def expm1(x: Float) -> Float:
    form = x.format
    limited = clamp(x, -(form.fraction_bits + 4) * LOG_2, (form.bias + 1.25) * LOG_2)
    # Half of 2**n is a float even where 2**n is not.
    r, biased = reduce(limited, form.bias - 1)
    half = power_of_two(biased)
    # Taking the 1 from the scale, not from exp(x), keeps every digit of a small result.
    return unless_tiny(x, 2 * fma(half, expm1_near_zero(r), half - 0.5))


def unless_tiny(x: Float, result: Float) -> Float:
    """For a function that starts as x does: this keeps -0.0, and every bit of a subnormal."""
    return select(abs(x) < 2.0 ** -(x.format.fraction_bits + 2), x, result)


def expit(x: Float) -> Float:
    e = decay(x)
    return select(x < 0, e, 1) / (e + 1)


def erf(x: Float) -> Float:
    """erf(|x|) = 1 - exp(-y), where y = -log(erfc(|x|)) is smooth enough for one polynomial."""
    form = x.format
    a = at_most(abs(x), {32: 4, 64: 6}[form.width])
    y = fma(a, polynomial(a, ERF[form.width]), a)
    n, biased = nearest_integer(y, -1 / LOG_2, form.bias)
    # log(2) in one piece will do: the error in r grows with n, but erf flattens much faster.
    r = fma(n, -LOG_2, -y)
    scale = power_of_two(biased)
    return copysign(fma(scale, expm1_near_zero(r), scale - 1), x)
