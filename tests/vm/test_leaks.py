"""References and arenas, also on the paths that fail."""

import gc
import sys
import weakref

import numpy as np
import pytest

from jitinterp import jit, python_op, while_loop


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
    arena, argument = weakref.ref(g._traces.dispatcher._idle_arena[0]), weakref.ref(x)
    del x
    gc.collect()
    assert argument() is None
    gc.disable()
    try:
        del g
        assert arena() is None
    finally:
        gc.enable()
