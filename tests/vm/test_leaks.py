"""References and arenas, also on the paths that fail."""

import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

from jitinterp import jit, python_op, while_loop
from jitinterp.vm import entry


def test_dropped_runs_leak_no_reference():
    def f(x, at, rng):
        x[at] += rng.random()
        total = while_loop(lambda v: v < 9, lambda v: v + np.abs(x[at]).sum() + 1, x[0] * 0)
        return total if rng.random() > 0.5 else x[1:]

    g, args = jit(f, strict=True), (np.zeros(4), np.array([1, 2]), np.random.default_rng(0))

    def counts():
        for _ in range(50):
            g(*args)
        gc.collect()
        return [sys.getrefcount(item) for item in (*args, args[0].dtype, args[1].dtype)]

    counts()
    assert counts() == counts()
    assert g.stats.traces == 2


@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
def test_calls_that_raise_leak_no_reference():
    @python_op
    def checked(x):
        if x[0] < 0:
            raise ValueError("negative")
        return x + x

    def f(x, at, divisor):
        return checked(x)[at] * (1 / divisor)

    g, x, at = jit(f), np.ones(4), np.array([1, 2])
    bad = [(x, at + 9, 2.5), (-x, at, 2.5), (x, at, 0.0), (x, at), (x, None, "text")]
    watched = [x.dtype, at.dtype, g, f, *(a for args in bad for a in args[:2] if a is not None)]

    def counts():
        for _ in range(20):
            g(x, at, 2.5)
            for args in bad:
                with pytest.raises((IndexError, ValueError, ZeroDivisionError, TypeError)):
                    g(*args)
        gc.collect()
        return [sys.getrefcount(item) for item in watched]

    for _ in range(4):
        counts()
    assert counts() == counts()


@pytest.mark.parametrize("size", [20, 500])
def test_dropping_a_function_frees_its_arena_and_holds_no_argument(size):
    g, x = jit(lambda x: (x + x) @ x[0], strict=True), np.ones((size, size))
    g(x), g(x)
    idle = (*g._traces.dispatcher._idle_arena, *entry.SHARED_ARENA)
    arena, argument = weakref.ref(next(a for a in idle if a is not None)), weakref.ref(x)
    del idle
    del x
    gc.collect()
    assert argument() is None
    gc.disable()
    try:
        del g
        assert arena() is None
    finally:
        gc.enable()


def peak_bytes(g, *args):
    g(*args)
    tracemalloc.start()
    try:
        g(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_arrays_from_calls_are_freed_after_their_last_use():
    def f(x, rng):
        for _ in range(12):
            x = np.sort(x[x > -1e9]) + np.median(x) + rng.random(len(x)).sum()
        return x

    x = np.ones(100_000)
    assert peak_bytes(jit(f, strict=True), x, np.random.default_rng(0)) < 6 * x.nbytes


def test_a_large_array_of_zeros_comes_from_the_system():
    def f(i):
        out = np.zeros((2100, 2100))
        out[i, i] = 1
        return out

    g = jit(f, strict=True)
    assert "compiles whole, to no kernels" in g.explain(np.arange(3))
    assert g(np.arange(3)).sum() == g(np.arange(1, 4)).sum() == 3
