"""Loops whose passes touch separate elements go to the thread pool, and no others do."""

import copy
import re

import numpy as np
import pytest

from jitinterp import FallbackWarning, jit

N = 3000


def heavy(v):
    for _ in range(300):
        v = v * 0.99 + 0.01
    return v


def run(f, *args):
    """Whether the loop was shared out. Its results and arguments are the plain function's."""
    g, theirs = jit(f, strict=True), copy.deepcopy(args)
    expected = f(*theirs)
    for _ in range(3):
        mine = copy.deepcopy(args)
        np.testing.assert_equal((g(*mine), mine), (expected, theirs))
    return bool(re.search(r"in \d+ parts", g.explain(*copy.deepcopy(args))))


def elements(x, y):
    for i in range(len(x)):
        y[i] = heavy(x[i] + y[i])


def pairs(x, y):
    for i in range(1, len(y) // 2):
        y[2 * i], y[2 * i + 1] = heavy(y[2 * i + 1]), y[2 * i] + x[i - 1]


def rows(x, y):
    out = np.zeros((len(x), 300))
    for i in range(len(x)):
        for k in range(300):
            if x[i] > 0.5:
                out[i, k] += x[i] * x[k]
        out[i, 1:] *= 2
        y[i] = out[i].max()
    return out


def columns(x, y):
    out = np.ones((300, len(x)))
    for j in range(len(x)):
        for k in range(1, 300):
            out[k, j] = out[k - 1, j] * 0.5 + x[j]
        out[:, j] -= 1
    return out


def last_values(x, y):
    for i, v in enumerate(x[:-7]):
        t = heavy(v)
        y[i] = t
    return i, t


@pytest.mark.parametrize("f", [elements, pairs, rows, columns, last_values])
def test_independent_passes_are_shared(f):
    assert run(f, *np.random.default_rng(0).random((2, N)).copy())


def recurrence(x, y):
    for i in range(1, len(x)):
        y[i] = heavy(y[i - 1] + x[i])


def reads_ahead(x, y):
    for i in range(len(x) - 1):
        y[i] = heavy(y[i + 1])


def wraps_around(x, y):
    for i in range(len(x) + 500):
        y[i - 500] += heavy(y[i - 500])


def overlapping_pairs(x, y):
    for i in range(len(y) // 2 - 1):
        y[2 * i + 2] = heavy(y[2 * i] + y[2 * i + 1])


def mirrored(x, y):
    out = np.zeros((400, 400))
    for i in range(400):
        for k in range(400):
            out[i, k] = out[k, i] + x[k]
    return out


def scattered(x, y):
    for i in range(len(x)):
        y[int(x[i] * 10)] = heavy(x[i])


def summed(x, y):
    total = 0.0
    for i in range(len(x)):
        y[i] = heavy(x[i])
        total += y[i]
    return total


def reads_all(x, y):
    for i in range(len(x)):
        y[i] = y.max() * x[i] + heavy(x[i])


def stops_early(x, y):
    for i in range(len(x)):
        if x[i] > 0.999:
            break
        y[i] = heavy(x[i])


def sometimes_set(x, y):
    t = 0.0
    for i in range(len(x)):
        if x[i] > 0.99:
            t = x[i]
        y[i] = heavy(x[i])
    return t


def draws(x, y):
    generator = np.random.default_rng(0)
    for i in range(len(x)):
        y[i] = heavy(generator.random())


@pytest.mark.parametrize(
    "f",
    [
        *(recurrence, reads_ahead, wraps_around, overlapping_pairs, mirrored, scattered),
        *(summed, reads_all, stops_early, sometimes_set, draws),
    ],
)
def test_other_passes_run_in_order(f):
    assert not run(f, *np.random.default_rng(0).random((2, N)).copy())


def test_arguments_that_overlap_give_the_plain_result():
    mine, theirs = np.linspace(0, 1, N + 1), np.linspace(0, 1, N + 1)
    g = jit(elements)
    g(np.ones(N), np.ones(N))
    with pytest.warns(FallbackWarning, match="overlap"):
        g(mine[:-1], mine[1:])
    elements(theirs[:-1], theirs[1:])
    np.testing.assert_equal(mine, theirs)


def test_the_first_error_comes_out_with_the_writes_before_it():
    def f(x, keys, y):
        for i in range(len(y)):
            y[i] = heavy(x[keys[i]])

    x, keys, g = np.linspace(0, 1, N), np.arange(N), jit(f)
    assert run(f, x, keys, np.zeros(N))
    g(x, keys, np.zeros(N))
    keys[[1700, 2900]] = 5000, 6000
    mine, theirs = np.zeros(N), np.zeros(N)
    for function, y in ((g, mine), (f, theirs)):
        with pytest.raises(IndexError, match="5000"):
            function(x, keys, y)
    np.testing.assert_equal(mine, theirs)
