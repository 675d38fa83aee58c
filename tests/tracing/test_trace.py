import numpy as np
import pytest

from jitinterp import Code, RunError, TraceError, parse, trace
from oracle import assert_same, normal
from workloads import LARGE, SMALL

X = normal(4, 3)


def test_inputs_are_the_flattened_arrays_and_floats_in_signature_order():
    def f(x, n, params, unused, *, gain, bias):
        return {"y": (x * params["w"][0] + params["w"][1]) * gain + bias, "n": n, "none": None}

    graph = trace(f, X, 3, {"w": (X, 2.0)}, X[0], kwargs={"bias": X, "gain": 0.5})
    names = ["x", "params['w'][0]", "params['w'][1]", "unused", "gain", "bias"]
    assert [value.name for value in graph.inputs] == names
    y, n = Code(graph, native=False)(X, -X, 3.0, X[0], 2.0, X)
    assert_same(y, (X * -X + 3) * 2 + X)
    assert n == 3


def test_captured_values_are_copied_in():
    table = np.ones(3)
    code = Code(trace(lambda x: x + table, X))
    table[:] = 5
    assert_same(code(X), X + 1)


def test_nodes_know_their_source_line():
    def f(x):
        return np.exp(x)

    (node,) = trace(f, X).nodes
    assert node.location == (__file__, f.__code__.co_firstlineno + 1)


@pytest.mark.parametrize("name", SMALL)
def test_traces_print_and_parse_back(name):
    f, make_arguments = SMALL[name]
    text = str(trace(f, *make_arguments()))
    assert str(parse(text)) == text


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("example", [1, 4])
@pytest.mark.parametrize(
    "f",
    [
        LARGE["softmax"][0],
        lambda x: x - x.mean(axis=0) / len(x),
        lambda x: (x[1:] - x[:-1]).reshape(-1),
        lambda x: np.concatenate([x[::2], x[::-1], np.zeros((x.shape[0] + 1, 3))]),
        lambda x: x @ x.T + x[-1, 0],
    ],
)
def test_a_dynamic_axis_serves_other_sizes(f, example, native):
    graph = trace(f, X[:example], dynamic_axes={"x": {0: "batch"}})
    assert "batch" in str(graph.inputs[0].type)
    code = Code(parse(str(graph)), native=native, fuse=False)
    for size in (1, 2, 5, 8):
        x = normal(size, 3)
        assert_same(code(x), f(x))


def test_a_branch_on_a_value_is_checked_when_the_graph_runs():
    code = Code(trace(lambda x: x if x.sum() > 0 else -x, np.ones(2)))
    assert_same(code(np.ones(2) * 3), np.ones(2) * 3)
    with pytest.raises(RunError, match=r"guard at .*test_trace.py:\d+"):
        code(-np.ones(2))


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"z": {0: "n"}}, "names 'z', but the inputs are: x, y"),
        ({"x": {2: "n"}}, "no axis 2"),
        ({"x": {0: "n", 1: "n"}}, "'n' is both 4 and 3"),
        ({"x": {0: "two words"}}, "identifier"),
        ({"x": [0]}, "must map axes to names"),
    ],
)
def test_bad_dynamic_axes_are_named(axes, message):
    with pytest.raises(ValueError, match=message):
        trace(lambda x, y: x + y, X, X, dynamic_axes=axes)


def test_an_axis_that_cannot_vary_is_refused():
    with pytest.raises(TraceError, match="only if the dynamic size n is 4"):
        trace(lambda x, y: x + y, X, X, dynamic_axes={"x": {0: "n"}})


def test_errors():
    with pytest.raises(TraceError, match="print"):
        trace(lambda x: print(x), X)
    with pytest.raises(ValueError, match="could not be broadcast"):
        trace(lambda x: x + x.T, X)
