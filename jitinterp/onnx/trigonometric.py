"""The circular functions and their inverses in float64.

onnxruntime's own Sin and Cos lose every digit near their zeros, so they are not used.
"""

import math
from collections.abc import Iterable
from functools import cache

from ..kernels.coefficients import ARCSIN, ARCTAN, COT, PI_IN_HALF_WORDS, SIN
from .blocks import branch
from .elementary import polynomial
from .floats import LOG_2, copysign, exp2, is_finite, signbit
from .program import FLOAT64, INT64, Tensor, where

_HUGE = 2.0**26  # below this, a number of turns times a piece of pi is exact
_BITS = 24  # in a digit: sums of four products of two digits are exact
_BASE = 2.0**_BITS
_DIGITS, _LEADING_ZEROS, _COLUMNS = 56, 3, 8
_COS_SERIES = [(-1) ** n / math.factorial(2 * n) for n in range(9)]  # enough up to pi / 4


@cache
def _two_over_pi() -> list[float]:
    """Its digits in base 2**24, by Machin's formula. Digit j is at `_LEADING_ZEROS + j`."""
    one = 1 << _BITS * (_DIGITS + 2)

    def arccot(n: int) -> int:
        count = _BITS * _DIGITS // 4
        return sum((one // n**k // k) * (1 if k % 4 == 1 else -1) for k in range(1, 2 * count, 2))

    scaled = (2 * one << _BITS * _DIGITS) // (16 * arccot(5) - 4 * arccot(239))
    digits = [(scaled >> _BITS * j) % 2**_BITS for j in range(_DIGITS, -1, -1)]
    return [0.0] * _LEADING_ZEROS + list(map(float, digits))


def _carry(x: Tensor) -> tuple[Tensor, Tensor]:
    high = (x / _BASE).op("Floor")
    return high, x - high * _BASE


def _sum(total: Tensor, terms: Iterable[Tensor]) -> Tensor:
    """Rounds once. Each term must be smaller than the total so far, or be added exactly."""
    errors = []
    for term in terms:
        before, total = total, total + term
        errors.append(term - (total - before))
    return total + sum(errors[1:], errors[0])


def _reduce_huge(a: Tensor) -> tuple[Tensor, Tensor]:
    """Payne and Hanek's reduction: the long product a * 2/pi, near its point only."""
    place = ((a.op("Log") / LOG_2 - 54) / _BITS).op("Floor")
    rest, digits = a * exp2(place * -_BITS), []
    for _ in range(4):
        rest, digit = _carry(rest)
        digits.append(digit)
    table, first = a.program.constant(_two_over_pi()), place.cast(INT64) + _LEADING_ZEROS
    factors = [table.take(first + j) for j in range(_COLUMNS + len(digits) - 1)]
    carry, columns = a.program.constant(0.0), list[Tensor]()
    for j in reversed(range(_COLUMNS)):
        carry, column = _carry(sum((d * factors[i + j] for i, d in enumerate(digits)), carry))
        columns.insert(0, column)
    rounds_up = (columns[1] >= _BASE / 2).cast(FLOAT64)
    fraction = _sum(-rounds_up, (columns[j] * _BASE**-j for j in range(1, _COLUMNS)))
    return columns[0] + rounds_up, fraction * (math.pi / 2)


def _reduce(x: Tensor) -> tuple[Tensor, Tensor]:
    """n and r, where |x| = n * pi / 2 + r."""
    a = abs(x)
    n = (a * (2 / math.pi)).op("Round")
    first, second, *others = (n * (-piece / 2) for piece in PI_IN_HALF_WORDS[64])
    r = _sum(a + first + second, others)
    is_huge = (a > _HUGE) & is_finite(a)

    def mend() -> list[Tensor]:
        turns, rest = _reduce_huge(where(is_huge, a, _HUGE))
        return [where(is_huge, turns, n), where(is_huge, rest, r)]

    turns, rest = branch(x.program, is_huge.any(), mend, lambda: [n, r])
    return turns, rest


def _is_odd(n: Tensor) -> Tensor:
    half = n * 0.5
    return half > half.op("Floor")


def _turned(n: Tensor, r: Tensor) -> Tensor:
    """sin(n * pi / 2 + r)."""
    z = r * r
    sine, cosine = r + r * z * polynomial(z, SIN[64]), polynomial(z, _COS_SERIES)
    return where(_is_odd(n), cosine, sine) * where(_is_odd((n * 0.5).op("Floor")), -1, 1)


def sin(x: Tensor) -> Tensor:
    return _turned(*_reduce(x)) * where(signbit(x), -1, 1)


def cos(x: Tensor) -> Tensor:
    n, r = _reduce(x)
    return _turned(n + 1, r)


def tan(x: Tensor) -> Tensor:
    n, r = _reduce(x)
    r_cot_r = polynomial(r * r, (1, *COT[64]))
    return where(_is_odd(n), -r_cot_r / r, r / r_cot_r) * where(signbit(x), -1, 1)


def _folded_arcsin(x: Tensor) -> tuple[Tensor, Tensor]:
    """Whether |x| > 1/2, and then arccos(|x|) / 2, or otherwise arcsin(|x|), with x's sign."""
    a = abs(x)
    folded = a > 0.5
    z = where(folded, (1 - a) * 0.5, a * a)
    s = where(folded, z.op("Sqrt"), a)
    return folded, copysign(s + s * z * polynomial(z, ARCSIN[64]), x)


def arcsin(x: Tensor) -> Tensor:
    folded, angle = _folded_arcsin(x)
    return where(folded, where(x < 0, -math.pi / 2, math.pi / 2) - angle * 2, angle)


def arccos(x: Tensor) -> Tensor:
    folded, angle = _folded_arcsin(x)
    return where(folded, angle * 2 + where(x < 0, math.pi, 0), math.pi / 2 - angle)


def arctan2(y: Tensor, x: Tensor) -> Tensor:
    across, up = abs(x), abs(y)
    is_steep = up > across
    t = where(is_steep, across / up, up / across)
    z = t * t
    angle = t + t * z * polynomial(z, ARCTAN[64])
    angle = where(up.equals(across), where(up.equals(0), 0, math.pi / 4), angle)  # also inf / inf
    angle = where(is_steep, math.pi / 2 - angle, angle)
    return copysign(where(signbit(x), math.pi - angle, angle), y)


def arctan(x: Tensor) -> Tensor:
    return arctan2(x, x.program.constant(1.0))
