"""Where a filter or `scipy.special.errstate` makes an error of a warning, a call raises too."""

import warnings
from contextlib import contextmanager

import numpy as np
import pytest
import scipy.special

from jitinterp import export_onnx, grad, jit, python_op, trace
from oracle import assert_same, python_calls

FINE, NANS = np.array([1.0, 2.0]), np.full(2, np.nan)


@contextmanager
def filtered(action="error", **options):
    with warnings.catch_warnings():
        warnings.filterwarnings(action, **options)
        yield


def outcome(f, *args):
    try:
        return f(*args)
    except Warning as warning:
        return type(warning), str(warning)


def rescued(x):
    try:
        return np.exp(x) / np.exp(x).sum()
    except RuntimeWarning:
        return scipy.special.softmax(x)


def quiet_mean(x):
    with np.errstate(all="ignore"):
        return x[x > 0].mean()


def loud_inside(x):
    with np.errstate(under="warn"):
        return np.exp(-x)


CASES = [
    (lambda x: x / x.sum(), np.zeros(2)),
    (lambda x: (np.log(x), x)[1], np.zeros(2)),
    (lambda x: x.astype(int), NANS),
    (lambda x: x.astype(np.float32), FINE * 1e300),
    (lambda x: np.nanmax(x), NANS),
    (lambda x: np.nanmean(x), NANS),
    (lambda x: np.nanmedian(x), NANS),
    (lambda x: x[x > 0].var(ddof=1), np.array([1.0, -1.0])),
    (lambda x: x.astype(np.int8)[0] * np.int8(2), FINE * 63.9 + 1),
    (lambda x: x @ x, FINE * 1e300),
    (quiet_mean, -FINE),
    (loud_inside, FINE * 1e3),
    (rescued, FINE * 1e3),
]


@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize(("f", "bad"), CASES)
def test_a_call_raises_as_the_plain_one(f, bad, is_warm):
    g = jit(f, strict=True)
    if is_warm:
        with filtered("ignore"):
            g(FINE), g(bad)
    with filtered():
        for x in (bad, FINE, bad, FINE):
            fallbacks = g.stats.fallbacks
            assert_same(outcome(g, x), outcome(f, x))
            assert g.stats.fallbacks == fallbacks + (x is bad)


def test_warnings_that_follow_from_types():
    @python_op
    def old(x):
        warnings.warn("old", DeprecationWarning, stacklevel=1)
        return x + 1

    for f, category in [
        (lambda x: (x * 1j).astype(float), np.exceptions.ComplexWarning),
        (lambda x: old(x), DeprecationWarning),
    ]:
        g = jit(f, strict=True)
        with filtered("ignore"):
            g(FINE)
        with filtered(category=category), pytest.raises(category):
            g(FINE)


@pytest.mark.parametrize(
    "message", ["invalid", ".*in divide", "invalid value encountered in divide"]
)
def test_a_filter_with_a_message(message):
    g = jit(lambda x: x / x)
    g(FINE)
    with filtered(message=message), pytest.raises(RuntimeWarning):
        g(FINE * 0)


def test_a_filter_that_is_added_last():
    g = jit(lambda x: x / x)
    with warnings.catch_warnings():
        warnings.resetwarnings()
        warnings.simplefilter("ignore", ResourceWarning)
        g(FINE), g(FINE)
        warnings.simplefilter("error", append=True)
        with pytest.raises(RuntimeWarning):
            g(FINE * 0)


def test_a_gradient_raises_too():
    g = grad(lambda x: np.log(x).sum())
    with filtered():
        assert_same(g(FINE), 1 / FINE)
        with pytest.raises(RuntimeWarning, match="divide by zero"):
            g(FINE * 0)


@pytest.mark.parametrize(
    "options",
    [{"action": "ignore"}, {"action": "always"}, {"category": ResourceWarning}],
    ids=str,
)
def test_other_filters_keep_the_trace(options):
    g = jit(lambda x: np.exp(x) / x.mean(), strict=True)
    g(FINE)
    with filtered(**options):
        g(FINE * 0)
        assert python_calls(g, FINE) == []
    assert (g.stats.traces, g.stats.fallbacks) == (1, 0)


@pytest.mark.parametrize(
    "options", [{"category": DeprecationWarning}, {"message": "my own"}], ids=str
)
def test_errors_of_other_warnings_keep_the_kernels(options):
    with filtered(**options):
        assert "LOOP" not in jit(lambda x: np.exp(x) / x.mean()).explain(FINE)


def test_a_graph_does_not_keep_the_filters():
    pytest.importorskip("onnx")
    with filtered():
        assert export_onnx(trace(quiet_mean, FINE)).graph.node


@pytest.mark.parametrize("size", [1, 300_000])
@pytest.mark.parametrize(
    ("function", "bad"), [(scipy.special.erf, np.nan), (scipy.special.gammaln, 0)]
)
def test_special_function_errors(function, bad, size):
    g, x = jit(lambda x: 2 * function(x), strict=True), np.ones(size)
    g(x)
    x[-1] = bad
    with scipy.special.errstate(all="raise"), pytest.raises(scipy.special.SpecialFunctionError):
        g(x)
    g(x)
    assert g.stats.fallbacks == 1
