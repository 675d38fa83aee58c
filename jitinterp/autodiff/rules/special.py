"""The ufuncs of scipy.special. They are known by identity: whoever has one has imported SciPy."""

import math
import sys
from collections.abc import Callable
from typing import Any

from jitinterp_ir import Opaque

from ...ops.named import ufunc_attribute
from ..table import NO_RULE, Contribution, MissingDerivative, derivative
from ..terms import Term
from .pointwise import LOG10, PARTIALS, chained

Partials = Callable[..., Any]  # as for NumPy's ufuncs, but a partial may be NO_RULE

ROOT_PI, ROOT_2 = math.sqrt(math.pi), math.sqrt(2)


def find(name: str) -> Any:
    """`zeta` and `polygamma` are Python functions around the ufunc `_zeta`."""
    module = sys.modules.get("scipy.special._ufuncs" if name == "_zeta" else "scipy.special")
    return getattr(module, name, None)


def _call(name: str, *operands: Term | float) -> Term:
    x = next(x for x in operands if isinstance(x, Term))
    terms = [t if isinstance(t, Term) else x.emitter.constant(t, x.dtype) for t in operands]
    return x.emitter.node("ufunc", *terms, function=ufunc_attribute(find(name)))[0]


def _psi(x: Term) -> Term:
    return _call("psi", x)


def _gaussian(x: Term) -> Term:
    return (-(x * x)).op("exp")


def _erfcx(y: Term, x: Term) -> list[Term]:
    """The exact formula cancels for large x, where the asymptotic series takes over."""
    t = 0.5 / (x * x)
    series = (-2 / ROOT_PI) * t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t * (1 - 9 * t))))
    return [(x > (30 if x.dtype.itemsize > 4 else 8)).where(series, 2 * x * y - 2 / ROOT_PI)]


def _rgamma(y: Term, x: Term) -> list[Term]:
    """The reflection formula avoids `0 * inf` at the poles of gamma."""
    angle = math.pi * x
    slope = angle.op("cos") - _psi(1 - x) * angle.op("sin") / math.pi
    return [(x < 0.5).where(_call("gamma", 1 - x) * slope, -(y * _psi(x)))]


def _betaln(y: Term, a: Term, b: Term) -> list[Term]:
    both = _psi(a + b)
    return [_psi(a) - both, _psi(b) - both]


def _gamma_density(a: Term, x: Term) -> Term:
    return (_call("xlogy", a - 1, x) - x - _call("gammaln", a)).op("exp")


def _beta_density(a: Term, b: Term, x: Term) -> Term:
    powers = _call("xlogy", a - 1, x) + _call("xlog1py", b - 1, -x)
    return (powers - _call("betaln", a, b)).op("exp")


def _student_density(df: Term, t: Term) -> Term:
    is_normal = df.op("isinf")
    df = is_normal.where(1, df)
    powers = (-0.5 * (df + 1) * (t * t / df).op("log1p")).op("exp")
    density = _call("poch", 0.5 * df, 0.5) / (math.pi * df).op("sqrt") * powers
    return is_normal.where((-0.5 * t * t).op("exp") * (1 / (ROOT_2 * ROOT_PI)), density)


def _bessel(name: str, below: float, above: float) -> Partials:
    """The derivative is a sum of the two neighbouring orders, with these weights."""
    return lambda y, v, x: [NO_RULE, below * _call(name, v - 1, x) + above * _call(name, v + 1, x)]


SPECIAL: dict[str, Partials] = {
    **{name: PARTIALS[name] for name in ("log1p", "expm1", "exp2", "cbrt")},
    "exp10": lambda y, x: [LOG10 * y],
    # The error function and the normal distribution.
    "erf": lambda y, x: [(2 / ROOT_PI) * _gaussian(x)],
    "erfc": lambda y, x: [(-2 / ROOT_PI) * _gaussian(x)],
    "erfcx": _erfcx,
    "erfinv": lambda y, x: [(ROOT_PI / 2) * (y * y).op("exp")],
    "erfcinv": lambda y, x: [(-ROOT_PI / 2) * (y * y).op("exp")],
    "ndtr": lambda y, x: [(-0.5 * x * x).op("exp") * (1 / (ROOT_2 * ROOT_PI))],
    "log_ndtr": lambda y, x: [(ROOT_2 / ROOT_PI) / _call("erfcx", x * (-1 / ROOT_2))],
    "ndtri": lambda y, x: [(ROOT_2 * ROOT_PI) * (0.5 * y * y).op("exp")],
    # Logistic functions and entropies.
    "expit": lambda y, x: [y * _call("expit", -x)],
    "logit": lambda y, x: [1 / (x * (1 - x))],
    "log_expit": lambda y, x: [_call("expit", -x)],
    "xlogy": lambda y, a, b: [b.op("log"), a.times(1 / b)],
    "xlog1py": lambda y, a, b: [b.op("log1p"), a.times(1 / (1 + b))],
    "entr": lambda y, x: [-1 - x.op("log")],
    "rel_entr": lambda y, a, b: [(a / b).op("log") + 1, -a.times(1 / b)],
    "kl_div": lambda y, a, b: [(a / b).op("log"), 1 - a.times(1 / b)],
    # Gamma and its relatives.
    "gamma": lambda y, x: [y * _psi(x)],
    **dict.fromkeys(["gammaln", "loggamma"], lambda y, x: [_psi(x)]),
    "gammasgn": lambda y, x: [None],
    "rgamma": _rgamma,
    "psi": lambda y, x: [_call("_zeta", 2, x)],
    "_zeta": lambda y, s, q: [NO_RULE, -s * _call("_zeta", s + 1, q)],
    "beta": lambda y, a, b: [y * part for part in _betaln(y, a, b)],
    "betaln": _betaln,
    "gammainc": lambda y, a, x: [NO_RULE, _gamma_density(a, x)],
    "gammaincc": lambda y, a, x: [NO_RULE, -_gamma_density(a, x)],
    "betainc": lambda y, a, b, x: [NO_RULE, NO_RULE, _beta_density(a, b, x)],
    "betaincc": lambda y, a, b, x: [NO_RULE, NO_RULE, -_beta_density(a, b, x)],
    "poch": lambda y, z, m: [y * (_psi(z + m) - _psi(z)), y * _psi(z + m)],
    "stdtr": lambda y, df, t: [NO_RULE, _student_density(df, t)],
    "exp1": lambda y, x: [-(-x).op("exp") / x],
    "expi": lambda y, x: [x.op("exp") / x],
    # Bessel functions. Those that are finite at zero do not divide by x.
    "j0": lambda y, x: [-_call("j1", x)],
    "j1": lambda y, x: [0.5 * (_call("j0", x) - _call("jv", 2, x))],
    "y0": lambda y, x: [-_call("y1", x)],
    "y1": lambda y, x: [_call("y0", x) - y / x],
    "i0": lambda y, x: [_call("i1", x)],
    "i1": lambda y, x: [0.5 * (_call("i0", x) + _call("iv", 2, x))],
    "i0e": lambda y, x: [_call("i1e", x) - x.op("sign") * y],
    "i1e": lambda y, x: [0.5 * (_call("i0e", x) + _call("ive", 2, x)) - x.op("sign") * y],
    "k0": lambda y, x: [-_call("k1", x)],
    "k1": lambda y, x: [-_call("k0", x) - y / x],
    "jv": _bessel("jv", 0.5, -0.5),
    "yv": _bessel("yv", 0.5, -0.5),
    "iv": _bessel("iv", 0.5, 0.5),
    "kv": _bessel("kv", -0.5, -0.5),
    "ive": lambda y, v, x: [NO_RULE, _bessel("ive", 0.5, 0.5)(y, v, x)[1] - x.op("sign") * y],
}


@derivative("ufunc")
def _ufunc(
    gs: list[Term], ys: list[Term], *xs: Term, function: Opaque, library: object = None
) -> list[Contribution]:
    g, y = gs[0], ys[0]
    name = next((name for name in SPECIAL if find(name) is function.object), None)
    if name is None or any(x.dtype != y.dtype for x in xs):
        raise MissingDerivative(y.emitter.makers[y.value])
    pairs = zip(SPECIAL[name](y, *xs), xs, strict=True)
    return [s if s is None or s is NO_RULE else chained(g, s, x) for s, x in pairs]
