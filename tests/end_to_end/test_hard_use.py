"""Threads, forks, signals, small stacks, scarce memory, bad caches and odd arrays."""

import errno
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from jitinterp import grad, jit, python_op, while_loop
from jitinterp.dispatch import trace_cache
from jitinterp.linker import dispatcher
from jitinterp.machine import cache
from oracle import assert_same, normal

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, /proc and rlimits")

PRELUDE = """
import faulthandler, os, resource, signal, threading, numpy as np, pytest, jitinterp
from jitinterp import jit, python_op, while_loop
from jitinterp.vm.opcodes import Pool
from jitinterp.vm.threads import POOL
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
for f in (looped, unrolled(lambda x: np.sort(x)[::-1]), unrolled(lambda x: np.nextafter(x, 7e6))):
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


@on_linux
def test_a_tile_works_whether_or_not_the_heap_has_room():
    run_alone("""
import ctypes, resource
from jitinterp.kernels.build import Kernel, kernel_address
from jitinterp.kernels.ir import parse
text = "\\n    ".join([
    "def kernel(part: int, begin: int, end: int) -> int:",
    "tile = local(int, 500_000)",
    "total = 0",
    "for i in range(end): tile[i] = i",
    "for i in range(end): total += tile[i * 7 % end]",
    "return total",
])
kernel = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)(kernel_address(Kernel.of(*parse(text))))
malloc, limits = ctypes.CDLL(None).malloc, resource.getrlimit(resource.RLIMIT_DATA)
assert kernel(0, 0, 0, 100) == 4950
resource.setrlimit(resource.RLIMIT_DATA, (1, limits[1]))
while malloc(3_000_000):
    pass
answer = kernel(0, 0, 0, 100)
resource.setrlimit(resource.RLIMIT_DATA, limits)
assert answer == 4950
""")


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
    ("owner", "name"),
    [(trace_cache, "record"), (trace_cache, "Specialisation"), (dispatcher, "link")],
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
    assert g._traces.dispatcher.is_native


def test_a_function_runs_when_no_thread_can_start(monkeypatch):
    def fail(self):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(dispatcher, "_sweeper", dispatcher._Sweeper())
    monkeypatch.setattr(threading.Thread, "start", fail)
    x = np.ones((500, 500))
    assert jit(lambda x: (x + x) @ x[0], strict=True)(x)[0] == 1000


@pytest.mark.parametrize("call", ["replace", "open"])
@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_cache_keeps_what_it_has(tmp_path, monkeypatch, call, code):
    def fail(*args, **kwargs):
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
