"""Ufuncs. Each row gives the partial derivatives, from the result and the operands.

A partial is differentiated in its turn. So a `where` in one may only pick between formulas that
agree near the points where it switches, or handle a point that has no derivative.
"""

import math
from collections.abc import Callable, Sequence

from ..table import Contribution, derivative
from ..terms import Term
from .masks import may_hold_a_mask, nonzero

Partials = Callable[..., Sequence[Term | float | None]]  # None is zero

LOG2, LOG10 = math.log(2), math.log(10)


def _share(a: Term, b: Term, wins: Term) -> Term:
    return a.equals(b).where(0.5, wins.cast(a.dtype))


def _extreme(beats: str, *, skips_nans: bool = False) -> Callable[[Term, Term, Term], list[Term]]:
    """The gradient goes to the operand that is the result, even a NaN. A tie splits it equally."""

    def partials(y: Term, a: Term, b: Term) -> list[Term]:
        share = _share(a, b, a.op(beats, b) | (b if skips_nans else a).op("isnan"))
        return [share.masked(skips_nans), (1 - share).masked(skips_nans)]

    return partials


def _clip(y: Term, x: Term, low: Term, high: Term) -> list[Term]:
    raised = x.op("maximum", low)
    by_x, by_low = _extreme("greater")(raised, x, low)
    by_raised, by_high = _extreme("less")(y, raised, high)
    return [by_x * by_raised, by_low * by_raised, by_high]


def _power(y: Term, base: Term, exponent: Term) -> list[Term | float | None]:
    """`x**0` is constant in x, and `0**y` in y, although the usual formulas are not finite."""
    by_exponent = y.times(base.equals(0).where(1, base).op("log"))
    match exponent.number:
        case None:
            return [exponent.times(base.op("power", exponent - 1)), by_exponent]
        case 0:
            return [None, by_exponent]
        case 1:
            return [1, by_exponent]
        case 2:
            lowered = base
        case 3:
            lowered = base.op("square")
        case 0.5:
            lowered = 1 / y
        case number:
            lowered = base.op("power", number - 1)
    return [exponent * lowered, by_exponent]


def _log_of_sum(exp: str) -> Partials:
    """`exp(a - y)` would lose the digits that `y` has rounded away. Equal infinities tie."""

    def partials(y: Term, a: Term, b: Term) -> list[Term]:
        gap = (a.equals(b) & a.op("isinf")).where(0, a - b)
        return [1 / (1 + (-gap).op(exp)), 1 / (1 + gap.op(exp))]

    return partials


def _nonzero(radius: Term) -> Term:
    """A divisor that makes the gradient zero at the origin."""
    return radius.equals(0).where(math.inf, radius)


def _arctan2(y: Term, a: Term, b: Term) -> list[Term]:
    radius = _nonzero(a.op("hypot", b))
    return [b / radius / radius, -(a / radius / radius)]


def _remainder(y: Term, a: Term, b: Term) -> list[Term | float]:
    """The quotient comes from the result, as `a / b` may round to the other side of a jump."""
    return [1, ((y - a) / b).op("rint")]


def _chain(y: Term, a: Term, b: Term) -> list[Term]:
    """What a mask hides at one order stays hidden at the next.

    The mask itself would clear an infinite slope, but a matrix product may come before it.
    """
    is_masked = may_hold_a_mask(a)
    by_a = (nonzero(a) | b.op("isfinite")).where(b, 0) if is_masked and a.is_active else b
    return [by_a.masked(may_hold_a_mask(b)), a.masked(is_masked)]


def _one_less_square(x: Term) -> Term:
    return (1 - x) * (1 + x)


PARTIALS: dict[str, Partials] = {
    # Arithmetic.
    **dict.fromkeys(["positive", "conjugate"], lambda y, x: [1]),
    "negative": lambda y, x: [-1],
    "add": lambda y, a, b: [1, 1],
    "subtract": lambda y, a, b: [1, -1],
    "multiply": lambda y, a, b: [b, a],
    "chain": _chain,
    "reciprocal": lambda y, x: [-(y * y)],
    **dict.fromkeys(["remainder", "fmod"], _remainder),
    **dict.fromkeys(["deg2rad", "radians"], lambda y, x: [math.pi / 180]),
    **dict.fromkeys(["rad2deg", "degrees"], lambda y, x: [180 / math.pi]),
    # Powers and logarithms.
    "square": lambda y, x: [2 * x],
    "sqrt": lambda y, x: [0.5 / y],
    "cbrt": lambda y, x: [(1 / 3) / (y * y)],
    **dict.fromkeys(["power", "float_power"], _power),
    "hypot": lambda y, a, b: [a / _nonzero(y), b / _nonzero(y)],
    "exp": lambda y, x: [y],
    "exp2": lambda y, x: [LOG2 * y],
    "expm1": lambda y, x: [x.op("exp")],  # `y + 1` has no digits left below -37
    "log": lambda y, x: [1 / x],
    "log2": lambda y, x: [(1 / LOG2) / x],
    "log10": lambda y, x: [(1 / LOG10) / x],
    "log1p": lambda y, x: [1 / (1 + x)],
    "logaddexp": _log_of_sum("exp"),
    "logaddexp2": _log_of_sum("exp2"),
    # Circular and hyperbolic functions.
    "sin": lambda y, x: [x.op("cos")],
    "cos": lambda y, x: [-x.op("sin")],
    "tan": lambda y, x: [1 + y * y],
    "arcsin": lambda y, x: [1 / _one_less_square(x).op("sqrt")],
    "arccos": lambda y, x: [-1 / _one_less_square(x).op("sqrt")],
    "arctan": lambda y, x: [1 / (1 + x * x)],
    "arctan2": _arctan2,
    "sinh": lambda y, x: [x.op("cosh")],
    "cosh": lambda y, x: [x.op("sinh")],
    "tanh": lambda y, x: [(1 / x.op("cosh")).op("square")],  # `1 - y * y` is 0 beyond 19
    "arcsinh": lambda y, x: [1 / x.op("hypot", 1)],
    "arccosh": lambda y, x: [1 / ((x - 1).op("sqrt") * (x + 1).op("sqrt"))],
    "arctanh": lambda y, x: [1 / _one_less_square(x)],
    # Kinks and steps.
    **dict.fromkeys(["absolute", "fabs"], lambda y, x: [x.op("sign")]),
    "copysign": lambda y, a, b: [a.op("sign") * y.op("sign"), None],
    "maximum": _extreme("greater"),
    "minimum": _extreme("less"),
    "fmax": _extreme("greater", skips_nans=True),
    "fmin": _extreme("less", skips_nans=True),
    "clip": _clip,
    **dict.fromkeys(["sign", "floor", "ceil", "rint", "trunc", "spacing"], lambda y, x: [None]),
    "floor_divide": lambda y, a, b: [None, None],
    "heaviside": lambda y, x, at_zero: [None, x.equals(0).cast(y.dtype)],
    "nextafter": lambda y, x, towards: [1, None],
}


def _define(name: str, partials: Partials) -> None:
    @derivative(name)
    def rule(g: Term, y: Term, *operands: Term, library: object = None) -> list[Contribution]:
        """`library` says whose code computes the value, which the derivative does not depend on."""
        return [None if part is None else g.times(part) for part in partials(y, *operands)]


for _name, _partials in PARTIALS.items():
    _define(_name, _partials)


@derivative("divide")
def _divide(g: Term, y: Term, a: Term, b: Term) -> list[Term]:
    scaled = g.times(1 / b)
    return [scaled, -scaled.times(y)]


@derivative("ldexp")
def _ldexp(g: Term, y: Term, x: Term, exponent: Term) -> list[Term]:
    return [g.op("ldexp", exponent)]


@derivative("frexp")
def _frexp(gs: list[Term], ys: list[Term], x: Term) -> list[Term]:
    return [gs[0].op("ldexp", -ys[1])]


@derivative("modf")
def _modf(gs: list[Term | None], ys: list[Term], x: Term) -> list[Contribution]:
    return [gs[0]]


@derivative("divmod")
def _divmod(gs: list[Term | None], ys: list[Term], a: Term, b: Term) -> list[Contribution]:
    return [gs[1], gs[1] and -gs[1].times(ys[0])]
