"""What other threads do while a call runs: they draw, set flags, and have another float mode."""

import ctypes
import platform
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import jitinterp
from jitinterp import FallbackWarning, TraceError, cond, jit, while_loop
from oracle import check


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_threads_that_share_a_generator_use_each_number_once(make):
    rng, calls = make(0), 1200

    def trial(sign):
        u = rng.random(20_000)
        total = np.exp(np.sin(u)).sum()
        return (u[0], total) if u[0] < 0.5 else (u[0] * sign, -total)

    g = jit(trial, strict=True)
    with ThreadPoolExecutor(4) as pool:  # every third call is a plain one
        firsts = list(pool.map(lambda k: (g if k % 3 else trial)(1.0)[0], range(calls)))
    twin = make(0)
    assert sorted(firsts) == sorted(twin.random(20_000)[0] for _ in range(calls))
    assert g.stats.traces in (2, 3)  # one for each path, and after a race one for both


def in_the_test(job, limit):
    return while_loop(lambda n: (n < limit) & (not job.stop), lambda n: n + 1, 0.0)


def as_an_event(job, limit):
    return while_loop(lambda n: not job.event.is_set() and n < limit, lambda n: n + 1, 0.0)


def as_a_number(job, limit):
    return while_loop(lambda n: n < limit * (1 - job.count), lambda n: n + 1, 0.0)


def as_a_message(job, limit):
    return while_loop(lambda n: (n < limit) & (job.state != "done"), lambda n: n + 1, 0.0)


def as_a_queue(job, limit):
    return while_loop(lambda n: (n < limit) & (not job.requests), lambda n: n + 1, 0.0)


def in_the_carry(job, limit):
    def step(carry):
        return carry[0] + 1, cond(job.stop, lambda: 0.0, lambda: limit)

    return while_loop(lambda carry: carry[0] < carry[1], step, (0.0, limit))[0]


def new_job():
    return SimpleNamespace(stop=False, event=threading.Event(), count=0, state="", requests=[])


@pytest.mark.parametrize(
    "f", [in_the_test, as_an_event, as_a_number, as_a_message, as_a_queue, in_the_carry]
)
def test_a_flag_ends_a_loop_with_its_work_kept(f):
    g, job = jit(f), new_job()

    def stop():
        vars(job).update(stop=True, count=1, state="done")
        job.event.set()
        job.requests.append("stop")

    with pytest.warns(FallbackWarning, match="another thread could change"):
        assert g(job, 10.0) == 10
    threading.Timer(0.2, stop).start()
    assert 0 < g(job, 1e9) < 1e9
    with pytest.raises(TraceError, match="local variable"):
        jit(f, strict=True)(new_job(), 10.0)


def test_a_switch_that_does_not_end_the_loop_compiles():
    options = SimpleNamespace(damped=True, verbose=False, stop=False, tolerance=1e-3)

    def step(carry):
        if options.verbose:
            print(carry)
        return carry[0] + 1, carry[1] * (0.5 if options.damped else 1.0)

    def f(x):
        stop = options.stop
        return while_loop(lambda c: (c[0] * options.tolerance < 0.01) & (not stop), step, (0.0, x))

    check(f, (np.ones(3),))


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="sets MXCSR")
def test_kernel_threads_take_the_callers_float_mode():
    def halved(x):
        return x * 0.5 + 0.0

    libm, usual = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
    libm.fegetenv(usual)
    flushing = (ctypes.c_uint32 * 8)(*usual[:7], usual[7] | 0x8040)
    g, x, threads = jit(halved), np.full(4_000_000, 3e-308), jitinterp.get_num_threads()
    jitinterp.set_num_threads(3)
    try:
        for mode in (usual, flushing, flushing, usual, usual):
            libm.fesetenv(mode)
            got, want = g(x).view(np.int64), halved(x).view(np.int64)
            assert (got == want).all() and want.any() == (mode is usual)
    finally:
        libm.fesetenv(usual)
        jitinterp.set_num_threads(threads)
