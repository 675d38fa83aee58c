"""Derive the constants of the kernels' elementary functions.

`python tools/derive_coefficients.py` rewrites jitinterp/kernels/coefficients.py and prints the
error of each polynomial. It needs mpmath.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp  # type: ignore[import-untyped]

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
    terms: dict[int, int]  # by width: the fewest that keep the error well under the rounding's


def problems() -> list[Problem]:
    # The margin covers a range reduction that rounds to the farther of two integers.
    r_max = mp.log(2) / 2 * mp.mpf("1.001")
    s_max = (mp.sqrt(2) - 1) / (mp.sqrt(2) + 1) * mp.mpf("1.001")
    return [
        Problem(
            "EXPM1",
            "exp(r) - 1 = r + r**2 * P(r) for |r| <= log(2) / 2",
            target=lambda r: (mp.expm1(r) - r) / r**2,
            weight=lambda r: abs(r**2 / mp.expm1(r)),
            interval=(-r_max, r_max),
            terms={32: 5, 64: 10},
        ),
        Problem(
            "ATANH",
            "2 * atanh(s) = 2 * s + s**3 * P(s**2) for |s| <= (sqrt(2) - 1) / (sqrt(2) + 1)",
            target=lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
            weight=lambda z: z * mp.sqrt(z) / (2 * mp.atanh(mp.sqrt(z))),
            interval=(mp.mpf(0), s_max**2),
            terms={32: 3, 64: 7},
        ),
    ]


def rounded(value: Real, bits: int) -> float:
    with mp.workprec(bits):
        return float(+value)


def minimax(columns: list[list[Real]], wanted: list[Real]) -> list[Real]:
    """The mix of `columns` whose largest distance from `wanted` is least.

    This is Lawson's method: least squares, repeated with more emphasis where the error was large.
    """
    emphasis = [mp.mpf(1)] * len(wanted)
    for _ in range(ITERATIONS):
        scaled = [[e * c for e, c in zip(emphasis, column, strict=True)] for column in columns]
        normal = [[mp.fdot(a, b) for b in columns] for a in scaled]
        mix = list(mp.lu_solve(normal, [mp.fdot(a, wanted) for a in scaled]))
        emphasis = [
            e * abs(mp.fdot(mix, row) - w)
            for e, w, *row in zip(emphasis, wanted, *columns, strict=True)
        ]
        total = mp.fsum(emphasis)
        emphasis = [e / total for e in emphasis]
    return mix


def fit(problem: Problem, width: int) -> tuple[list[float], float]:
    """The coefficients as floats of this width, and the relative error that they leave."""
    low, high = problem.interval
    # Chebyshev points crowd the ends, as the error's peaks do. None is 0, where targets are 0 / 0.
    cosines = [mp.cospi(mp.mpf(2 * i + 1) / (2 * POINTS)) for i in range(POINTS)]
    points = [(low + high + (high - low) * c) / 2 for c in cosines]
    columns = [[problem.weight(x) * x**k for x in points] for k in range(problem.terms[width])]
    left = [problem.weight(x) * problem.target(x) for x in points]
    coefficients = []
    # Round one coefficient at a time and fit again, so that the later ones make up for it.
    for k, column in enumerate(columns):
        coefficient = rounded(minimax(columns[k:], left)[0], PRECISION[width])
        left = [w - coefficient * c for w, c in zip(left, column, strict=True)]
        coefficients.append(coefficient)
    return coefficients, float(max(abs(w) for w in left))


def split_ln2(width: int) -> list[float]:
    high = rounded(mp.log(2), PRECISION[width] - EXPONENT_BITS[width])
    return [high, rounded(mp.log(2) - high, PRECISION[width])]


def table(name: str, meaning: str, rows: dict[int, list[float]]) -> str:
    lines = ["", f"# {meaning}", f"{name}: dict[int, tuple[float, ...]] = {{"]
    for width, values in rows.items():
        lines += [f"    {width}: (", *(f"        {value!r}," for value in values), "    ),"]
    return "\n".join([*lines, "}", ""])


def main() -> None:
    mp.mp.dps = 80
    text = HEADER + table(
        "LN2",
        "log(2) = high + low, where high is short enough that any exponent times it is exact",
        {width: split_ln2(width) for width in PRECISION},
    )
    for problem in problems():
        rows = {}
        for width in PRECISION:
            rows[width], error = fit(problem, width)
            print(f"{problem.name} float{width}: at most {error * 2 ** PRECISION[width]:.2f} ULP")
        text += table(problem.name, problem.meaning, rows)
    TARGET.write_text(text)


if __name__ == "__main__":
    main()
