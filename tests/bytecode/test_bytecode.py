"""Operand lists, free flags, registers, the disassembly and the arena's plan."""

import itertools
import pickle
import weakref
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graph_helpers import assert_all_identical, each_loop, graph_of, numbers, run
from jitinterp import Code, GraphBuilder, InterpreterState, ListHandleError
from jitinterp.bytecode.lists import ListPool
from jitinterp.linker.encoding.arena import plan_arena
from jitinterp.linker.layout import Buffer
from jitinterp.ops import OPS
from jitinterp.vm.opcodes import ARENA_ALIGNMENT
from jitinterp_ir.dims import evaluate, symbol

X = numbers(4)


def listing(body, *arrays):
    code = Code(graph_of(body, *arrays), fuse=False, native=False)
    return [line.strip() for line in code.disassemble().splitlines()[1:]]


def test_lists_lie_end_to_end_in_their_pool():
    pool = ListPool("registers")
    first, empty = pool.new([4, 5]), pool.new()
    second = pool.append(empty, 6)
    assert (second.start, len(second)) == (2, 1)
    assert (pool[first], pool[empty], pool[second]) == ((4, 5), (), (6,))


def test_only_the_list_that_ends_the_pool_can_grow():
    pool = ListPool("registers")
    first = pool.new([1])
    second = pool.new([2])
    with pytest.raises(ListHandleError, match="does not end its pool"):
        pool.append(first, 3)
    assert pool[pool.append(second, 3)] == (2, 3)
    with pytest.raises(ListHandleError, match="does not end its pool"):
        pool.append(second, 4)


def test_a_handle_is_refused_by_every_other_pool():
    code, other = (Code(graph_of(lambda b, x: b.op("exp", x), X)) for _ in range(2))
    handle = code.instructions[0].inputs.registers
    assert code.registers[handle] == (0,)
    for pool in (code.free_flags, other.registers):
        with pytest.raises(ListHandleError, match="handle to registers was used on another pool"):
            pool[handle]
        with pytest.raises(ListHandleError, match="another pool"):
            pool.append(handle, 0)


def test_the_pools_of_a_code_cannot_grow():
    with pytest.raises(ListHandleError, match="finished Code"):
        Code(graph_of(lambda b, x: x, X)).registers.new([0])


def test_a_value_used_twice_by_one_op_is_freed_once():
    lines = listing(lambda b, x: b.op("multiply", x, x), X)
    assert lines == ["stage 0(r0)", "r0 = multiply r0, r0!", "return r0!"]


def test_a_value_returned_twice_is_freed_once():
    assert listing(lambda b, x: [b.op("exp", x)] * 2, X)[-1] == "return r0, r0!"


def test_what_nobody_reads_is_freed_where_it_is_defined():
    lines = listing(lambda b, x, unread: b.node("modf", x)[1], X, X)
    assert lines == ["stage 0(r0, r1!)", "r0!, r1 = modf r0!", "return r1!"]


@each_loop
def test_those_three_cases_run(native):
    def body(b, x, unread):
        whole = b.node("modf", b.op("multiply", x, x))[1]
        return whole, whole, x

    first, second, same = run(Code(graph_of(body, X, X), fuse=False, native=native), [X, -X])
    assert_all_identical([first], [np.trunc(X * X)])
    assert second is first
    assert same is X


def test_a_long_chain_reuses_its_registers():
    def body(b, x):
        y = x
        for _ in range(50):
            y = b.op("add", b.op("exp", y), x)
        return y

    assert str(Code(graph_of(body, X), fuse=False)).startswith("code graph: 2 registers")


def test_the_reference_loop_releases_a_value_at_its_last_use(monkeypatch):
    seen, alive = [], []

    def spy(x):
        seen.append(weakref.ref(x))
        alive.append(sum(reference() is not None for reference in seen[1:]))
        return np.exp(x)

    monkeypatch.setitem(OPS, "exp", replace(OPS["exp"], reference=lambda: spy))
    graph = graph_of(lambda b, x: b.op("exp", b.op("exp", b.op("exp", b.op("exp", x)))), X)
    run(Code(graph, fuse=False, native=False), [X])
    assert alive == [0, 1, 1, 1]


@each_loop
def test_a_state_holds_only_what_later_stages_need(native):
    b = GraphBuilder()
    needed, done = b.input("needed", "f8", [4]), b.input("done", "f8", [4])
    b.output(b.op("add", needed, done))
    b.next_stage()
    b.output(b.op("negative", needed))
    state = InterpreterState(Code(b.build(), fuse=False, native=native))
    arrays = [X.copy(), X.copy()]
    references = list(map(weakref.ref, arrays))
    state.run_stage(*arrays)
    del arrays
    assert [reference() is not None for reference in references] == [True, False]
    state.run_stage()
    assert references[0]() is None


def test_the_disassembly_shows_constants_kernels_attributes_and_stages():
    b = GraphBuilder("model")
    x = b.input("x", "f8", [2, 3])
    y = b.op("exp", b.op("add", x, b.constant(1.5)))
    b.output(y)
    b.next_stage()
    b.output(b.op("transpose", y, axes=[1, 0]))
    assert str(Code(b.build())).splitlines() == [
        "code model: 2 registers",
        "  r0 = f64[]{1.5}",
        "stage 0(r1)",
        "  r1 = fused[add exp] r1!, r0",
        "  return r1",
        "stage 1()",
        "  r1 = transpose[axes=(1, 0)] r1!",
        "  return r1!",
    ]


def test_a_code_pickles_with_its_options():
    code = Code(graph_of(lambda b, x: b.op("exp", b.op("negative", x)), X), fuse=False)
    code(X)
    twin = pickle.loads(pickle.dumps(code))
    assert str(twin) == str(code)
    assert_all_identical([twin(X)], [np.exp(-X)])


@pytest.mark.parametrize("size", [1024, 16 * symbol("n")], ids=["fixed", "symbolic"])
def test_a_chain_of_temporaries_needs_room_for_two(size):
    buffers = [Buffer(size) for _ in range(10)]
    assert plan_arena(list(itertools.pairwise(buffers))).bytes == 2 * size


def test_neighbouring_gaps_in_the_arena_join():
    assert plan_arena([[Buffer(128), Buffer(64), Buffer(64)], [Buffer(256)]]).bytes == 256


sizes = st.integers(0, 500) | st.sampled_from([symbol("n"), 8 * symbol("n"), 4 * symbol("n") + 4])


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.tuples(sizes, st.integers(0, 9), st.integers(0, 9))), st.integers(0, 50))
def test_temporaries_that_live_together_never_overlap(lives, n):
    steps = {Buffer(size): range(min(ends), max(ends) + 1) for size, *ends in lives}
    plan = plan_arena([[b for b, s in steps.items() if at in (s[0], s[-1])] for at in range(10)])
    spans = {}
    for buffer in steps:
        start, size = (evaluate(dim, {"n": n}) for dim in (plan.offsets[buffer], buffer.bytes))
        assert start % (ARENA_ALIGNMENT if isinstance(buffer.bytes, int) else 16) == 0
        assert 0 <= start <= evaluate(plan.bytes, {"n": n}) - size
        spans[buffer] = set(range(start, start + size))
    for a, b in itertools.combinations(steps, 2):
        assert set(steps[a]).isdisjoint(steps[b]) or spans[a].isdisjoint(spans[b])
