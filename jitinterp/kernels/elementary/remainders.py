"""The remainder of a division, which is exact."""

from math import inf

from ...machine.target import has_fma
from .emit import Float, copysign, fma, rarely, select, trunc


def fmod(x: Float, y: Float) -> Float:
    """The rounded quotient is at most one too high, and what is left fits a float either way."""
    a, b = abs(x), abs(y)
    quotient = trunc(a / b)
    rest = fma(-quotient, b, a)
    is_usual = (quotient < (2.0**x.format.fraction_bits if has_fma() else 0)) & (b < inf)
    return rarely(~is_usual, "fmod", copysign(select(rest < 0, rest + b, rest), x), x, y)
