"""exp, log and tanh for kernels: nopython code calls them on a float32 or a float64.

numba's own versions call the C library, which stops LLVM from vectorising the loop around them.
These are straight-line arithmetic. They are within 4 ULP of the true value, with or without FMA,
and give IEEE results for NaN, infinities, signed zeros and subnormals. Every lane computes every
case, so the CPU's floating-point status flags mean nothing after a call.
"""

import math

from jitinterp.kernels.coefficients import ATANH, EXPM1, LN2
from jitinterp.kernels.emit import (
    Float,
    Int,
    as_intrinsic,
    at_least,
    at_most,
    copysign,
    fma,
    polynomial,
    select,
)

__all__ = ["exp", "log", "tanh"]


def _nearest_exponent(x: Float, offset: int) -> tuple[Float, Int]:
    """n = round(x / log(2)), and an Int whose low bits hold n + offset."""
    # Floats of this size are whole numbers, so the addition itself rounds, and it leaves the
    # integer at the bottom of the fraction.
    shift = 1.5 * 2.0**x.format.fraction_bits + offset
    shifted = fma(x, 1 / math.log(2), shift)
    return shifted - shift, shifted.bits()


def _exp(x: Float) -> Float:
    """exp(x) = 2**n * exp(r), where x = n * log(2) + r and r is small."""
    form = x.format
    # Past these the result is 0 or infinity, and n need not grow any further.
    lowest = -(form.bias + form.fraction_bits + 0.25) * math.log(2)
    highest = (form.bias + 1.25) * math.log(2)
    clamped = at_most(at_least(x, lowest), highest)

    n, biased = _nearest_exponent(clamped, 2 * form.bias)
    high, low = LN2[form.width]
    r = fma(n, -low, fma(n, -high, clamped))
    exp_r = fma(fma(polynomial(r, EXPM1[form.width]), r, 1), r, 1)

    # 2**n may be no float, but two halves of it are. The first product is exact, so the second
    # rounds once: to a subnormal or to infinity where that is the answer.
    half = biased >> 1
    first = (half << form.fraction_bits).as_float()
    second = ((biased - half) << form.fraction_bits).as_float()
    # Many CPUs are slow to underflow, and exp(-inf) is common in a masked softmax.
    return exp_r * first * select(x < lowest, 0, second)


def _tanh(x: Float) -> Float:
    """tanh(|x|) = t / (t + 2), where t = exp(2 * |x|) - 1. That form cannot exceed 1."""
    form = x.format
    # From here on t + 2 rounds to t, and the result is exactly 1.
    saturated = (form.fraction_bits + 4) * math.log(2)
    y = at_most(2 * abs(x), saturated)

    n, biased = _nearest_exponent(y, form.bias)
    # log(2) in one piece will do: the error in r grows with n, but tanh flattens much faster.
    r = fma(n, -math.log(2), y)
    expm1_r = fma(r * r, polynomial(r, EXPM1[form.width]), r)
    scale = (biased << form.fraction_bits).as_float()
    # Taking the 1 from the scale, not from exp(y), keeps every digit of a small t.
    t = fma(scale, expm1_r, scale - 1)
    return copysign(t / (t + 2), x)


def _decompose(x: Float) -> tuple[Float, Float]:
    """n and m with x = 2**n * m and sqrt(1/2) <= m < sqrt(2), for a positive, finite x."""
    form = x.format
    unit = 2.0**form.fraction_bits
    subnormal = x < 2.0 ** (1 - form.bias)
    normal = x * select(subnormal, unit, x.constant(1))

    # Moving sqrt(1/2) up to 1 makes the exponent field step at sqrt(2), not at 2.
    start = form.bits_of(math.sqrt(0.5))
    moved = normal.bits() + (form.bits_of(1) - start)
    m = ((moved & (2**form.fraction_bits - 1)) + start).as_float()

    # Put at the bottom of unit's fraction, the exponent field reads as the float unit + field.
    field = ((moved >> form.fraction_bits) | form.bits_of(unit)).as_float()
    excess = unit + form.bias
    return field - select(subnormal, excess + form.fraction_bits, x.constant(excess)), m


def _log(x: Float) -> Float:
    """log(x) = n * log(2) + log(m), and log(m) = 2 * atanh(s) where s = (m - 1) / (m + 1)."""
    n, m = _decompose(x)
    f = m - 1
    s = f / (m + 1)
    z = s * s
    # 2 * s = f - s * f. Leading with f, which is exact, confines s's rounding to a small term.
    log_m = fma(s, fma(z, polynomial(z, ATANH[x.format.width]), -f), f)
    high, low = LN2[x.format.width]
    result = fma(n, high, fma(n, low, log_m))

    result = select(x < math.inf, result, x)  # infinity and NaN are their own logarithms
    return select(x < 0, math.nan, select(x.equals(0), -math.inf, result))


exp = as_intrinsic(_exp)
log = as_intrinsic(_log)
tanh = as_intrinsic(_tanh)
