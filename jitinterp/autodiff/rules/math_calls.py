"""The functions of `math` that have no ufunc. None of these rules needs SciPy."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

from ..terms import Term
from .calls import Pairs, as_array, call_rule
from .pointwise import of_length
from .special import SPECIAL

SHIFT = 10  # from here on, the asymptotic series of digamma is exact in float64
# Its coefficients B(2k) / 2k, from k = 7 down to 1.
_SERIES = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)


def _digamma(x: Term) -> Term:
    """Reflected to a positive number, then shifted to a large one."""
    is_negative = x < 0
    z = is_negative.where(1 - x, x)
    steps = reduce(Term.__add__, (1 / (z + k) for k in range(SHIFT)))
    t = 1 / (z + SHIFT)
    series = reduce(lambda total, c: (total + c) * t * t, _SERIES[1:], _SERIES[0] * t * t)
    reflection = math.pi / (math.pi * (x - x.op("rint"))).op("tan")
    return (z + SHIFT).op("log") - 0.5 * t - series - steps - is_negative.where(reflection, 0)


def _define(name: str, partials: Callable[[Term, Term], list[Term]]) -> None:
    @call_rule(f"math.{name}")
    def rule(gs: list[Term], ys: list[Term], x: Term) -> Pairs:
        return [(x, gs[0].times(*partials(ys[0], x.cast(float))))]


_define("erf", SPECIAL["erf"])
_define("erfc", SPECIAL["erfc"])
_define("gamma", lambda y, x: [y * _digamma(x)])
_define("lgamma", lambda y, x: [_digamma(x)])


@call_rule("math.fsum")
def _fsum(gs: list[Term], ys: list[Term], items: Any) -> Pairs:
    return [(items, gs[0].broadcast(as_array(ys[0].emitter, items, float).shape))]


@call_rule("math.hypot")
def _hypot(gs: list[Term], ys: list[Term], *items: Any) -> Pairs:
    return [(list(items), of_length(gs[0], ys[0], as_array(ys[0].emitter, list(items), float)))]


@call_rule("math.dist")
def _dist(gs: list[Term], ys: list[Term], p: Any, q: Any) -> Pairs:
    start, end = (as_array(ys[0].emitter, x, float) for x in (p, q))
    g = of_length(gs[0], ys[0], start - end.reshape(start.shape))
    return [(p, g), (q, -g.reshape(end.shape))]
