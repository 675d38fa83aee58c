"""Derive the constants of the kernels' elementary functions.

`python tools/derive_coefficients.py` rewrites jitinterp/kernels/coefficients.py and prints the
error of each polynomial. It needs mpmath.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp  # type: ignore[import-untyped]
import numpy as np

Real = Any  # an mpmath number; mpmath has no annotations

TARGET = Path(__file__).resolve().parent.parent / "jitinterp" / "kernels" / "coefficients.py"
HEADER = '''"""Constants of the elementary functions, keyed by the width of the float in bits.

Written by tools/derive_coefficients.py: change that and run it, rather than editing this file.
Polynomials list the constant term first.
"""
'''

PRECISION = {32: 24, 64: 53}  # significant bits
EXPONENT_BITS = {32: 8, 64: 11}
POINTS = 200
ITERATIONS = 60


class Problem(NamedTuple):
    """Approximate `target` by a polynomial p, minimising the largest |weight * (p - target)|.

    The weight turns the error of p into the relative error of the function that p is a part of.
    """

    name: str
    meaning: str
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    interval: tuple[Real, Real]
    terms: dict[int, int]  # by width: the fewest that keep the function within its bound


def _atanh(name: str, limit: str, s_max: Real, terms: dict[int, int]) -> Problem:
    return Problem(
        name,
        f"2 * atanh(s) = 2 * s + s**3 * P(s**2) for |s| <= {limit}",
        target=lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        weight=lambda z: z * mp.sqrt(z) / (2 * mp.atanh(mp.sqrt(z))),
        interval=(mp.mpf(0), s_max**2),
        terms=terms,
    )


def _odd(name: str, function: str, limit: str, r_max: Real, terms: dict[int, int]) -> Problem:
    def ratio(z: Real) -> Real:
        return getattr(mp, function)(mp.sqrt(z)) / mp.sqrt(z)

    return Problem(
        name,
        f"{function}(r) = r + r**3 * P(r**2) for |r| <= {limit}",
        target=lambda z: (ratio(z) - 1) / z,
        weight=lambda z: z / ratio(z),
        interval=(mp.mpf(0), r_max**2),
        terms=terms,
    )


def _sine(width: int, r_max: Real, terms: int) -> Problem:
    """It aims a little high at pi / 2, so that a result limited to 1 is exactly 1 there."""
    exact = _odd("SIN", "sin", "pi / 2", r_max, {width: terms})
    lift = mp.ldexp(mp.mpf("0.8"), -PRECISION[width]) / (mp.pi / 2) ** (2 * terms + 1)
    return exact._replace(target=lambda z: exact.target(z) + lift * z ** (terms - 1))


def _exp2(name: str, terms: dict[int, int]) -> Problem:
    return Problem(
        name,
        "2**r = 1 + r * P(r) for |r| <= 1/2",
        target=lambda r: (2**r - 1) / r,
        weight=lambda r: abs(r) / 2**r,
        interval=(mp.mpf(-0.5), mp.mpf(0.5)),
        terms=terms,
    )


def _erf(width: int, limit: float, terms: int) -> Problem:
    # Where erfc is too small to matter, the floor still keeps the polynomial near its target.
    floor = mp.ldexp(1, 3 - PRECISION[width])
    return Problem(
        "ERF",
        "erf(x) = -expm1(-x - x * P(x)) from 0 to where it rounds to 1",
        target=lambda x: -mp.log(mp.erfc(x)) / x - 1,
        weight=lambda x: x * max(mp.erfc(x), floor) / mp.erf(x),
        interval=(mp.mpf(0), mp.mpf(limit)),
        terms={width: terms},
    )


def _scaled_erfcx(t: Real) -> Real:
    a = 4 * (1 + t) / (1 - t)
    return (1 + 2 * a) * mp.exp(a * a) * mp.erfc(a)


def _stirling_rest(x: Real) -> Real:
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


def problems() -> list[Problem]:
    # The margins cover a range reduction that rounds to the farther of two integers.
    margin, turn_margin = mp.mpf("1.001"), mp.mpf("1.01")
    r_max = mp.log(2) / 2 * margin
    s_max = (mp.sqrt(2) - 1) / (mp.sqrt(2) + 1) * margin
    s_limit = "(sqrt(2) - 1) / (sqrt(2) + 1)"
    return [
        Problem(
            "EXP",
            "exp(r) = 1 + r * P(r) for |r| <= log(2) / 2",
            target=lambda r: mp.expm1(r) / r,
            weight=lambda r: abs(r) / mp.exp(r),
            interval=(-r_max, r_max),
            terms={32: 5, 64: 11},
        ),
        Problem(
            "EXPM1",
            "exp(r) - 1 = r + r**2 * P(r) for |r| <= log(2) / 2",
            target=lambda r: (mp.expm1(r) - r) / r**2,
            weight=lambda r: abs(r**2 / mp.expm1(r)),
            interval=(-r_max, r_max),
            terms={32: 5, 64: 10},
        ),
        _exp2("EXP2", {32: 5, 64: 11}),
        Problem(
            "LOG1P",
            "log(1 + r) = r + r**2 * P(r) for |r| <= 1/30",
            target=lambda r: (mp.log1p(r) - r) / r**2,
            weight=lambda r: abs(r**2 / mp.log1p(r)),
            interval=(-margin / 30, margin / 30),
            terms={32: 3, 64: 8},
        ),
        _atanh("ATANH", s_limit, s_max, {32: 3, 64: 7}),
        _atanh("ATANH_TO_A_THIRD", "1/3", margin / 3, {32: 4, 64: 10}),
        _odd("TANH", "tanh", "log(2) / 4", r_max / 2, {32: 2, 64: 6}),
        _sine(32, mp.pi / 2 * turn_margin, 4),
        _sine(64, mp.pi / 2 * turn_margin, 8),
        _odd("ARCSIN", "asin", "1/2", margin / 2, {32: 5, 64: 12}),
        _odd("ARCTAN", "atan", "1", mp.mpf(1), {32: 8, 64: 19}),
        Problem(
            "COT",
            "r / tan(r) = 1 + r**2 * P(r**2) for |r| <= pi / 4",
            target=lambda z: (mp.sqrt(z) * mp.cot(mp.sqrt(z)) - 1) / z,
            weight=lambda z: mp.sqrt(z) * mp.tan(mp.sqrt(z)),
            interval=(mp.mpf(0), (mp.pi / 4 * turn_margin) ** 2),
            terms={32: 4, 64: 9},
        ),
        Problem(
            "CBRT",
            "cbrt(1 + f) = P(f), to half of the digits, for sqrt(1/2) <= 1 + f <= sqrt(2)",
            target=lambda f: mp.cbrt(1 + f),
            weight=lambda f: 1 / mp.cbrt(1 + f),
            interval=(mp.sqrt(0.5) - 1, mp.sqrt(2) - 1),
            terms={32: 4, 64: 9},
        ),
        _erf(32, 4, 8),
        _erf(64, 6, 23),
        Problem(
            "ERFCX",
            "(1 + 2 * a) * erfcx(a) = P((a - 4) / (a + 4)) for a >= 0",
            target=_scaled_erfcx,
            weight=lambda t: 1 / _scaled_erfcx(t),
            interval=(mp.mpf(-1), mp.mpf(1)),
            terms={64: 24},
        ),
        Problem(
            "GAMMALN",
            "gammaln(2 + r) = r * P(r) for |r| <= 1/2",
            target=lambda r: mp.loggamma(2 + r) / r,
            weight=lambda r: r / mp.loggamma(2 + r),
            interval=(mp.mpf(-0.5), mp.mpf(0.5)),
            terms={64: 18},
        ),
        Problem(
            "STIRLING",
            "gammaln(x) = (x - 1/2) * log(x) - x + log(2 * pi) / 2 + P(1 / x**2) / x for x >= 8.5",
            target=lambda z: _stirling_rest(1 / mp.sqrt(z)) / mp.sqrt(z),
            weight=lambda z: mp.sqrt(z) / 9,
            interval=(mp.mpf(0), 1 / mp.mpf(8.5) ** 2),
            terms={64: 6},
        ),
        # A float32 power is computed in float64, to the few more bits that it needs.
        _atanh("POWER_ATANH_SHORT", s_limit, s_max, {64: 4}),
        _exp2("POWER_EXP2_SHORT", {64: 6}),
        Problem(
            "POWER_ATANH",
            f"2 * atanh(s) = 2 * s + 2/3 * s**3 + s**5 * P(s**2) for |s| <= {s_limit}",
            target=lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
            weight=lambda z: z**2 / 2,
            interval=(mp.mpf(0), s_max**2),
            terms={64: 7},
        ),
    ]


def rounded(value: Real, bits: int) -> float:
    with mp.workprec(bits):
        return float(+value)


def minimax(columns: list[list[Real]], wanted: list[Real]) -> Any:
    """The mix of orthonormal `columns` whose largest distance from `wanted` is least.

    This is Lawson's method: least squares, repeated with more emphasis where the error was large.
    Only the first round needs mpmath, because the others fit what it leaves.
    """
    first = [mp.fdot(column, wanted) for column in columns]
    left = [float(w - mp.fdot(first, row)) for w, *row in zip(wanted, *columns, strict=True)]
    matrix, emphasis = np.array(columns, float).T, np.ones(len(wanted))
    for _ in range(ITERATIONS):
        root = np.sqrt(emphasis)
        mix = np.linalg.lstsq(matrix * root[:, None], root * left)[0]
        emphasis *= abs(matrix @ mix - left)
        emphasis /= emphasis.sum()
    return [a + b for a, b in zip(first, mix.tolist(), strict=True)]


def orthonormal(columns: list[list[Real]]) -> list[list[Real]]:
    """Gram-Schmidt from the last column back, so that each tail spans what it did."""
    basis: list[list[Real]] = []
    for column in reversed(columns):
        rest = column
        for unit in basis:
            along = mp.fdot(rest, unit)
            rest = [r - along * u for r, u in zip(rest, unit, strict=True)]
        length = mp.norm(rest)
        basis.insert(0, [r / length for r in rest])
    return basis


def fit(problem: Problem, width: int) -> tuple[list[float], float]:
    """The coefficients as floats of this width, and the relative error that they leave."""
    low, high = problem.interval
    # Chebyshev points crowd the ends, as the error's peaks do. None is 0, where targets are 0 / 0.
    cosines = [mp.cospi(mp.mpf(2 * i + 1) / (2 * POINTS)) for i in range(POINTS)]
    points = [(low + high + (high - low) * c) / 2 for c in cosines]
    weights = {x: problem.weight(x) for x in points}
    columns = [[weights[x] * x**k for x in points] for k in range(problem.terms[width])]
    basis = orthonormal(columns)
    left = [weights[x] * problem.target(x) for x in points]
    coefficients = []
    # Round one coefficient at a time and fit again, so that the later ones make up for it.
    for k, column in enumerate(columns):
        best = minimax(basis[k:], left)[0] / mp.fdot(basis[k], column)
        coefficient = rounded(best, PRECISION[width])
        left = [w - coefficient * c for w, c in zip(left, column, strict=True)]
        coefficients.append(coefficient)
    return coefficients, float(max(abs(w) for w in left))


def split(value: Real, lengths: list[int]) -> list[float]:
    """Positive pieces with these numbers of bits, whose sum is close to `value`."""
    pieces = []
    for bits in lengths:
        pieces.append(float(mp.fadd(value, 0, prec=bits, rounding="d")))
        value -= pieces[-1]
    return pieces


def constants() -> str:
    short = "= high + low, where high is short enough that any exponent times it is exact"
    two = {width: [bits - EXPONENT_BITS[width], bits] for width, bits in PRECISION.items()}
    three = {width: [bits] * 3 for width, bits in PRECISION.items()}
    five = {width: [bits // 2] * 4 + [bits] for width, bits in PRECISION.items()}
    sums = [
        ("LN2", f"log(2) {short}", mp.log(2), two),
        ("LOG10_2", f"log10(2) {short}", mp.log10(2), two),
        ("PI", "pi as a sum", mp.pi, three),
        ("PI_IN_HALF_WORDS", "pi as a sum of pieces half as long as a float", mp.pi, five),
        ("TWO_THIRDS", "2/3 = high + low", mp.mpf(2) / 3, {64: [53, 53]}),
    ]
    return "".join(
        table(name, meaning, {width: split(value, bits) for width, bits in lengths.items()})
        for name, meaning, value, lengths in sums
    )


def _inverse(centre: Real, bits: int) -> float:
    """A float near 1 / centre whose logarithm is very nearly a float too."""

    def error(x: float) -> Real:
        return abs(mp.log(x) - rounded(mp.log(x), bits))

    return min((rounded((1 + mp.ldexp(k, -bits)) / centre, bits) for k in range(256)), key=error)


def logarithms() -> str:
    centres = [mp.mpf(15 + k) / 20 for k in range(16)]
    inverses = {width: [_inverse(c, bits) for c in centres] for width, bits in PRECISION.items()}
    logs = {w: [rounded(-mp.log(x), PRECISION[w]) for x in row] for w, row in inverses.items()}
    first = table("LOG_INVERSES", "1 / c, for c near each twentieth from 3/4 to 3/2", inverses)
    return first + table("LOG_CENTRES", "log(c), for the same c", logs)


def table(name: str, meaning: str, rows: dict[int, list[float]]) -> str:
    lines = ["", f"# {meaning}", f"{name}: dict[int, tuple[float, ...]] = {{"]
    for width, values in rows.items():
        lines += [f"    {width}: (", *(f"        {value!r}," for value in values), "    ),"]
    return "\n".join([*lines, "}", ""])


def main() -> None:
    mp.mp.dps = 80
    tables: dict[tuple[str, str], dict[int, list[float]]] = {}
    for problem in problems():
        rows = tables.setdefault((problem.name, problem.meaning), {})
        for width in problem.terms:
            rows[width], error = fit(problem, width)
            print(f"{problem.name} float{width}: at most {error * 2 ** PRECISION[width]:.3g} ULP")
    polynomials = "".join(table(*title, rows) for title, rows in tables.items())
    TARGET.write_text(HEADER + constants() + logarithms() + polynomials)


if __name__ == "__main__":
    main()
