"""Ufuncs. Each row gives the partial derivatives, from the result and the operands.

A partial is differentiated in its turn. So a `where` in one may only pick between formulas that
agree near the points where it switches, or handle a point that has no derivative.
"""

import math
from collections.abc import Callable, Sequence

from ..table import Contribution, derivative
from ..terms import Term, Zeros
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


def of_length(g: Term, length: Term, x: Term) -> Term:
    """The contribution to a coordinate. At the origin it is 0, and its own derivative is NaN."""
    is_zero = length.equals(0)
    slope = x / is_zero.where(1, length)
    if not x.emitter.is_nested:
        return g.times(slope)
    mark = is_zero.where(math.nan, x.emitter.constant(1, x.dtype))
    return g.times(mark).op("chain", slope)


def _arctan2(y: Term, a: Term, b: Term) -> list[Term]:
    radius = a.op("hypot", b)
    radius = radius.equals(0).where(math.inf, radius)  # for a gradient of 0 at the origin
    return [b / radius / radius, -(a / radius / radius)]


def _remainder(y: Term, a: Term, b: Term) -> list[Term | float]:
    """The quotient comes from the result, as `a / b` may round to the other side of a jump."""
    return [1, ((y - a) / b).op("rint")]


def _one_less_square(x: Term) -> Term:
    return (1 - x) * (1 + x)


PARTIALS: dict[str, Partials] = {
    # Arithmetic.
    "positive": lambda y, x: [1],
    "negative": lambda y, x: [-1],
    "add": lambda y, a, b: [1, 1],
    "subtract": lambda y, a, b: [1, -1],
    "reciprocal": lambda y, x: [-(y * y)],
    **dict.fromkeys(["remainder", "fmod"], _remainder),
    **dict.fromkeys(["deg2rad", "radians"], lambda y, x: [math.pi / 180]),
    **dict.fromkeys(["rad2deg", "degrees"], lambda y, x: [180 / math.pi]),
    # Powers and logarithms.
    "square": lambda y, x: [2 * x],
    "sqrt": lambda y, x: [0.5 / y],
    "cbrt": lambda y, x: [(1 / 3) / (y * y)],
    **dict.fromkeys(["power", "float_power"], _power),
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
    "arcsinh": lambda y, x: [1 / ((1 + x * x).op("sqrt") if x.is_complex else x.op("hypot", 1))],
    "arccosh": lambda y, x: [1 / ((x - 1).op("sqrt") * (x + 1).op("sqrt"))],
    "arctanh": lambda y, x: [1 / _one_less_square(x)],
    # Kinks and steps.
    "fabs": lambda y, x: [x.op("sign")],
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


_SHARING = ("maximum", "minimum", "fmax", "fmin", "clip", "heaviside")
_UNBOUNDED = ("log", "log2", "log10", "log1p", "sqrt", "cbrt", "power", "arcsinh", "arccosh")


def chained(g: Term, slope: Term | float, x: Term) -> Term:
    """The contribution to `x`. A slope of zero must not hide an infinite one just before it."""
    if x.is_singular and isinstance(slope, Term) and slope.number is None:
        slope += (x.is_singular & slope.equals(0)).where(math.nan, g.emitter.constant(0, g.dtype))
    return g.times(slope)


def _define(name: str, partials: Partials) -> None:
    @derivative(name)
    def rule(g: Term, y: Term, *operands: Term, **_: object) -> list[Contribution]:
        """The attributes settle the last bits of the value, and mean nothing to the derivative."""
        slopes, x = list(partials(y, *operands)), operands[0]
        if name in _SHARING:
            return [g.shared(share) if isinstance(share, Term) else None for share in slopes]
        if isinstance(slopes[0], Term):
            if y.is_norm:
                slopes[0] = slopes[0].op("isinf").where(math.nan, slopes[0])
            if name in _UNBOUNDED and g.zeros is Zeros.OWN_WIN:  # the zero slope at an overflow
                slopes[0] = x.op("isinf").where(math.nan, slopes[0])
        pairs = zip(slopes, operands, strict=True)
        return [None if slope is None else chained(g, slope, x) for slope, x in pairs]


for _name, _partials in PARTIALS.items():
    _define(_name, _partials)


@derivative("conjugate")
def _conjugate(g: Term, y: Term, x: Term, **_: object) -> list[Term]:
    return [g.conjugate()]


@derivative("absolute")
def _absolute(g: Term, y: Term, x: Term, **_: object) -> list[Term]:
    if not x.is_complex:
        return [chained(g, x.op("sign"), x)]
    return [of_length(g, y, x.real).op("complex", of_length(g, y, -x.imag))]


@derivative("multiply")
def _multiply(g: Term, y: Term, a: Term, b: Term) -> list[Term]:
    def by(x: Term, other: Term) -> Term:
        if other.is_active or other.number or g.zeros is not Zeros.OWN_WIN:
            return chained(g, other, x)
        # A weight of zero must not hide a NaN in the data.
        return g.times((other.equals(0) & y.op("isnan")).where(math.nan, other))

    return [by(a, b), by(b, a)]


@derivative("chain")
def _chain(g: Term, y: Term, a: Term, b: Term, keeps: str | None = None) -> list[Term]:
    """What a zero hides at one order stays hidden at the next.

    A mask would itself clear an infinite slope, but a matrix product may come before it.
    """
    is_masked = may_hold_a_mask(a)
    by_a = (nonzero(a) | b.op("isfinite")).where(b, 0) if is_masked and a.is_active else b
    by_a = by_a.masked(may_hold_a_mask(b))
    return [
        g.times(by_a) if keeps == "all" else g.op("chain", by_a),
        g.op("chain", a.masked(is_masked)),
    ]


@derivative("hypot")
def _hypot(g: Term, y: Term, a: Term, b: Term, library: object = None) -> list[Term]:
    return [of_length(g, y, a), of_length(g, y, b)]


@derivative("divide")
def _divide(g: Term, y: Term, a: Term, b: Term) -> list[Term]:
    scaled = g.times(1 / b)
    scaled.zeros = g.zeros
    return [scaled, -chained(scaled, y, b)]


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
