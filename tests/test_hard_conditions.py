"""Forks, signals, small stacks, scarce memory, bad caches and odd arrays."""

import ctypes
import errno
import gc
import os
import re
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from jitinterp import compiler, grad, jit, python_op
from jitinterp.kernels.build import kernel_address
from jitinterp.machine import cache
from jitinterp.raising import PATIENCE
from jitinterp.runtime.native import dispatcher
from jitinterp.tracing.tracer import record
from oracle import assert_same, normal

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, /proc and rlimits")

PRELUDE = """
import faulthandler, os, resource, signal, threading, numpy as np, pytest, jitinterp
from jitinterp import jit, python_op, while_loop
from jitinterp.runtime.native.opcodes import Pool
from jitinterp.runtime.native.threads import POOL
faulthandler.dump_traceback_later(120, exit=True)
jitinterp.set_num_threads(2)
x, g = np.arange(2_000_000.0), jit(lambda x: x * x + 1, strict=True)
def works(g=g):
    return np.array_equal(g(x), x * x + 1)
def in_a_child(test):
    if (child := os.fork()) == 0:
        signal.alarm(120)
        os._exit(0 if test() else 1)
    return os.waitpid(child, 0)[1] == 0
"""


def run_alone(script):
    """In a process of its own, since failing means a crash or a hang."""
    done = subprocess.run([sys.executable, "-c", PRELUDE + script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_eight_threads_share_a_gradient_from_its_first_call():
    g, start = grad(lambda x: (x * x).sum()), threading.Barrier(8)

    def work(seed):
        start.wait()
        for step in range(20):
            x = normal(5 + (seed + step) % 3, seed=step)
            assert_same(g(x), 2 * x)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert (g.stats.calls, g.stats.fallbacks) == (160, 0)


@on_linux
def test_a_python_op_may_wait_for_threads_that_compile():
    run_alone("""
from concurrent.futures import ThreadPoolExecutor
@python_op
def on_a_thread(x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(g, x).result()
assert works(jit(lambda x: on_a_thread(x), strict=True))
""")


@on_linux
def test_a_fork_during_a_compile_or_a_threaded_kernel():
    run_alone("""
from jitinterp.machine import cache
compiling, forking, stop, read = threading.Event(), threading.Event(), threading.Event(), cache.read
def held_read(key):
    compiling.set(), forking.wait()
    return read(key)
def call():
    while not stop.is_set():
        g(x)
cache.read = held_read
os.register_at_fork(before=forking.set)
(thread := threading.Thread(target=call, daemon=True)).start()
compiling.wait()
assert in_a_child(lambda: works() and works(jit(lambda x: x * x + 1, strict=True)))
for _ in range(3):
    while not POOL[Pool.BUSY]:
        pass
    assert in_a_child(works)
stop.set(), thread.join()
assert works()
""")


@on_linux
def test_a_signal_ends_a_run_of_slow_steps_at_the_next_step():
    """Signals that arrive between two checks count as one, so the handler counts the checks."""
    run_alone("""
def looped(x, limit):
    return while_loop(lambda v: v[0] < limit, lambda v: v + 1, x)
def unrolled(step):
    def f(x, limit):
        for _ in range(20):
            x = step(x)
        return x
    return f
def interrupt(*_):
    checks.append(None)
    if len(checks) == 10:
        raise KeyboardInterrupt
    signal.setitimer(signal.ITIMER_REAL, 0.0002)
signal.signal(signal.SIGALRM, interrupt)
for f in (looped, unrolled(lambda x: np.sort(x)[::-1]), unrolled(lambda x: np.fmod(x, 7e6))):
    h, checks, y = jit(f, strict=True), [], x[:300_000]
    first = h(y, 2.0)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.0002)
        h(y, 3000.0)
    assert np.array_equal(h(y, 2.0), first) and h.stats.fallbacks == 0
""")


@on_linux
def test_kernels_run_on_a_thread_with_a_small_stack():
    run_alone("""
threading.stack_size(128 * 1024)  # the pool's workers get this size too
a, h, results = x[: 1201 * 1201].reshape(1201, 1201), jit(lambda a, b: a * b.T + 1, strict=True), []
(thread := threading.Thread(target=lambda: results.extend([h(a, a), h(a, a)]))).start()
thread.join()
assert np.array_equal(results, [a * a.T + 1] * 2) and POOL[Pool.STARTED] == 1
""")


SUMS_A_TILE = """
def kernel(call, part, begin, end):
    block = borrow(begin)
    tile, total = local_in(block, int64, 100), 0
    for i in range(end):
        tile[i] = i
    for i in range(end):
        total += tile[i * 7 % end]
    give_back(block)
    return total
"""


@pytest.mark.parametrize("size", [800, 2**62])
def test_a_tile_works_whether_or_not_the_heap_has_room(size):
    kernel = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)(kernel_address(SUMS_A_TILE))
    assert kernel(0, 0, size, 100) == 4950


@on_linux
def test_a_failed_allocation_is_a_memory_error_and_leaves_the_function_usable():
    run_alone("""
def result(a, b):
    return a[:, None] * b
def arena(a, b):
    return ((a[:, None] * b) @ b)[0]
def callback(a, b):
    return np.sort(a[:, None] * b)[0, 0]
huge = x[:1_000_000]
functions = {f: jit(f, strict=True) for f in (result, arena, callback)}
resource.setrlimit(resource.RLIMIT_AS, (1 << 38, resource.getrlimit(resource.RLIMIT_AS)[1]))
for f, h in functions.items():
    for size in (30, 40, 50):
        for _ in range(2):
            with pytest.raises(MemoryError):
                h(huge, huge)
        fallbacks, small = h.stats.fallbacks, x[1:size]
        assert np.array_equal(h(small, small), f(small, small))
        assert h.stats.fallbacks == fallbacks
""")


@pytest.mark.parametrize(
    ("owner", "name"), [(compiler, "record"), (compiler, "Specialisation"), (dispatcher, "link")]
)
def test_running_out_of_memory_while_compiling_is_not_held_against_a_function(
    monkeypatch, owner, name
):
    def fail(*args, **kwargs):
        raise MemoryError

    g, x = jit(lambda x: x + x, strict=True), np.ones(3)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(owner, name, fail)
        g(x)
    assert_same(g(x), x + x)
    assert g._compiler.dispatcher.is_native


def test_a_function_runs_when_no_thread_can_start(monkeypatch):
    def fail(self):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(dispatcher, "_sweeper", dispatcher._Sweeper())
    monkeypatch.setattr(threading.Thread, "start", fail)
    x = np.ones((500, 500))
    assert jit(lambda x: (x + x) @ x[0], strict=True)(x)[0] == 1000


@pytest.mark.parametrize("call", ["fdopen", "replace", "open"])
@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_cache_keeps_what_it_has(tmp_path, monkeypatch, call, code):
    def fail(first, *args, **kwargs):
        if call == "fdopen":
            os.close(first)
        raise OSError(code, os.strerror(code))

    monkeypatch.setenv("JITINTERP_CACHE_DIR", str(tmp_path))
    cache.write("old", b"machine code")
    with monkeypatch.context() as patch:
        patch.setattr(os, call, fail)
        cache.write("new", b"machine code")
        assert (cache.read("old"), cache.read("new")) == (b"machine code", None)
    assert [path.name for path in tmp_path.iterdir()] == ["old.code"]


def unaligned(x, folder):
    y = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    y[...] = x
    return y


def packed_field(x, folder):
    y = np.zeros(x.shape, [("tag", "u1"), ("value", x.dtype)])["value"]
    y[...] = x
    return y


def read_only(x, folder):
    return np.frombuffer(x.tobytes()).reshape(x.shape)


def swapped(x, folder):
    return x.astype(x.dtype.newbyteorder())


def mapped(mode, view=np.asanyarray):
    def make(x, folder):
        path = folder / f"{len(list(folder.iterdir()))}.npy"
        np.save(path, x)
        return view(np.load(path, mmap_mode=mode))

    return make


def reads(x):
    return x * x + 1, x.sum(), x[1:], x.T @ x, x[np.array([2, 0])]


def writes(x):
    x[1:] += x[0]


def outcome(f, x):
    try:
        return f(x), x
    except ValueError as error:
        return str(error), x


@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
@pytest.mark.parametrize("f", [reads, writes])
@pytest.mark.parametrize("is_warm", [False, True])
def test_odd_arrays_behave_as_under_numpy(tmp_path, f, is_warm):
    maps = [mapped(mode, view) for mode in ("r", "r+") for view in (np.asarray, np.asanyarray)]
    for make in (unaligned, packed_field, read_only, swapped, *maps):
        g, x = jit(f), normal(5, 3)
        if is_warm:
            g(x.copy())
        for _ in range(2):
            assert_same(outcome(g, make(x, tmp_path)), outcome(f, make(x, tmp_path)))
        assert_same(outcome(g, x.copy()), outcome(f, x.copy()))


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
    arena, argument = weakref.ref(g._compiler.dispatcher._idle_arena[0]), weakref.ref(x)
    del x
    gc.collect()
    assert argument() is None
    gc.disable()
    try:
        del g
        assert arena() is None
    finally:
        gc.enable()


def _checked(x, at):
    if x[0] < 0:
        raise ValueError("negative")
    return x[at] + x[:2] if x[1] > 0 else -x


@pytest.mark.parametrize(
    ("x", "at"), [(-np.ones(3), [0, 1]), (np.ones(3), [0, 9]), (np.ones(3), [0, 1, 2])]
)
def test_a_call_that_keeps_raising_is_not_traced_each_time(x, at, monkeypatch):
    g, good, traced = jit(_checked, strict=True), (np.ones(3), np.arange(2)), []
    monkeypatch.setattr(compiler, "record", lambda *args: traced.append(0) or record(*args))
    g(*good)
    with pytest.raises((ValueError, IndexError)) as expected:
        _checked(x, np.array(at))
    for _ in range(3 * PATIENCE):
        with pytest.raises(expected.type, match=re.escape(str(expected.value))):
            g(x, np.array(at))
    assert len(traced) == 1 + PATIENCE
    for args in (good, (np.eye(3)[0], good[1])):  # a known path and a new one both compile
        assert np.array_equal(g(*args), _checked(*args))
    assert g.stats.fallbacks == 3 * PATIENCE


def test_a_path_that_has_only_raised_compiles_once_it_returns():
    g, x = jit(lambda x, at: x[at], strict=True), np.arange(3.0)
    for _ in range(2 * PATIENCE):
        with pytest.raises(IndexError):
            g(x, np.array([3]))
    assert [g(x, np.array([2])) for _ in range(3)] == [2, 2, 2]
    assert (g.stats.traces, g.stats.fallbacks) == (1, 2 * PATIENCE + 1)
