"""Dimensions, the builder and the verifier."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitinterp import Code, GraphBuilder, GraphError, JitError
from jitinterp.graphs import verify
from jitinterp_ir import Graph, Location, Node, Stage, TensorType, Value
from jitinterp_ir.dims import divide_exactly, evaluate, symbol, symbols_in

n, m = symbol("n"), symbol("m")


def test_equal_polynomials_are_equal_dimensions():
    assert (n + 1) * (n - 1) == n * n - 1
    assert {n * m + 2, 2 + m * n} == {m * n + 2}
    assert (2 * n + 5) // 2 == n + 2
    assert n + 1 != n


def test_symbols_that_cancel_leave_an_int():
    assert [(type(dim), dim) for dim in (n + 3 - n, n * 0)] == [(int, 3), (int, 0)]


def test_only_a_bare_symbol_has_a_name():
    assert [dim.name for dim in (n, n + 1, 2 * n, n * m, n // 2)] == ["n", None, None, None, None]


def test_symbols_are_found_in_quotients_and_tuples():
    assert symbols_in((1, None, ((n + 1) // 2, "k"), (m,))) == {"n", "m"}


def test_exact_division():
    assert divide_exactly(n * n - 1, n + 1) == n - 1
    assert divide_exactly(6 * n * m, 2 * m) == 3 * n
    assert [divide_exactly(n + 1, divisor) for divisor in (2, m, 0)] == [None] * 3


expressions = st.recursive(
    st.sampled_from(["n", "m", "2", "3", "-1"]),
    lambda parts: (
        st.builds("({} {} {})".format, parts, st.sampled_from("+-*"), parts)
        | st.builds("({} // {})".format, parts, st.sampled_from([1, 2, 3, -2]))
    ),
    max_leaves=8,
)


@settings(derandomize=True, database=None, deadline=None)
@given(expressions, st.integers(0, 20), st.integers(0, 20))
def test_symbolic_arithmetic_agrees_with_integers(expression, a, b):
    dim, sizes = eval(expression, {"n": n, "m": m}), {"n": a, "m": b}
    assert evaluate(dim, sizes) == eval(expression, dict(sizes))
    assert eval(str(dim), {"n": n, "m": m}) == dim


@pytest.mark.parametrize("name", ["", "1n", "a b", "ñ", "None"])
def test_a_symbol_needs_a_plain_name(name):
    with pytest.raises(GraphError, match="ASCII identifier"):
        symbol(name)


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("O", []), (">f8", []), ("f8", [-1]), ("f8", [2.0]), ("f8", [True]), ("f8", [1] * 33)],
)
def test_bad_types_are_refused(dtype, shape):
    with pytest.raises(GraphError):
        GraphBuilder().input("x", dtype, shape)


def test_the_builder_infers_types_and_records_lines():
    b = GraphBuilder("f")
    x = b.input("x", "float32", ["n", np.int64(4)])
    b.location = Location("model.py", 7)
    left, right = b.node("split", x, axis=1, sizes=[1, 3])
    b.output(b.op("less", left, right), b.op("concatenate", x, x, axis=0))
    b.next_stage()
    b.output(b.op("reshape", x, shape=[2, 2, "n"]))
    graph = b.build()
    assert [str(v.type) for v in graph.outputs] == ["bool[n, 3]", "f32[2*n, 4]", "f32[2, 2, n]"]
    assert [len(stage.nodes) for stage in graph.stages] == [3, 1]
    assert next(graph.nodes).describe() == "split at model.py:7"


def test_a_constant_is_a_read_only_copy():
    array, b = np.zeros(3), GraphBuilder()
    b.constant(array)
    array[0] = 1
    held = next(b.build().nodes).attrs["value"]
    assert held.tolist() == [0, 0, 0]
    assert not held.flags.writeable


@pytest.mark.parametrize(
    ("op", "operands", "attrs", "complaint"),
    [
        ("frobnicate", "x", {}, "no op called"),
        ("add", "x", {}, "takes 2 inputs"),
        ("add", "xi", {}, "cast the inputs to float64"),
        ("add", "xs", {}, "do not broadcast"),
        ("invert", "x", {}, "not defined for float64"),
        ("exp", "x", {"axis": 0}, "axis"),
        ("where", "xxx", {}, "must be bool"),
        ("copy", "x", {"order": "F"}, "'C' or 'K'"),
        ("sum", "x", {}, "axes"),
        ("sum", "x", {"axes": [-1]}, "not in range"),
        ("sum", "x", {"axes": [0, 0]}, "repeat"),
        ("sum", "x", {"axes": [1, 0]}, "ascend"),
        ("max", "e", {"axes": [0]}, "empty axis"),
        ("any", "x", {"axes": [0]}, "takes bool"),
        ("index", "x", {"key": [0]}, "does not cover"),
        ("index", "x", {"key": [2, 0]}, "out of bounds"),
        ("index", "x", {"key": [0, (1, 1, 3)]}, "out of bounds"),
        ("index", "x", {"key": [0, (1, -1, 3)]}, "out of bounds"),
        ("index", "x", {"key": [0, (0, 0, 3)]}, "not a position"),
        ("split", "x", {"axis": 1, "sizes": [1, 1]}, "do not add up"),
        ("split", "x", {"axis": 1, "sizes": [4, -1]}, "not a valid dimension"),
        ("reshape", "x", {"shape": [7]}, "cannot turn"),
        ("transpose", "x", {"axes": [0]}, "not a permutation"),
        ("broadcast", "x", {"shape": [3]}, "cannot stretch"),
        ("concatenate", "xs", {"axis": 0}, "does not fit"),
        ("concatenate", "xi", {"axis": 0}, "add a cast"),
        ("stack", "", {"axis": 0}, "one type"),
        ("matmul", "xx", {}, "inner sizes"),
        ("solve", "xx", {}, "not square"),
        ("guard", "x", {"expect": True}, r"takes bool\[\]"),
    ],
)
def test_an_ill_typed_node_is_refused_and_leaves_no_trace(op, operands, attrs, complaint):
    b = GraphBuilder()
    types = {"x": ("f8", [2, 3]), "i": ("i8", [2, 3]), "s": ("f8", ["n"]), "e": ("f8", [0])}
    values = {name: b.input(name, *kind) for name, kind in types.items()}
    with pytest.raises(GraphError, match=complaint) as caught:
        b.node(op, *map(values.get, operands), **attrs)
    assert op in str(caught.value)
    assert isinstance(caught.value, JitError)
    assert not list(b.build().nodes)


def test_the_builder_takes_only_its_own_values():
    b = GraphBuilder()
    x = b.input("x", "f8", [4])
    with pytest.raises(GraphError, match="wrap it with constant"):
        b.op("add", x, 1.0)
    with pytest.raises(GraphError, match="another builder"):
        GraphBuilder().output(x)
    with pytest.raises(GraphError, match="2 outputs"):
        b.op("split", x, axis=0, sizes=[2, 2])
    assert not list(b.build().nodes)


def vector(name=None, size=3):
    return Value(TensorType.of("f8", [size]), name)


def stage(inputs=(), nodes=(), outputs=()):
    return Stage(tuple(inputs), tuple(nodes), tuple(outputs))


x, y, z = vector("x"), vector(), vector()
exp = Node("exp", (x,), (y,), location=Location("model.py", 3))
size = Node("size", (), (Value(TensorType.of("i8", [])),), {"dim": n})
capturing = Graph("kernel", (stage([], [exp], [y]),))


@pytest.mark.parametrize(
    ("stages", "complaint"),
    [
        ([], "at least one stage"),
        ([stage([y])], "needs a name"),
        ([stage([x]), stage([vector("x")])], "two inputs are named 'x'"),
        ([stage([x], [exp, exp])], "exp at model.py:3 defines a value a second time"),
        ([stage([x], [Node("exp", (y,), (z,)), exp])], "not defined before it"),
        ([stage([], [exp]), stage([x])], "not defined before it"),
        ([stage([x], [], [y]), stage([], [exp])], "stage 0 returns a value that is not defined"),
        ([stage([x], [replace(exp, outputs=(vector(size=4),))])], r"gives \[f64\[3\]\], but"),
        ([stage([x], [replace(exp, op="invert")])], r"invert.*\(at model.py:3\)"),
        ([stage([vector("v", n + 1)])], "'n', which no input binds"),
        ([stage([], [size]), stage([vector("v", n)])], "'n', which no input binds"),
        ([stage([x], [Node("fused", (), (z,), {"body": capturing})])], "not defined before it"),
    ],
)
def test_the_verifier_finds_each_broken_invariant(stages, complaint):
    for check in (verify, Code):
        with pytest.raises(GraphError, match=complaint):
            check(Graph("g", tuple(stages)))


def test_a_dtype_of_none_means_the_default_and_not_float64():
    b = GraphBuilder()
    x = b.input("x", "f4", [3])
    assert b.op("sum", x, axes=[0], dtype=None).dtype == np.float32
    with pytest.raises(GraphError, match="cast"):
        b.op("cast", x, dtype=None)


def test_a_read_only_view_is_copied_too():
    array, b = np.zeros(3), GraphBuilder()
    b.op("constant", value=np.broadcast_to(array, 3))
    array[0] = 1
    assert next(b.build().nodes).attrs["value"].tolist() == [0, 0, 0]


@pytest.mark.parametrize("shape", ["batch", 3])
def test_a_shape_needs_its_brackets(shape):
    with pytest.raises(GraphError, match="a list of sizes"):
        GraphBuilder().input("x", "float64", shape)


def test_a_size_can_be_given_by_its_name():
    b = GraphBuilder()
    assert b.input("x", "float64", ["n"]).shape == b.op("iota", size="n").shape


def test_a_graphs_name_is_text():
    with pytest.raises(GraphError, match="name must be a string"):
        GraphBuilder(3).build()
