"""What each pass changes, and what it must leave alone."""

import numpy as np
import pytest
from hypothesis import given, settings

from graph_helpers import (
    assert_all_identical,
    each_fusion,
    each_loop,
    evaluate,
    graph_of,
    numbers,
    ops_of,
    run,
)
from jitinterp import Code, GraphBuilder, InterpreterState, passes
from jitinterp.graphs import verify
from jitinterp.kernels.expressions import fusable
from jitinterp.passes import constant_folding, fusion
from jitinterp.testing import graphs

X = numbers((4, 6))


def fuse(graph):
    return passes.fuse(graph, fusable)


def groups(graph):
    """The ops of the optimised graph, with a list for each kernel."""
    nodes = passes.optimise(graph, fusable).nodes
    return [ops_of(node.attrs["body"]) if node.op == "fused" else node.op for node in nodes]


PIPELINE = [
    passes.copy_constant_outputs,
    passes.fold_constants,
    passes.merge_common_subexpressions,
    passes.remove_dead_code,
    lambda graph: passes.hoist_splits(graph, fusable),
    lambda graph: passes.hoist_slices(graph, fusable),
    lambda graph: passes.gather_update_runs(graph, fusable),
    passes.gather_scalar_runs,
    fuse,
    passes.unfuse,
]


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(graphs(max_stages=3))
def test_each_pass_gives_a_valid_graph_with_the_same_results(case):
    graph, inputs = case
    expected = evaluate(graph, inputs)
    for step in PIPELINE:
        before = str(graph)
        graph, original = step(graph), graph
        verify(graph)
        assert str(original) == before
        assert_all_identical(evaluate(graph, inputs), expected)


def test_dead_code_goes():
    def body(b, x):
        b.op("sum", b.op("exp", x), axes=[0])
        return b.op("negative", x)

    assert ops_of(passes.remove_dead_code(graph_of(body, X))) == ["negative"]


def test_unread_ops_that_can_fail_stay():
    b = GraphBuilder()
    x, k = b.input("x", "f8", ["n", "n"]), b.input("k", "i8")
    b.op("solve", b.op("exp", x), x)
    b.op("power", *[b.input("y", "f8", [3])] * 2)
    b.op("power", k, k)
    b.op("max", x, axes=[0])
    b.node("guard", b.op("less", k, k), expect=False)
    b.node("assume", dim="n")
    kept = ["exp", "solve", "power", "max", "less", "guard", "assume"]
    assert ops_of(passes.remove_dead_code(b.build())) == kept
    assert ops_of(passes.unfuse(passes.remove_dead_code(fuse(b.build())))) == kept


def test_keep_all_leaves_every_op_to_report_its_errors():
    def body(b, x):
        b.op("log", b.constant(0.0))
        return b.op("add", b.op("exp", x), b.op("exp", x))

    graph = graph_of(body, X)
    assert ops_of(passes.optimise(graph, fusable, keep_all=True)) == ops_of(graph)


def test_a_common_subexpression_is_computed_once():
    def body(b, x):
        return b.op("add", *(b.op("sum", b.op("exp", x), axes=[0]) for _ in range(2)))

    assert ops_of(passes.merge_common_subexpressions(graph_of(body, X))) == ["exp", "sum", "add"]


@pytest.mark.parametrize(
    ("first", "second", "left"), [(0.0, -0.0, 2), (np.nan, np.nan, 1), ([1.0], [[1.0]], 2)]
)
def test_constants_merge_only_if_their_bits_and_shapes_do(first, second, left):
    graph = graph_of(lambda b, x: [b.op("divide", x, b.constant(c)) for c in (first, second)], X)
    merged = passes.merge_common_subexpressions(graph)
    assert ops_of(merged).count("constant") == left
    assert_all_identical(evaluate(merged, [X]), evaluate(graph, [X]))


@each_loop
@each_fusion
def test_results_are_never_merged(native, fuse):
    def body(b, x):
        view = b.op("transpose", b.op("negative", x), axes=[1, 0])
        return b.op("negative", x), b.op("negative", x), view

    first, second, third = run(Code(graph_of(body, X), fuse=fuse, native=native), [X])
    first[...], third[...] = 0, 1
    assert_all_identical([second, first], [-X, np.zeros_like(X)])


@each_loop
def test_each_call_gets_its_own_copy_of_a_constant_result(native):
    def body(b):
        hidden = b.op("negative", b.constant([1.0, 2.0]))
        return b.constant([3.0]), hidden, b.op("index", b.constant([4.0, 5.0]), key=[(1, 1, 1)])

    code = Code(graph_of(body), native=native, fuse=False)
    for _ in range(2):
        results = run(code, [])
        assert [result.tolist() for result in results] == [[3], [-1, -2], [5]]
        for result in results:
            result[...] = 0


def test_constants_fold_through_views_and_guards_that_hold():
    def body(b, x):
        two = b.op("index", b.constant([1.0, 2.0]), key=[1])
        b.node("guard", b.op("equal", two, two), expect=True)
        return b.op("add", x, b.op("square", two))

    constant, add = passes.optimise(graph_of(body, X), None).nodes
    assert (constant.attrs["value"], add.op) == (4, "add")


def test_a_constant_op_that_fails_is_left_to_fail_when_it_runs():
    def body(b):
        b.op("power", b.constant(2), b.constant(-1))
        b.op("solve", b.constant([[0.0]]), b.constant([1.0]))
        b.node("guard", b.constant(False), expect=True)
        return []

    ops = ops_of(passes.optimise(graph_of(body), fusable))
    assert [op for op in ops if op != "constant"] == ["power", "solve", "guard"]


def test_a_large_result_is_not_folded():
    def body(b, x):
        ones = b.op("broadcast", b.constant(1.0), shape=[constant_folding.MAX_ELEMENTS + 1])
        return b.op("add", b.op("exp", ones), x)

    assert "exp" in ops_of(passes.fold_constants(graph_of(body, np.zeros(()))))


def test_a_reduction_ends_a_kernel():
    def softmax(b, x):
        e = b.op("exp", x)
        return b.op("divide", e, b.op("sum", e, axes=[0]))

    assert groups(graph_of(softmax, X)) == [["exp", "sum"], ["divide"]]


def test_a_kernel_does_not_reach_around_an_op_outside_it():
    def body(b, x):
        e = b.op("exp", x)
        return b.op("add", e, b.op("matmul", e, e))

    assert groups(graph_of(body, X[:, :4])) == [["exp"], "matmul", ["add"]]


def test_a_value_that_is_stretched_is_not_computed_for_each_copy():
    graph = graph_of(lambda b, x, row: b.op("add", x, b.op("exp", row)), X, X[0])
    assert groups(graph) == [["exp"], ["add"]]


def test_results_that_read_the_same_input_share_a_kernel():
    assert groups(graph_of(lambda b, x: [b.op("exp", x), b.op("log", x)], X)) == [["exp", "log"]]


def test_a_split_does_not_cut_a_kernel():
    def body(b, x, bias):
        return b.op("multiply", *b.node("split", b.op("add", x, bias), axis=1, sizes=[3, 3]))

    assert groups(graph_of(body, X, X[0])) == ["split", "split", ["add", "add", "multiply"]]


def test_a_guard_does_not_cut_a_run_of_scalar_code():
    def body(b, x):
        square = b.op("square", x)
        b.node("guard", b.op("less", x, square), expect=True)
        return b.op("exp", square)

    assert groups(graph_of(body, np.zeros(()))) == [["square", "less", "exp"], "guard"]


def test_a_guard_stays_ahead_of_an_op_that_can_fail():
    def body(b, k):
        b.node("guard", b.op("greater", k, b.constant(0)), expect=True)
        return b.op("power", k, k)

    assert ops_of(passes.gather_scalar_runs(graph_of(body, np.array(1))))[-2:] == ["guard", "power"]


def test_kernels_stay_within_a_stage():
    b = GraphBuilder()
    e = b.op("exp", b.input("x", "f8", [3]))
    b.next_stage()
    b.output(b.op("log", e))
    assert [len(stage.nodes) for stage in fuse(b.build()).stages] == [1, 1]


def test_a_long_chain_is_cut_into_kernels_of_bounded_size():
    def body(b, x):
        for _ in range(2 * fusion.MAX_NODES + 1):
            x = b.op("negative", x)
        return x

    assert sorted(map(len, groups(graph_of(body, X)))) == [1, fusion.MAX_NODES, fusion.MAX_NODES]


@each_loop
def test_a_write_to_a_result_cannot_reach_its_twin_in_a_later_stage(native):
    b = GraphBuilder()
    x = b.input("x", "f8", X.shape)
    result, twin = b.op("square", x), b.op("square", x)
    b.output(result)
    b.next_stage()
    b.output(b.op("negative", twin))
    state = InterpreterState(Code(b.build(), fuse=False, native=native))
    state.run_stage(X)[0][...] = 7
    assert_all_identical(state.run_stage(), [-(X * X)])
