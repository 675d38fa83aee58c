"""exp(x) = 2**n * exp(r), where x = n * log(2) + r and r is small, and what is built on that."""

import math
from collections.abc import Callable

from ..coefficients import ERF, EXP, EXP2, EXPM1, LN2
from ..cpu import avx512
from .emit import (
    Float,
    Int,
    at_least,
    at_most,
    clamp,
    copysign,
    fma,
    ldexp,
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


def scaled(x: Float, unit: float, parts: Callable[[Float, int], tuple[Float, Int]]) -> Float:
    """2**(x / unit) for any x. `parts(x, offset)` gives it as m * 2**n: m, and n + offset.

    The scaling rounds once: to a subnormal or to infinity where that is the answer. Many CPUs are
    slow to underflow, and exp(-inf) is common in a masked softmax, so that gives 0 another way.
    """
    form = x.format
    offset = 2 * form.bias
    lowest = -offset * unit
    if avx512.is_available():
        m, bits = parts(x, 0)
        return select(x < lowest, 0, ldexp(m, bits - form.bits_of(form.rounder)))
    # 2**n may be no float, but two halves of it are. At the lowest n, both are 0.
    m, bits = parts(at_least(x, lowest), offset)
    half = bits >> 1
    return m * power_of_two(half) * power_of_two(bits - half)


def capped(x: Float, unit: float) -> Float:
    """x, or one just large enough that `scaled` overflows."""
    return at_most(x, (x.format.bias + 2) * unit)


def expm1_near_zero(r: Float) -> Float:
    return fma(r * r, polynomial(r, EXPM1[r.format.width]), r)


def exp(x: Float) -> Float:
    def parts(x: Float, offset: int) -> tuple[Float, Int]:
        r, bits = reduce(x, offset)
        return fma(polynomial(r, EXP[x.format.width]), r, 1), bits

    return scaled(capped(x, LOG_2), LOG_2, parts)


def exp2(x: Float) -> Float:
    def parts(x: Float, offset: int) -> tuple[Float, Int]:
        n, bits = nearest_integer(x, 1, offset)
        r = x - n
        return fma(polynomial(r, EXP2[x.format.width]), r, 1), bits

    return scaled(capped(x, 1), 1, parts)


def decay(x: Float, *, binary: bool = False) -> Float:
    """exp(-|x|) or 2**-|x|, more accurately than `exp`: its callers add errors of their own."""

    def parts(x: Float, offset: int) -> tuple[Float, Int]:
        if binary:
            n, bits = nearest_integer(x, 1, offset)
            r = (x - n) * LOG_2
        else:
            r, bits = reduce(x, offset)
        return fma(fma(polynomial(r, EXPM1[x.format.width]), r, 1), r, 1), bits

    return scaled(-abs(x), 1 if binary else LOG_2, parts)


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
