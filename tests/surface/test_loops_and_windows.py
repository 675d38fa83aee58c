"""NumPy's functions that loop, windows, flags and generators: what their rows do not reach."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from jitinterp import TraceError, grad, jit, trace
from oracle import assert_same, check, normal, python_calls


def ramp(x, slope=1):
    return slope * x if x > 0 else 0


def test_vectorize_takes_its_dtype_from_the_first_element():
    f = np.vectorize(ramp)
    check(lambda x: f(x, slope=3), (np.array([1.5, -1, 2.5]),), (np.array([-1, 1.5, 2.5]),))


def test_vectorize_is_one_loop_at_any_size():
    def f(x, y):
        return np.vectorize(ramp, otypes=[float])(x, y)

    args = normal(300, 200), normal(200)
    g = check(f, args)
    assert g.stats.traces == 1 and python_calls(g, *args) == []


def test_vectorize_gives_several_results_scalars_and_layouts():
    f = np.vectorize(lambda x: (x + 1, x > 0))
    g = check(lambda x: f(x), (normal(3, 2).T,), (2.0,), (np.arange(3, dtype=np.int8),), fuse=False)
    assert g(normal(3, 2).T)[0].strides == f(normal(3, 2).T)[0].strides


def test_a_vectorized_function_computes_with_pythons_numbers():
    g = jit(lambda x: np.vectorize(lambda v: 1 / v)(x), strict=True)
    g(np.ones(40))
    with pytest.raises(ZeroDivisionError):
        g(1.0 * (np.arange(40) != 30))


def test_apply_along_axis():
    def f(x):
        return [np.apply_along_axis(np.outer, k, x, [1.0, 2.0]) for k in (0, 1, -1)]

    x = normal(2, 3, 4)
    found = check(f, (x,), fuse=False)(x)
    assert [y.strides for y in found] == [y.strides for y in f(x)]
    rows = normal(5000, 3)
    g = check(lambda x: np.apply_along_axis(lambda row: row.max() - row[0], 1, x), (rows,))
    assert python_calls(g, rows) == []


def test_reduceat():
    def f(x, i):
        return np.add.reduceat(x, i, axis=1), np.maximum.reduceat(x[0], i)

    x = (9 * normal(2, 50)).astype(np.int8)
    g = check(f, (x, np.arange(40) * 7 % 50), (x, np.array([3, 3, 1, 49])))
    for index in (-1, 50):
        with pytest.raises(IndexError):
            g(x, np.array([0, 1, 2, index]))


def test_windows_are_read_only_views():
    def f(x):
        y = x.copy()
        windows = sliding_window_view(y, 3)
        y[1] = 7
        return windows.sum(1), sliding_window_view(x, 2)

    x = normal(6)
    view = check(f, (x,), (normal(7),), (normal(3),))(x)[1]
    assert np.shares_memory(view, x) and not view.flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        jit(lambda x: sliding_window_view(x, 2).fill(0))(x)


def test_windows_of_a_size_that_changes():
    def f(x, k):
        return sliding_window_view(x, k).mean(-1)

    g = check(f, *[(normal(9), k) for k in (2, 3, 9, 1)])
    with pytest.raises(ValueError, match="window"):
        g(normal(9), 10)
    slope = grad(lambda x, k: f(x, k).sum())
    for k in (2, 3, 4):
        assert_same(slope(normal(9), k), np.convolve(np.ones(10 - k), np.ones(k)) / k)


def test_flags():
    def f(x):
        return x.flags.c_contiguous, x.flags["F_CONTIGUOUS"], x[::2].flags.forc, x.flags.aligned

    check(f, (normal(3, 3),), (normal(3, 3).T,), (normal(6, 3)[::2],), (normal(1, 3),))


def test_a_generator_that_is_made_inside_starts_afresh_in_each_call():
    def f(x):
        first, second = np.random.default_rng(3), np.random.default_rng(3)
        total = 0.0
        for _ in range(100):
            total += first.normal()
        return x + first.random(len(x)) + total, second.random(2), first

    g = jit(f, strict=True)
    for _ in range(3):
        (*found, mine), (*expected, theirs) = g(normal(4)), f(normal(4))
        assert_same(found, expected)
        assert mine.random() == theirs.random()
    with pytest.raises(TraceError, match="makes a generator"):
        trace(f, normal(4))


def test_a_generator_that_is_made_in_a_loop_starts_afresh_in_each_pass():
    def f(x):
        for _ in range(40):
            x = x + np.random.default_rng(1).random()
        return x

    check(f, (normal(2),), fuse=False)


def test_piecewise_gives_each_function_only_its_own_elements():
    def f(x):
        return np.piecewise(x, [x < 0, x > 9], [lambda v: v - v.max(), 0, np.sqrt])

    check(f, (normal(6),), (normal(6, seed=1),), (abs(normal(6)),), fuse=False)
