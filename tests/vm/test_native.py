"""The native loop's upkeep: its fallback, its arenas, its references and its callers' threads."""

import functools
import gc
import sys
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from graph_helpers import assert_all_identical, graph_of, numbers, programs, run
from jitinterp import Code, FallbackWarning, InputError, RunError
from jitinterp.linker import dispatcher
from jitinterp.vm import abi, entry


def chain(x):
    """Unfused, it has three temporaries of the size of `x`."""

    def body(b, x):
        return b.op("add", b.op("negative", b.op("square", b.op("negative", x))), x)

    return Code(graph_of(body, x), fuse=False)


def idle_arena(code):
    return code._stages[0]._dispatcher._idle_arena[0]


def shared_arenas():
    return [arena for arena in entry.SHARED_ARENA if arena is not None]


def test_an_unexpected_object_layout_means_one_warning_and_the_reference_loop(monkeypatch):
    monkeypatch.setattr(abi, "ARRAY_DATA", abi.ARRAY_SHAPE)
    monkeypatch.setattr(entry, "_definition", functools.cache(entry._definition.__wrapped__))
    monkeypatch.setattr(entry, "_failures", [])
    x = numbers(5)
    codes = [chain(x), chain(x)]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_all_identical([code(x) for code in codes * 2], [x - x * x] * 4)
    assert [warning.category for warning in caught] == [FallbackWarning]
    assert "an array is not laid out as expected" in str(caught[0].message)
    assert not programs(codes[0])


def test_a_steady_call_allocates_only_its_result():
    x = numbers(50_000)
    code = chain(x)
    code(x)
    tracemalloc.start()
    try:
        code(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert x.nbytes <= peak < 1.1 * x.nbytes
    assert programs(code)[0].arena_bytes == 2 * x.nbytes


def test_a_result_never_lives_in_the_arena():
    def body(b, x):
        return b.op("index", b.op("square", b.op("negative", x)), key=[(1, 1, 2)])

    x = numbers(5)
    code = Code(graph_of(body, x), fuse=False)
    first = code(x)
    code(2 * x)
    assert not np.shares_memory(first, idle_arena(code))
    assert_all_identical([first], [(x * x)[1:3]])


def test_a_large_idle_arena_is_freed_and_a_small_one_is_kept(monkeypatch):
    monkeypatch.setattr(dispatcher, "IDLE_SECONDS", 0.01)
    monkeypatch.setattr(dispatcher, "_sweeper", dispatcher._Sweeper())
    little, big = numbers(100), numbers(dispatcher.LARGE_ARENA // 8)
    small, large = chain(little), chain(big)
    small(little)
    large(big)
    assert programs(large)[0].arena_bytes > dispatcher.LARGE_ARENA
    for _ in range(3000):
        if not shared_arenas():
            break
        time.sleep(0.01)
    assert not shared_arenas() and idle_arena(large) is None
    assert idle_arena(small) is not None
    assert_all_identical(run(large, [big]), [big - big * big])


def test_functions_share_one_large_arena_which_is_kept_while_in_use():
    x = numbers(dispatcher.LARGE_ARENA // 8)
    codes, seen = [chain(x), chain(x)], []
    with dispatcher.LOCK:  # which holds off the sweeper's own thread
        for code in codes * 2:
            code(x)
            dispatcher._sweeper._sweep()
            seen += shared_arenas()
    assert len(seen) == 4 and all(arena is seen[0] for arena in seen)


@pytest.mark.parametrize("size", [10, 200_000])
def test_threads_share_a_code(size):
    code = chain(numbers(size))

    def count_right(seed):
        x = numbers(size, seed=seed)[:: -1 if seed % 2 else 1]
        return sum(np.array_equal(code(x), x - x * x) for _ in range(20))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count_right, range(4))) == [20] * 4


def test_no_reference_leaks_from_a_call_that_returns_drops_or_is_refused():
    def body(b, a):
        return b.op("solve", a, a), b.op("transpose", a, axes=[1, 0]), b.op("sum", a, axes=[0]), a

    good, singular, wrong = np.eye(2), np.zeros((2, 2)), np.eye(3)
    code = Code(graph_of(body, good), fuse=False)

    def counts():
        for _ in range(50):
            code(good)
            with pytest.raises(RunError):
                code(singular)
            with pytest.raises(InputError):
                code(wrong)
        gc.collect()
        return list(map(sys.getrefcount, (good, singular, wrong, good.dtype)))

    assert counts() == counts()


def test_the_oldest_program_is_forgotten_and_linked_again(monkeypatch):
    monkeypatch.setattr(dispatcher, "MAX_PROGRAMS", 3)
    code = chain(numbers(4))
    for step in [1, 2, 3, 4, 5, 1]:
        x = numbers(4 * step)[::step]
        assert_all_identical(run(code, [x]), [x - x * x])
    assert len(programs(code)) == 3


def test_two_spellings_of_int64_share_a_loop():
    x, y = np.array([0, 1, 0], np.int64), np.array([0, 0, 2], np.longlong)
    graph = graph_of(lambda b, x, y: b.op("logical_or", x, y), x, y)
    assert run(Code(graph, fuse=False), [x, y])[0].tolist() == [False, True, True]


def test_an_op_that_returns_its_operand_keeps_its_value():
    def body(b, x):
        kept = b.op("stop_gradient", b.op("negative", x))
        return b.op("add", kept, b.op("square", x))

    x = np.arange(3.0)
    assert_all_identical([Code(graph_of(body, x), fuse=False)(x)], [x * x - x])
