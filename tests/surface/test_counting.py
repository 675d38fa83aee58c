"""Counts, histograms and medians that run with no Python, against NumPy's exact results."""

import warnings

import numpy as np
import pytest

from jitinterp import jit
from loop_programs import outcome
from oracle import python_calls

RNG = np.random.default_rng(0)


def agree(f, *calls):
    g = jit(f, strict=True)
    for args in calls:
        assert outcome(g, args) == outcome(f, args)
    assert g.stats.fallbacks == 0 and python_calls(g, *calls[-1]) == []


def on_and_beside_edges(size, dtype):
    edges = np.linspace(-0.3, 2.1, 8).astype(dtype)
    near = np.concatenate([edges, np.nextafter(edges, 9), np.nextafter(edges, -9)])
    return np.concatenate([near, RNG.normal(size=size).astype(dtype)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [20, 40_000])
def test_histograms(dtype, size):
    x, y = (on_and_beside_edges(size + k, dtype) for k in (0, 3))
    weights, awkward = RNG.integers(0, 9, len(x)) / 4, np.append(x, [np.nan, np.inf, -np.inf])
    agree(lambda x: np.histogram(x, 7, (-0.3, 2.1)), (x,), (y,), (awkward.astype(dtype),))
    agree(lambda x: np.histogram(x, density=True), (x,), (y,))
    agree(lambda x, w: np.histogram(x, bins=1, range=[0, 1], weights=w), (x, weights))
    agree(lambda x: np.histogram(x.reshape(2, -1).T, 300), (x,))


@pytest.mark.parametrize("size", [20, 40_000])
def test_histograms_of_two_variables(size):
    x = on_and_beside_edges(size, float)
    y, weights = RNG.permutation(x), RNG.integers(0, 9, len(x)) / 4
    agree(lambda x, y: np.histogram2d(x, y), (x, y))
    agree(
        lambda x, y, w: np.histogram2d(x, y, (7, 3), [[-0.3, 2.1], None], weights=w),
        (x, y, weights),
    )


@pytest.mark.parametrize(
    "x",
    [
        np.ones(30),
        1 + np.arange(30) * 1e-16,
        np.full(30, np.nan),
        np.arange(30) * 1e300,
        np.zeros(0),
    ],
)
def test_unusual_ranges_are_numpys(x):
    def f(x):
        return np.histogram(x, 5)

    for g in (jit(f), warm := jit(lambda x: f(x))):
        warm(np.arange(30.0))
        assert outcome(g, (x,)) == outcome(f, (x,))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64])
def test_bincount(dtype):
    x, y = (RNG.integers(0, high, 200).astype(dtype) for high in (9, 127))
    agree(lambda x: np.bincount(x), (x,), (y,), (y[:50],))
    agree(lambda x, w: np.bincount(x, w, 12), (x, RNG.normal(size=200)), (y, RNG.normal(size=200)))
    g, f = jit(np.bincount), np.bincount
    for given in (x, x[:30], x - 5, x[:0]):
        assert outcome(g, (given,)) == outcome(f, (given,))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_median(dtype):
    rows = [(RNG.normal(size=(3, n)) * 9).astype(dtype) for n in (1, 2, 7, 8, 9)]
    if dtype is not np.int64:
        rows[2][0, 1], rows[3][1, :5], rows[3][2], rows[4][0] = np.nan, np.inf, -0.0, -0.0
    with warnings.catch_warnings(action="ignore"):
        agree(lambda x: (np.median(x), np.median(x, axis=-1)), *((x,) for x in rows))
