"""`InterpreterState` and `Code`: stages, clones, wrong inputs and failing ops."""

import tracemalloc

import numpy as np
import pytest

from graph_helpers import (
    assert_all_identical,
    assert_fused_matches,
    each_fusion,
    each_loop,
    graph_of,
    numbers,
    run,
)
from jitinterp import Code, GraphBuilder, InputError, InterpreterState, RunError, parse
from jitinterp_ir import Location

pytestmark = each_loop

X, W, Y = numbers((5, 3), seed=1), numbers((3, 3), seed=2), numbers((5, 3), seed=3)


def two_stages():
    b = GraphBuilder()
    hidden = b.op("tanh", b.op("matmul", b.input("x", "f8", ["n", 3]), b.input("w", "f8", [3, 3])))
    b.output(b.op("sum", hidden, axes=[0]))
    b.next_stage()
    scaled = b.op("multiply", hidden, b.input("y", "f8", ["n", 3]))
    b.output(b.op("exp", scaled), hidden)
    return b.build()


def second_stage(x, y):
    return [np.exp(np.tanh(x @ W) * y), np.tanh(x @ W)]


@pytest.fixture
def state(native):
    return InterpreterState(Code(two_stages(), fuse=False, native=native))


def test_two_stages_equal_numpy_exactly(native):
    code = Code(two_stages(), fuse=False, native=native)
    for rows in (5, 2, 1, 0, 4):
        x, y = X[:rows], Y[:rows]
        assert_all_identical(run(code, [x, W, y]), [np.tanh(x @ W).sum(0), *second_stage(x, y)])


def test_an_lstm_cell_equals_numpy_exactly(native):
    def body(b, x, h, c, wx, wh, bias):
        def sigmoid(v):
            return b.op("divide", one, b.op("add", one, b.op("exp", b.op("negative", v))))

        one = b.constant(1, "f4")
        gates = b.op("add", b.op("add", b.op("matmul", x, wx), b.op("matmul", h, wh)), bias)
        i, f, g, o = b.node("split", gates, axis=1, sizes=[8] * 4)
        new = b.op("multiply", sigmoid(i), b.op("tanh", g))
        c = b.op("add", b.op("multiply", sigmoid(f), c), new)
        return b.op("multiply", sigmoid(o), b.op("tanh", c)), c

    def sigmoid(v):
        return 1 / (1 + np.exp(-v))

    shapes = [(3, 5), (3, 8), (3, 8), (5, 32), (8, 32), (32,)]
    x, h, c, wx, wh, bias = inputs = [numbers(s, "f4", k) / 4 for k, s in enumerate(shapes)]
    i, f, g, o = np.split(x @ wx + h @ wh + bias, 4, axis=1)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    graph = graph_of(body, *inputs)
    actual = run(Code(graph, fuse=False, native=native), inputs)
    assert_all_identical(actual, [sigmoid(o) * np.tanh(c), c])
    if native:
        assert_fused_matches(graph, inputs)


def test_calling_a_code_runs_its_first_stage(native):
    assert_all_identical(
        [Code(two_stages(), fuse=False, native=native)(X, W)], [np.tanh(X @ W).sum(0)]
    )
    for count in (0, 2):
        code = Code(graph_of(lambda b, x, count=count: [x] * count, X), native=native)
        assert [(type(r), len(r)) for r in (code(X), code(X))] == [(tuple, count)] * 2


def test_clones_go_on_with_different_inputs_and_share_their_data(state):
    early = state.clone()
    state.run_stage(X, W)
    twin = state.clone()
    ours, theirs = state.run_stage(Y), twin.run_stage(-Y)
    assert_all_identical(ours, second_stage(X, Y))
    assert_all_identical(theirs, second_stage(X, -Y))
    assert np.shares_memory(ours[1], theirs[1])
    assert (early.stage, twin.stage) == (0, 2)
    early.run_stage(X[:2], W)
    assert_all_identical(early.run_stage(Y[:2]), second_stage(X[:2], Y[:2]))


def test_a_clone_copies_no_array(state):
    x = numbers((100_000, 3))
    state.run_stage(x, W)
    tracemalloc.start()
    try:
        state.clone()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 100


def test_another_run_does_not_overwrite_what_a_state_carries(native):
    code = Code(two_stages(), fuse=False, native=native)
    state = InterpreterState(code)
    state.run_stage(X, W)
    run(code, [-X, W, Y])
    assert_all_identical(state.run_stage(Y), second_stage(X, Y))


@pytest.mark.parametrize(
    ("inputs", "complaint"),
    [
        ([], "'y' is missing"),
        ([Y, Y], r"takes 1 inputs \(y\), but got 2"),
        ([Y.astype("f4")], "'y'.*has dtype float32"),
        ([Y[0]], r"'y'.*has shape \(3,\)"),
        ([Y[:, :2]], r"'y'.*has shape \(5, 2\)"),
        ([Y[:4]], r"'y'.*has shape \(4, 3\).*where n is 5"),
        ([Y.tolist()], "'y'.*is a list"),
        ([np.ma.array(Y)], "'y'.*is a MaskedArray"),
        ([None], "'y'.*is a NoneType"),
    ],
)
def test_a_wrong_input_is_named_and_leaves_the_state_usable(state, inputs, complaint):
    state.run_stage(X, W)
    state.clone().run_stage(Y)  # so that the native loop has a program, which must refuse
    with pytest.raises(InputError, match=complaint):
        state.run_stage(*inputs)
    assert_all_identical(state.run_stage(Y), second_stage(X, Y))


def test_a_refused_call_binds_no_symbol(state):
    with pytest.raises(InputError, match="'w'"):
        state.run_stage(X[:2], W[:2])
    assert_all_identical(state.run_stage(X, W), [np.tanh(X @ W).sum(0)])


def test_a_symbol_outlives_the_input_that_bound_it(native):
    text = """graph g {
      stage(%x: f64[n]) { return() }
      stage(%y: f64[m], %z: f64[n + m]) { %0: i64[] = size(dim=10*n + m) return(%0) }
    }"""
    code = Code(parse(text), native=native)
    for n, m in [(2, 3), (3, 2), (0, 5), (5, 0)]:
        assert run(code, map(np.zeros, (n, m, n + m))) == [10 * n + m]
    with pytest.raises(InputError, match=r"'z'.*where n is 2, where m is 3"):
        run(code, map(np.zeros, (2, 3, 6)))


def test_scalars_and_unusual_arrays_are_converted(native):
    code = Code(graph_of(lambda b, x, k: b.op("add", x, k), X, np.zeros(())), native=native)
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    unaligned[...] = X
    for x in (X, X.astype(">f8"), unaligned):
        for k in (np.array(2.0), np.float64(2), 2.0, 2):
            assert_all_identical([code(x, k)], [X + 2])


@pytest.mark.parametrize(("number", "complaint"), [(300, "does not fit"), (1.0, "is a float")])
def test_a_python_number_must_fit_its_input(native, number, complaint):
    with pytest.raises(InputError, match=complaint):
        Code(graph_of(lambda b, k: k, np.int8(0)), native=native)(number)


def test_there_is_no_stage_after_the_last(state):
    state.run_stage(X, W)
    state.run_stage(Y)
    with pytest.raises(RunError, match="all 2 stages have run"):
        state.run_stage(Y)


# For each op: its operands, its attributes, an input that it fails on, and NumPy's error.
FAILURES = {
    "solve": ("xx", {}, np.zeros((2, 2)), np.linalg.LinAlgError),
    "power": ("kk", {}, -np.ones((2, 2)), ValueError),
    "index": ("x", {"key": [1, 0]}, np.ones((1, 1)), IndexError),
    "reshape": ("x", {"shape": [4]}, np.ones((3, 3)), ValueError),
    "guard": ("p", {"expect": True}, np.zeros((2, 2)), ValueError),
}


@each_fusion
@pytest.mark.parametrize("op", FAILURES)
def test_a_failing_op_is_named_with_its_line_and_leaves_the_state_usable(op, native, fuse):
    operands, attrs, bad, error = FAILURES[op]
    b = GraphBuilder()
    x = b.input("x", "f8", ["n", "n"])
    values = {"x": x, "k": b.op("cast", x, dtype="i8")}
    values["p"] = b.op("any", b.op("cast", x, dtype=bool), axes=[0, 1])
    b.location = Location("model.py", 12)
    b.output(*b.node(op, *map(values.get, operands), **attrs))
    state = InterpreterState(Code(b.build(), fuse=fuse, native=native))
    expected = state.clone().run_stage(np.eye(2))
    with pytest.raises(RunError, match=f"^{op} at model.py:12: ") as caught:
        state.run_stage(bad)
    assert isinstance(caught.value, error)
    assert isinstance(caught.value.__cause__, error)
    assert_all_identical(state.run_stage(np.eye(2)), expected)


@each_fusion
def test_errstate_is_honoured(native, fuse):
    code = Code(graph_of(lambda b, x: b.op("reciprocal", x), X), fuse=fuse, native=native)
    assert_all_identical([code(X)], [1 / X])
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        code(0 * X)
    heard = []
    with np.errstate(divide="call", call=lambda kind, flag: heard.append(kind)):
        code(0 * X)
    assert heard == ["divide by zero"]


def test_an_op_that_fails_inside_a_kernel_is_named_with_its_own_line(native):
    b = GraphBuilder()
    x = b.input("x", "f8", ["n"])
    for line, (op, attrs) in enumerate([("log", {}), ("negative", {}), ("max", {"axes": [0]})], 1):
        b.location = Location("model.py", line)
        x = b.op(op, x, **attrs)
    b.output(x)
    code = Code(b.build(), native=native)
    assert len(code.instructions) == 1
    with pytest.raises(RunError, match=r"^max at model\.py:3: zero-size"):
        code(np.zeros(0))
    with np.errstate(divide="raise"), pytest.raises(RunError, match=r"^log at model\.py:1: "):
        code(np.zeros(3))
