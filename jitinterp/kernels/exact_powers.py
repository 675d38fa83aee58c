"""Small whole powers of a float64 scalar, with the bits of C's `pow` but mostly without a call.

glibc's `pow` is within 0.5143 ULP for results of moderate size. So it returns the nearest float
whenever the true power is not close to halfway between two. The power is computed here to twice the
precision, and `pow` is called only for the few that are close.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from ..machine.target import has_fma
from .ir import Builder, Expr, apply

MAX_EXPONENT = 8
MARGIN = 1.03  # a rounding error of over 0.4854 ULP counts as close
MODERATE = 2.0**100


@cache
def _has_accurate_pow() -> bool:
    with suppress(AttributeError, OSError, ValueError):
        name, version = (os.confstr("CS_GNU_LIBC_VERSION") or "").split()
        return name == "glibc" and tuple(map(int, version.split(".")[:2])) >= (2, 28) and has_fma()
    return False


def _times(out: Builder, a: Expr, b: Expr, small: Expr | None) -> tuple[Expr, Expr]:
    """`a * b + small`, as a rounded product and the rest."""
    product = out.let("high", a * b)
    error = apply("multiply_add", a, b, -product)
    return product, out.let("low", error if small is None else error + small)


def small_power(out: Builder, exponent: float) -> Callable[[Expr], Expr] | None:
    if exponent not in range(2, MAX_EXPONENT + 1) or not _has_accurate_pow():
        return None

    def power(x: Expr) -> Expr:
        high, low = x, None
        for bit in f"{int(exponent):b}"[1:]:
            high, low = _times(out, high, high, None if low is None else low * (high + high))
            if bit == "1":
                high, low = _times(out, high, x, low * x)
        assert low is not None
        result = out.let("power", high + low)
        rest = low - (result - high)
        is_moderate = (abs(result) > 1 / MODERATE) & (abs(result) < MODERATE)
        with out.when(~(is_moderate & (result + rest * MARGIN).equals(result)), is_rare=True):
            out.assign(result, apply("libm_pow", x, float(exponent)))
        return result

    return power
