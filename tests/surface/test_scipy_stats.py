"""scipy.stats' distributions, against SciPy and against differences."""

import itertools

import numpy as np
import pytest
import scipy
from scipy import special, stats

from jitinterp import TraceError, grad, hessian, jit
from jitinterp.surface.scipy.distributions import CONTINUOUS, DISCRETE
from jitinterp.vm import entry
from oracle import assert_same, check, normal, python_calls

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
LAWS = CONTINUOUS | DISCRETE
TAILS = ("cdf", "sf", "logcdf", "logsf")
POINTS = [-np.inf, -30, -2, 0, 1e-9, 0.3, 0.5, 1, 2, 2.5, 3, 7, 30, np.inf, np.nan]
PARAMETERS = [-1, 0, 0.4, 1, 3, 7.5, np.nan]


def methods_of(name):
    kind = "pmf" if name in DISCRETE else "pdf"
    return [getattr(getattr(stats, name), method) for method in (kind, f"log{kind}", *TAILS)]


@pytest.fixture
def reference_loop(monkeypatch):
    monkeypatch.setattr(entry, "is_available", lambda: False)


@pytest.mark.parametrize("name", LAWS)
def test_values_inside_and_outside_the_domain(name, reference_loop):
    methods, count = methods_of(name), len(LAWS[name].shapes.split())
    rest = [[0, 1, np.nan]] + [[1, 2, 0, -1]] * (name in CONTINUOUS)
    args = tuple(np.array(list(itertools.product(POINTS, *[PARAMETERS] * count, *rest))).T)
    for given in (args, args[: 1 + count]):
        found = jit(lambda *args: [f(*args) for f in methods], strict=True)(*given)
        for f, values in zip(methods, found, strict=True):
            np.testing.assert_allclose(values, f(*given), 1e-11, 1e-15, err_msg=f.__name__)


@pytest.mark.parametrize("name", LAWS)
def test_derivatives_to_second_order(name, reference_loop):
    methods, names = methods_of(name), LAWS[name].shapes.split()
    point = 0.0 if name == "bernoulli" else 2.0 if name in (*DISCRETE, "pareto") else 0.7
    shapes = [5.0 if shape == "n" else 0.4 if shape == "p" else 1.7 for shape in names]
    start = np.array([point, *shapes] + [0.1, 1.3] * (name in CONTINUOUS))
    for group in (methods[:2], methods[2:]):
        free = np.ones(len(start), bool)
        free[0] = name in CONTINUOUS
        if name == "binom" or (name == "nbinom" and group[0].__name__ == "cdf"):
            free[1] = False
        if name in ("t", "beta", "gamma", "chi2", "invgamma") and group[0].__name__ == "cdf":
            free[1 : 1 + len(names)] = False
        places, numbers = np.flatnonzero(free).tolist(), start.tolist()

        def loss(x, group=group, places=places, numbers=numbers):
            args = [x[places.index(k)] if k in places else v for k, v in enumerate(numbers)]
            return sum((k + 1) * f(*args) for k, f in enumerate(group))

        x, g = start[free], jit(grad(loss), strict=True)
        moves = 1e-6 * np.eye(len(x))
        for f, slope in ((loss, g), (g, jit(hessian(loss), strict=True))):
            differences = [(f(x + move) - f(x - move)) / 2e-6 for move in moves]
            np.testing.assert_allclose(slope(x), differences, 1e-6, 1e-6)


def test_a_derivative_is_nan_for_invalid_parameters_and_zero_outside_the_support():
    g = jit(grad(lambda x, a, s: stats.gamma.logpdf(x, a, scale=s), (0, 1, 2)), strict=True)
    assert np.isfinite(g(1.0, 2.0, 1.0)).all()
    assert np.isnan([g(1.0, -2.0, 1.0), g(1.0, 2.0, -1.0)]).all()
    assert g(-1.0, 2.0, 1.0)[:2] == (0, 0)


def test_the_curvature_of_the_logistic_density_at_its_peak():
    assert hessian(lambda x: stats.logistic.logpdf(x))(0.0) == pytest.approx(-0.5)


def test_a_tail_by_a_shape_parameter_is_refused():
    with pytest.raises(TraceError, match="gammainc has no derivative"):
        grad(lambda a: stats.gamma.cdf(1.0, a))(2.0)


def posterior(theta, x, counts):
    scale = np.exp(theta[1])
    prior = stats.norm.logpdf(theta[0], loc=0, scale=10) + stats.halfcauchy(scale=5).logpdf(scale)
    rates = np.exp(theta[0] + x)
    return prior + stats.t.logpdf(x, 4, 0, scale).sum() + stats.poisson.logpmf(counts, rates).sum()


def test_a_model_and_its_gradient_run_with_no_python():
    calls = [(normal(2, seed=n), normal(n), np.arange(n)) for n in (5, 6, 7)]
    assert python_calls(check(posterior, *calls), *calls[-1]) == []
    g = jit(grad(posterior), strict=True)
    g(*calls[0])
    assert python_calls(g, *calls[0]) == []


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8, bool])
def test_promotion_is_scipys(dtype, reference_loop):
    x = np.array([0, 1, 3, 100]).astype(dtype)
    check(lambda x: [stats.norm.cdf(x, 2), stats.expon.pdf(x), stats.poisson.pmf(x, 2, 1)], (x,))


def test_huge_counts_keep_their_digits():
    check(lambda k: np.log(stats.binom.pmf(k, 10**10, 0.5)), (np.array([5 * 10**9 + 7]),))


def test_frozen_distributions_from_outside_and_as_results(reference_loop):
    frozen = stats.gamma(2.5, scale=2)
    g = check(lambda d, x: d.logpdf(x) + frozen.cdf(x), (stats.norm(1, 2), normal(3)))
    assert_same(g(stats.expon(), 1.0), stats.expon.logpdf(1.0) + frozen.cdf(1.0))
    made = jit(lambda n: stats.binom(n, p=0.3))
    first, second = made(np.array([4, 5])), made(np.array([6, 7]))
    assert first.dist is not second.dist
    assert_same(second.mean(), stats.binom([6, 7], 0.3).mean())
    assert_same(second.support(), stats.binom([6, 7], 0.3).support())


def test_scipys_errors_come_out():
    for f, error in [
        (lambda x: stats.gamma.pdf(x), TypeError),
        (lambda x: stats.gamma(rate=x).pdf(x), TypeError),
        (lambda x: stats.norm.pdf(x, x[1:]), ValueError),
    ]:
        with pytest.raises(error):
            jit(f)(normal(3))


class Shifted(type(stats.norm)):
    def _logpdf(self, x):
        return -x


def test_what_has_no_rule_is_refused(monkeypatch):
    def refuses(f, message):
        with pytest.raises(TraceError, match=message):
            jit(lambda x: f(x), strict=True)(normal(3))

    refuses(lambda x: stats.vonmises_line.logpdf(x, 1), "vonmises, which has no rule")
    refuses(Shifted().logpdf, "Shifted, which has no rule")
    refuses(type(stats.norm)(a=0).pdf, "has been changed")
    monkeypatch.setattr(scipy, "__version__", "7.0.0")
    refuses(stats.norm.pdf, "SciPy 7.0.0")


def test_the_errstate_of_scipy_special_is_heeded():
    g = jit(lambda a: stats.gamma.cdf(1e-300, a))
    assert g(5.0) == 0
    with special.errstate(all="raise"), pytest.raises(special.SpecialFunctionError):
        g(5.0)


# The multivariate normal.

mvn = stats.multivariate_normal
COV = np.array([[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 3]])


@pytest.mark.parametrize("cov", [COV, np.diag(COV), 2.0], ids=["matrix", "diagonal", "number"])
def test_the_multivariate_normal(cov, reference_loop):
    frozen = mvn(np.ones(3), cov)

    def f(x, mean, cov):
        return mvn.logpdf(x, mean, cov), mvn.pdf(x, mean, cov), mvn(mean, cov).pdf(x), frozen.pdf(x)

    check(f, *[(normal(*shape), normal(3, seed=1), cov) for shape in [(3,), (4, 3), (2, 1, 3)]])


def test_the_multivariate_normal_refuses_what_scipy_does():
    g, x = jit(lambda x, cov: mvn.logpdf(x, cov=cov), strict=True), normal(3)
    assert_same(g(x, COV), mvn.logpdf(x, cov=COV))
    assert python_calls(g, x, COV) == []
    for cov, error in [(np.diag([1, 1, 1e-11]), np.linalg.LinAlgError), (-COV, ValueError)]:
        with pytest.raises(error):
            g(x, cov)


def test_the_multivariate_normal_has_derivatives_at_equal_eigenvalues(reference_loop):
    x = normal(3)
    by_mean, by_cov = jit(grad(lambda m, c: mvn.logpdf(x, m, c), (0, 1)), strict=True)(
        0 * x, np.eye(3)
    )
    full = np.outer(x, x) - np.eye(3)
    np.testing.assert_allclose(by_mean, x)
    np.testing.assert_allclose(by_cov, np.tril(full) - np.diag(np.diag(full)) / 2, atol=1e-15)
