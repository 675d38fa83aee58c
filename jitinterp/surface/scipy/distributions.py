"""The standard form of each distribution of scipy.stats that has a rule.

A formula takes the standardised point and the shape parameters, all in float64. It need hold only
inside the support. `stats.py` does the rest, and derives the functions that are left out here.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...tracing.recording.recorder import current
from ..core import ufunc, where
from .core import special, test

Formula = Callable[..., Any]

exp, expm1, log, log1p, floor, power, arctan2 = (
    partial(ufunc, f) for f in (np.exp, np.expm1, np.log, np.log1p, np.floor, np.power, np.arctan2)
)
xlogy, xlog1py, gammaln, ndtr, log_ndtr, gammainc, gammaincc, betainc, betaincc = (
    partial(special, name)
    for name in "xlogy xlog1py gammaln ndtr log_ndtr gammainc gammaincc betainc betaincc".split()  # noqa: SIM905
)
LOG_2, LOG_PI, LOG_ROOT_TAU = math.log(2), math.log(math.pi), math.log(math.tau) / 2


@dataclass(frozen=True)
class Distribution:
    """For a discrete one, `pdf` and `logpdf` are those of the mass. At least one must be given."""

    shapes: str  # the names of the shape parameters
    cdf: Formula
    sf: Formula
    logpdf: Formula | None = None
    pdf: Formula | None = None
    logcdf: Formula | None = None
    logsf: Formula | None = None
    support: tuple[float, float] = (-math.inf, math.inf)
    is_open: bool = False  # the density is zero at the ends of the support
    highest: Formula | None = None  # the upper end, if it depends on the shape parameters
    is_valid: Formula | None = None  # of the shape parameters, which must otherwise be positive


def _norm_logpdf(z: Any) -> Any:
    return -0.5 * (z * z) - LOG_ROOT_TAU


def _t_logpdf(z: Any, df: Any) -> Any:
    is_normal = test("isinf", df)
    df = where(is_normal, 1.0, df)
    constant = log(special("poch", 0.5 * df, 0.5)) - 0.5 * (log(df) + LOG_PI)
    return where(is_normal, _norm_logpdf(z), constant - (df + 1) / 2 * log1p(z * z / df))


def _cauchy_logpdf(z: Any) -> Any:
    """The square of a huge point would overflow."""
    is_huge = test("greater", abs(z), 1e100)
    logarithm = log1p(where(is_huge, abs(z), z * z))
    return -LOG_PI - where(is_huge, 2 * logarithm, logarithm)


def _folded(z: Any) -> Any:
    """`-abs(z)`, for a formula that is even and smooth. It has no kink to hide the curvature."""
    return where(test("less", z, 0), z, -z)


def _logistic_logpdf(z: Any) -> Any:
    y = _folded(z)
    return y - 2 * log1p(exp(y))


def _laplace_cdf(z: Any) -> Any:
    tail = 0.5 * exp(_folded(z))
    return where(test("less", z, 0), tail, 1 - tail)


def _lognorm_logpdf(z: Any, s: Any) -> Any:
    y = log(z)
    return -(y * y) / (2 * (s * s)) - y - (log(s) + LOG_ROOT_TAU)


def _gamma_logpdf(z: Any, a: Any) -> Any:
    return xlogy(a - 1, z) - z - gammaln(a)


POSITIVE = (0.0, math.inf)
CONTINUOUS = {
    "norm": Distribution(
        "",
        logpdf=_norm_logpdf,
        cdf=ndtr,
        sf=lambda z: ndtr(-z),
        logcdf=log_ndtr,
        logsf=lambda z: log_ndtr(-z),
    ),
    "t": Distribution(
        "df",
        logpdf=_t_logpdf,
        cdf=lambda z, df: special("stdtr", df, z),
        sf=lambda z, df: special("stdtr", df, -z),
    ),
    "cauchy": Distribution(
        "",
        logpdf=_cauchy_logpdf,
        pdf=lambda z: (1 / math.pi) / (1 + z * z),
        cdf=lambda z: arctan2(1, -z) / math.pi,
        sf=lambda z: arctan2(1, z) / math.pi,
    ),
    "laplace": Distribution(
        "", pdf=lambda z: 0.5 * exp(-abs(z)), cdf=_laplace_cdf, sf=lambda z: _laplace_cdf(-z)
    ),
    "logistic": Distribution(
        "",
        logpdf=_logistic_logpdf,
        cdf=lambda z: special("expit", z),
        sf=lambda z: special("expit", -z),
        logcdf=lambda z: -ufunc(np.logaddexp, 0, -z),
        logsf=lambda z: -ufunc(np.logaddexp, 0, z),
    ),
    "gumbel_r": Distribution(
        "",
        logpdf=lambda z: -z - exp(-z),
        cdf=lambda z: exp(-exp(-z)),
        sf=lambda z: -expm1(-exp(-z)),
        logcdf=lambda z: -exp(-z),
    ),
    "uniform": Distribution(
        "", logpdf=lambda z: 0 * z, cdf=lambda z: z, sf=lambda z: 1 - z, support=(0.0, 1.0)
    ),
    "beta": Distribution(
        "a b",
        logpdf=lambda z, a, b: xlog1py(b - 1, -z) + xlogy(a - 1, z) - special("betaln", a, b),
        cdf=lambda z, a, b: betainc(a, b, z),
        sf=lambda z, a, b: betaincc(a, b, z),
        support=(0.0, 1.0),
    ),
    "expon": Distribution(
        "",
        logpdf=lambda z: -z,
        cdf=lambda z: -expm1(-z),
        sf=lambda z: exp(-z),
        logsf=lambda z: -z,
        support=POSITIVE,
    ),
    "gamma": Distribution(
        "a",
        logpdf=_gamma_logpdf,
        cdf=lambda z, a: gammainc(a, z),
        sf=lambda z, a: gammaincc(a, z),
        support=POSITIVE,
    ),
    "chi2": Distribution(
        "df",
        logpdf=lambda z, df: xlogy(df / 2 - 1, z) - z / 2 - gammaln(df / 2) - LOG_2 * df / 2,
        cdf=lambda z, df: gammainc(df / 2, z / 2),
        sf=lambda z, df: gammaincc(df / 2, z / 2),
        support=POSITIVE,
    ),
    "invgamma": Distribution(
        "a",
        logpdf=lambda z, a: -(a + 1) * log(z) - gammaln(a) - 1 / z,
        cdf=lambda z, a: gammaincc(a, 1 / z),
        sf=lambda z, a: gammainc(a, 1 / z),
        support=POSITIVE,
        is_open=True,
    ),
    "lognorm": Distribution(
        "s",
        logpdf=_lognorm_logpdf,
        cdf=lambda z, s: ndtr(log(z) / s),
        sf=lambda z, s: ndtr(-log(z) / s),
        logcdf=lambda z, s: log_ndtr(log(z) / s),
        logsf=lambda z, s: log_ndtr(-log(z) / s),
        support=POSITIVE,
        is_open=True,
    ),
    "halfnorm": Distribution(
        "",
        logpdf=lambda z: 0.5 * math.log(2 / math.pi) - 0.5 * (z * z),
        cdf=lambda z: special("erf", z / math.sqrt(2)),
        sf=lambda z: 2 * ndtr(-z),
        support=POSITIVE,
    ),
    "halfcauchy": Distribution(
        "",
        logpdf=lambda z: math.log(2 / math.pi) - log1p(z * z),
        pdf=lambda z: (2 / math.pi) / (1 + z * z),
        cdf=lambda z: (2 / math.pi) * ufunc(np.arctan, z),
        sf=lambda z: (2 / math.pi) * arctan2(1, z),
        support=POSITIVE,
    ),
    "weibull_min": Distribution(
        "c",
        logpdf=lambda z, c: log(c) + xlogy(c - 1, z) - power(z, c),
        pdf=lambda z, c: c * power(z, c - 1) * exp(-power(z, c)),
        cdf=lambda z, c: -expm1(-power(z, c)),
        sf=lambda z, c: exp(-power(z, c)),
        logsf=lambda z, c: -power(z, c),
        support=POSITIVE,
    ),
    "rayleigh": Distribution(
        "",
        logpdf=lambda z: log(z) - 0.5 * z * z,
        cdf=lambda z: -expm1(-0.5 * z * z),
        sf=lambda z: exp(-0.5 * z * z),
        logsf=lambda z: -0.5 * z * z,
        support=POSITIVE,
        is_open=True,
    ),
    "pareto": Distribution(
        "b",
        pdf=lambda z, b: b * power(z, -b - 1),
        cdf=lambda z, b: 1 - power(z, -b),
        sf=lambda z, b: power(z, -b),
        support=(1.0, math.inf),
    ),
}


def _is_probability(p: Any) -> Any:
    return test("greater_equal", p, 0) & test("less_equal", p, 1)


def _is_chance(p: Any) -> Any:
    return test("greater", p, 0) & test("less_equal", p, 1)


def _binom_logpmf(k: Any, n: Any, p: Any) -> Any:
    ways = gammaln(n + 1) - (gammaln(k + 1) + gammaln(n - k + 1))
    return ways + xlogy(k, p) + xlog1py(n - k, -p)


def _nbinom_logpmf(k: Any, n: Any, p: Any) -> Any:
    return gammaln(n + k) - gammaln(k + 1) - gammaln(n) + n * log(p) + xlog1py(k, -p)


def _mass(name: str, logpmf: Formula) -> Formula:
    """SciPy's own ufunc keeps all digits for huge counts, but has no derivative."""
    return lambda *args: exp(logpmf(*args)) if current().tapes else special(name, *args)


def _geom_logsf(k: Any, p: Any) -> Any:
    return floor(k) * log1p(-p)


DISCRETE = {
    "bernoulli": Distribution(
        "p",
        logpdf=lambda k, p: where(k == 0, log1p(-p), log(p)),
        pdf=lambda k, p: where(k == 0, 1 - p, p),
        cdf=lambda k, p: 1 - p,
        sf=lambda k, p: p,
        support=(0, 1),
        is_valid=_is_probability,
    ),
    "binom": Distribution(
        "n p",
        logpdf=_binom_logpmf,
        pdf=_mass("_binom_pmf", _binom_logpmf),
        cdf=lambda k, n, p: betaincc(floor(k) + 1, n - floor(k), p),
        sf=lambda k, n, p: betainc(floor(k) + 1, n - floor(k), p),
        support=(0, math.inf),
        highest=lambda n, p: n,
        is_valid=lambda n, p: (n >= 0) & (floor(n) == n) & _is_probability(p),
    ),
    "poisson": Distribution(
        "mu",
        logpdf=lambda k, mu: xlogy(k, mu) - gammaln(k + 1) - mu,
        cdf=lambda k, mu: gammaincc(floor(k) + 1, mu),
        sf=lambda k, mu: gammainc(floor(k) + 1, mu),
        support=(0, math.inf),
        is_valid=lambda mu: test("greater_equal", mu, 0),
    ),
    "nbinom": Distribution(
        "n p",
        logpdf=_nbinom_logpmf,
        pdf=_mass("_nbinom_pmf", _nbinom_logpmf),
        cdf=lambda k, n, p: betainc(n, floor(k) + 1, p),
        sf=lambda k, n, p: betaincc(n, floor(k) + 1, p),
        support=(0, math.inf),
        is_valid=lambda n, p: test("greater", n, 0) & _is_chance(p),
    ),
    "geom": Distribution(
        "p",
        logpdf=lambda k, p: xlog1py(k - 1, -p) + log(p),
        pdf=lambda k, p: power(1 - p, k - 1) * p,
        cdf=lambda k, p: -expm1(_geom_logsf(k, p)),
        sf=lambda k, p: exp(_geom_logsf(k, p)),
        logsf=_geom_logsf,
        support=(1, math.inf),
        is_valid=_is_chance,
    ),
}
