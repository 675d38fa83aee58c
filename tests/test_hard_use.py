"""Threads, signals and references, around runs that write, loop and call out."""

import gc
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from jitinterp import jit, python_op, while_loop
from oracle import assert_same, normal


def test_threads_share_a_function_from_its_first_call():
    def f(x, i):
        x[i] += 1
        return np.exp(x[x > 0]).sum() if x[0] > 0 else x.max()

    g, start = jit(f, strict=True), threading.Barrier(8)

    def work(seed):
        start.wait()
        for step in range(30):
            x = normal(40_000 * (seed % 2) + 5 + step % 3, seed=step)
            assert_same(g(x.copy(), step % 5), f(x.copy(), step % 5))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert g.stats.calls == 240


def test_a_python_op_may_call_the_function_that_called_it():
    deeper = python_op(lambda x: g(x - 1) if x[0] > 0 else x * 1)
    g = jit(lambda x: np.sin(x * 0).sum() + deeper(x) + x, strict=True)
    assert g(np.full(2, 3.0)).tolist() == [6, 6]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
def test_a_signal_interrupts_an_endless_loop():
    g = jit(lambda x, step: while_loop(lambda v: v < 1, lambda v: v + step, x[0]), strict=True)
    g(np.zeros(1), 0.5)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            g(np.zeros(1), 0.0)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert g(np.zeros(1), 0.5) == 1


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
