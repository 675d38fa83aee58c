"""The circular functions and their inverses."""

import math

from ...machine.target import has_fma
from ..coefficients import ARCSIN, ARCTAN, COT, PI, PI_IN_HALF_WORDS, SIN
from .emit import (
    Float,
    Int,
    Mask,
    at_least,
    at_most,
    clamp,
    copysign,
    fma,
    horner,
    nearest_integer,
    polynomial,
    rarely,
    select,
    sqrt,
)


def _is_huge(x: Float) -> Mask:
    """Whether x is too large for `_less_turns`."""
    limits = {32: 2.0**17, 64: 2.0**40} if has_fma() else {32: 2.0**12, 64: 2.0**26}
    return abs(x) > limits[x.format.width]


def _less_turns(x: Float, n: Float, unit: float = 1) -> Float:
    """x - n * unit * pi. Each step that cancels is exact. The pieces are positive, to keep -0.0."""
    for piece in (PI if has_fma() else PI_IN_HALF_WORDS)[x.format.width]:
        x = fma(n, -unit * piece, x)
    return x


def _signed_sine(r: Float, n: Int) -> Float:
    """(-1)**n * sin(r), for |r| <= pi / 2."""
    form = r.format
    signed = (r.bits() ^ (n << form.width - 1)).as_float()
    return clamp(signed * horner(r * r, (1, *SIN[form.width])), -1, 1)


def sin(x: Float) -> Float:
    n, low_bits = nearest_integer(x, 1 / math.pi)
    return rarely(_is_huge(x), "sin", _signed_sine(_less_turns(x, n), low_bits), x)


def cos(x: Float) -> Float:
    """cos(x) = (-1)**n * sin(r), where |x| = (n - 1/2) * pi + r."""
    a = abs(x)
    n, low_bits = nearest_integer(fma(a, 1 / math.pi, 0.5), 1)
    return rarely(_is_huge(x), "cos", _signed_sine(_less_turns(a, n - 0.5), low_bits), x)


def tan(x: Float) -> Float:
    """For x = n * pi / 2 + r this is tan(r) or -1 / tan(r), and either takes one division."""
    n, low_bits = nearest_integer(x, 2 / math.pi)
    r = _less_turns(x, n, 0.5)
    r_cot_r = horner(r * r, (1, *COT[x.format.width]))
    odd = (low_bits << x.format.width - 1).top_bit()
    return rarely(_is_huge(x), "tan", select(odd, -r_cot_r, r) / select(odd, r, r_cot_r), x)


def _folded_arcsin(x: Float) -> tuple[Mask, Float]:
    """Whether |x| > 1/2, and then arccos(|x|) / 2, or otherwise arcsin(|x|)."""
    a = abs(x)
    folded = a > 0.5
    z = at_most(a * a, fma(a, -0.5, 0.5))
    s = select(folded, sqrt(z), a)
    return folded, fma(s * z, polynomial(z, ARCSIN[x.format.width]), s)


def arcsin(x: Float) -> Float:
    folded, angle = _folded_arcsin(x)
    return copysign(select(folded, fma(angle, -2, math.pi / 2), angle), x)


def arccos(x: Float) -> Float:
    folded, angle = _folded_arcsin(x)
    angle = copysign(angle, x)
    return select(folded, fma(angle, 2, select(x < 0, math.pi, x.constant(0))), math.pi / 2 - angle)


def _arctan_to_one(t: Float) -> Float:
    z = t * t
    return fma(t * z, polynomial(z, ARCTAN[t.format.width]), t)


def arctan(x: Float) -> Float:
    a = abs(x)
    angle = _arctan_to_one(at_most(a, 1) / at_least(a, 1))
    angle = select(a.equals(1), math.pi / 4, angle)  # people write pi as 4 * arctan(1)
    return copysign(select(a > 1, math.pi / 2 - angle, angle), x)


def arctan2(y: Float, x: Float) -> Float:
    across, up = abs(x), abs(y)
    angle = _arctan_to_one(at_most(up, across) / at_least(across, up))
    # This also covers 0 / 0 and inf / inf.
    diagonal = select(up.equals(0), 0, x.constant(math.pi / 4))
    angle = select(up.equals(across), diagonal, angle)
    angle = select(up > across, math.pi / 2 - angle, angle)
    return copysign(select(x.bits().top_bit(), math.pi - angle, angle), y)
