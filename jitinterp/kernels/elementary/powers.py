"""power, cbrt and hypot.

x**y = exp(y * log(x)) magnifies the logarithm's error by up to the largest exponent, so the
logarithm is carried to more bits than the result has. Before the last rounding the error is under
half a ULP, and so a power that is a float comes out exactly.
"""

import math

from ...machine.target import has_fma
from ..coefficients import (
    CBRT,
    EXPM1,
    LN2,
    POWER_ATANH,
    POWER_ATANH_SHORT,
    POWER_EXP2_SHORT,
    TWO_THIRDS,
)
from .emit import (
    Float,
    Int,
    at_least,
    clamp,
    copysign,
    exact_product,
    exact_sum,
    fma,
    horner,
    nearest_integer,
    polynomial,
    select,
    sqrt,
    trunc,
)
from .exponential import LOG_2, capped, power_of_two, scaled
from .logarithmic import decompose


def _or_extreme(a: Float, logarithm: Float) -> Float:
    """`logarithm`, or the true one where `a` is 0, infinite or NaN."""
    return select(a.equals(0), -math.inf, select(a < math.inf, logarithm, a))


def _power32(a: Float, y: Float) -> Float:
    n, m = decompose(a)
    n, m, y = _or_extreme(a, n).widened(), m.widened(), y.widened()
    s = (m - 1) / (m + 1)
    log2_a = fma(s, horner(s * s, [c / LOG_2 for c in (2, *POWER_ATANH_SHORT[64])]), n)
    t = clamp(y * log2_a, -200, 200)
    k, biased = nearest_integer(t, 1, t.format.bias)
    return (horner(t - k, (1, *POWER_EXP2_SHORT[64])) * power_of_two(biased)).narrowed()


def _long_log(a: Float) -> tuple[Float, Float]:
    """log(a) as a sum, to about 63 bits: n * log(2) + 2 * s + s**3 * w."""
    n, m = decompose(a)
    f = m - 1
    s = f / (m + 1)
    z, z_low = exact_product(s, s)
    cube, cube_low = exact_product(z, s)
    two_thirds, two_thirds_low = TWO_THIRDS[64]
    w, w_low = exact_sum(two_thirds, z * horner(z, POWER_ATANH[64]))
    tail, low = exact_product(cube, w)
    low = fma(cube, w_low + two_thirds_low, fma(fma(z_low, s, cube_low), w, low))

    # The remainder of the division adds remainder / (1 + s) to the logarithm.
    if has_fma():
        remainder = fma(-s, f, fma(s, -2, f))
    else:
        product, product_low = exact_product(s, f)
        remainder = fma(s, -2, f) - product - product_low
    low = fma(remainder, fma(1 - s, fma(z, z, z), 1 - s), low)

    ln2, ln2_low = LN2[64]
    head, head_low = exact_sum(n * ln2, s + s)
    total, total_low = exact_sum(head, tail)
    return total, fma(n, ln2_low, head_low + total_low + low)


def _power64(a: Float, y: Float) -> Float:
    high, low = _long_log(a)
    t, t_low = exact_product(y, high)
    t_low = fma(y, low, t_low)
    t = y * _or_extreme(a, high)
    t_low = select(abs(t) < 1000, t_low, 0)  # elsewhere it may be huge or NaN

    def parts(t: Float, offset: int) -> tuple[Float, Int]:
        n, bits = nearest_integer(t, 1 / LOG_2, offset)
        ln2, ln2_low = LN2[64]
        r, r_low = exact_sum(fma(n, -ln2, t), fma(n, -ln2_low, t_low))
        head, head_low = exact_sum(1, r)
        return head + (head_low + fma(r * r, polynomial(r, EXPM1[64]), r_low)), bits

    return scaled(capped(t, LOG_2), LOG_2, parts)


def power(x: Float, y: Float) -> Float:
    """C's `pow`."""
    a = abs(x)
    result = (_power32 if x.format.width == 32 else _power64)(a, y)
    result = select(y.equals(0) | a.equals(1), 1, result)
    whole, half = trunc(y).equals(y), y * 0.5
    result = select(whole & ~trunc(half).equals(half), copysign(result, x), result)
    return select((x < 0) & (x > -math.inf) & ~whole, math.nan, result)


def cbrt(x: Float) -> Float:
    """|x| = 8**k * v. One Newton step doubles the digits of an estimate of v's root."""
    form = x.format
    a = abs(x)
    n, m = decompose(a)
    k, biased = nearest_integer(n, 1 / 3, form.bias)
    rest = fma(k, -3, n)  # -1, 0 or 1, so a parabola can give any function of it

    def to_the_rest(base: float) -> Float:
        return horner(rest, (1, (base - 1 / base) / 2, (base + 1 / base) / 2 - 1))

    v = m * to_the_rest(2)
    estimate = horner(m - 1, CBRT[form.width]) * to_the_rest(2 ** (1 / 3))
    root = fma(v / (estimate * estimate) - estimate, 1 / 3, estimate) * power_of_two(biased)
    return select((a > 0) & (a < math.inf), copysign(root, x), x)


def hypot(x: Float, y: Float) -> Float:
    form = x.format
    a, b = abs(x), abs(y)
    # Dividing by a power of two near the larger keeps the squares in range.
    larger = clamp(at_least(a, b), 2.0 ** (1 - form.bias), 2.0 ** (form.bias - 1))
    scale = larger.bits() & form.bits_of(math.inf)
    inverse = (form.bits_of(2.0**form.bias) - scale).as_float()
    u, v = a * inverse, b * inverse
    result = sqrt(fma(u, u, v * v)) * scale.as_float()
    return select(a.equals(math.inf) | b.equals(math.inf), math.inf, result)  # even beside NaN
