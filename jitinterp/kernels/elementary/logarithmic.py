"""log(x) = n * log(2) + log(1 + f), where x = 2**n * (1 + f) and f is small."""

import math

from ..coefficients import ATANH, ATANH_TO_A_THIRD, LOG1P, LOG10_2, LOG_CENTRES, LOG_INVERSES
from ..cpu import avx512
from .emit import Float, Int, at_least, copysign, fma, horner, polynomial, select
from .exponential import LOG_2, decay


def _split(x: Float) -> tuple[Int, Float]:
    """n + bias and m, with x = 2**n * m and sqrt(1/2) <= m < sqrt(2), for a positive, normal x."""
    form = x.format
    # Moving sqrt(1/2) up to 1 makes the exponent field step at sqrt(2), not at 2.
    start = form.bits_of(math.sqrt(0.5))
    moved = x.bits() + (form.bits_of(1) - start)
    return moved >> form.fraction_bits, ((moved & (2**form.fraction_bits - 1)) + start).as_float()


def _exponent(biased: Int, excess: Float | float = 0) -> Float:
    """n - excess as a float, given n + bias."""
    form = biased.as_float().format
    unit = 2.0**form.fraction_bits
    # Put at the bottom of unit's fraction, an integer reads as the float unit + integer.
    return (biased | form.bits_of(unit)).as_float() - (excess + (unit + form.bias))


def decompose(x: Float) -> tuple[Float, Float]:
    """n and m = 1 + f, for a positive, finite x."""
    form = x.format
    subnormal = x < 2.0 ** (1 - form.bias)
    biased, m = _split(select(subnormal, x * 2.0**form.fraction_bits, x))
    return _exponent(biased, select(subnormal, form.fraction_bits, x.constant(0))), m


def _log1p_near_zero(f: Float, table: dict[int, tuple[float, ...]] = ATANH) -> Float:
    """log(1 + f) = 2 * atanh(s), where s = f / (f + 2)."""
    s = f / (f + 2)
    z = s * s
    # 2 * s = f - s * f. Leading with f, which is exact, confines s's rounding to a small term.
    return fma(s, fma(z, polynomial(z, table[f.format.width]), -f), f)


def _with_special_values(x: Float, result: Float) -> Float:
    result = select(x < math.inf, result, x)  # infinity and NaN are their own logarithms
    return select(x < 0, math.nan, select(x.equals(0), -math.inf, result))


def _log_by_table(x: Float) -> Float:
    """log(m) = log(c) + log(m / c) for the nearest c of a table, which needs no division.

    The instructions that take x apart get every special value right.
    """
    builder, width = x.builder, x.format.width
    m = Float(builder, avx512.mantissa(builder, x.value))
    whole, part = (Float(builder, avx512.exponent(builder, y.value)) for y in (x, m))
    place = fma(m, 20, x.format.rounder - 15).value
    inverse = Float(builder, avx512.look_up(builder, "inverses", LOG_INVERSES[width], place))
    centre = Float(builder, avx512.look_up(builder, "centres", LOG_CENTRES[width], place))
    r = fma(m, inverse, -1)
    return fma(whole - part, LOG_2, centre + fma(r * r, horner(r, LOG1P[width]), r))


def log(x: Float) -> Float:
    if avx512.is_available():
        return _log_by_table(x)
    n, m = decompose(x)
    return _with_special_values(x, fma(n, LOG_2, _log1p_near_zero(m - 1)))


def log2(x: Float) -> Float:
    n, m = decompose(x)
    return _with_special_values(x, fma(_log1p_near_zero(m - 1), 1 / LOG_2, n))


def log10(x: Float) -> Float:
    n, m = decompose(x)
    # With log10(2) in two pieces only the last addition rounds much, so log10(10**k) is k.
    high, low = LOG10_2[x.format.width]
    small = fma(_log1p_near_zero(m - 1), math.log10(math.e), n * low)
    return _with_special_values(x, fma(n, high, small))


def finite_log1p(x: Float, doublings: Float | float = 0) -> Float:
    """log((1 + x) * 2**doublings), for a finite x above -1."""
    form = x.format
    u = x + 1
    biased, m = _split(u)
    # What 1 + x lost goes back into f. Where 2**-n is no normal float, that is negligible.
    inverse = at_least(((2 * form.bias - biased) << form.fraction_bits).as_float(), 0)
    f = fma(x - (u - 1), inverse, m - 1)
    return fma(_exponent(biased, -doublings), LOG_2, _log1p_near_zero(f))


def log1p(x: Float) -> Float:
    return _with_special_values(x + 1, copysign(finite_log1p(x), x))


def logaddexp(x: Float, y: Float) -> Float:
    extra = _log1p_near_zero(decay(x - y), ATANH_TO_A_THIRD)
    return at_least(x, y) + select(x.equals(y), LOG_2, extra)  # equal infinities differ by NaN


def logaddexp2(x: Float, y: Float) -> Float:
    extra = _log1p_near_zero(decay(x - y, binary=True), ATANH_TO_A_THIRD) * (1 / LOG_2)
    return at_least(x, y) + select(x.equals(y), 1, extra)
