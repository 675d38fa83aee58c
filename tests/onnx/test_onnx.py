"""`export_onnx`: the model's interface, control flow, gradients, workloads, files and errors."""

import math
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings

import jitinterp
from graph_helpers import evaluate
from jitinterp import (
    ExportError,
    GraphBuilder,
    cond,
    export_onnx,
    grad,
    hessian,
    jacobian,
    parse,
    python_op,
    scan,
    trace,
    while_loop,
)
from jitinterp.kernels.expressions import ELEMENTARY
from jitinterp.testing import graphs
from networks import NETWORKS
from onnx_helpers import assert_close, check, onnx, runner, session_of
from oracle import normal
from workloads import LARGE, SMALL

N = {"x": {0: "n"}}
WORKLOADS = SMALL | LARGE
BATCHED = {
    "add": "a b",
    "lstm_cell": "x h c",
    "lstm_batch": "x h c",
    "logistic_loss": "x y",
    "gravity": "position mass",
    "polynomial": "a b c",
    "gelu": "x",
    "haversine": "lat1 lon1 lat2 lon2",
    "lognormal_loglik": "x mu sigma",
    "softmax": "x",
    "layer_norm": "x",
    "pairwise_distance": "a",
    "rosenbrock": "x",
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload(name):
    f, make_arguments = WORKLOADS[name]
    args = make_arguments()
    if name in LARGE and name != "lstm_batch":
        args = [x[(slice(40),) * x.ndim].copy() for x in args]
    check(f, args)
    if batched := BATCHED.get(name, "").split():
        pairs = list(zip(f.__code__.co_varnames, args, strict=False))
        calls = [
            [np.resize(x, (n, *x.shape[1:])) if key in batched else x for key, x in pairs]
            for n in (6, 1, 19)
        ]
        check(f, *calls, dynamic_axes={key: {0: "batch"} for key in batched})


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.too_slow],
)
@given(graphs(max_stages=2))
def test_random_graphs(case):
    """An op that may round otherwise is checked alone, and NumPy goes on from the model's value."""
    graph, inputs = case
    inexact = {*ELEMENTARY, "sum", "prod", "max", "min", "matmul", "solve", "det", "accumulate"}
    shown = [v for node in graph.nodes for v in node.outputs if v.dtype.kind == "f"]
    *earlier, last = graph.stages
    graph = replace(graph, stages=(*earlier, replace(last, outputs=(*last.outputs, *shown))))
    got = runner(graph)(*inputs)
    found = dict(zip(graph.outputs, got, strict=True))

    def amend(node, operands, results):
        if not node.outputs or node.outputs[0].dtype.kind != "f":
            return results
        ours = [found.get(value, x) for value, x in zip(node.outputs, results, strict=True)]
        sizes = np.concatenate([[1.0], *(abs(x.astype(float)).ravel() for x in operands)])
        is_tame = ((sizes == 0) | ((sizes > 1e-4) & (sizes < 1e4))).all()
        for mine, theirs in zip(ours, results, strict=True):
            info = np.finfo(results[0].dtype)
            if node.op not in inexact or node.op in ("max", "min"):
                np.testing.assert_array_equal(mine, theirs, node.op, strict=True)
            elif node.op in ELEMENTARY:
                least = 8 * info.eps if node.op.startswith("logadd") else info.tiny
                np.testing.assert_allclose(mine, theirs, 8 * info.eps, least, err_msg=node.op)
            elif is_tame:
                tolerance = 1000 * info.eps
                np.testing.assert_allclose(mine, theirs, tolerance, tolerance * sizes.max() ** 2)
        return ours

    for ours, theirs in zip(got, evaluate(graph, inputs, amend), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_the_interface():
    weights = normal(3, 2)

    def f(output_0, constant_0, add_2):
        y = output_0[1:] @ weights + constant_0 * add_2
        return y, y, output_0, 2.5, y[y > 0]

    args, axes = (normal(4, 3), normal(2), 0.5), {"output_0": {0: "n"}}
    check(f, args, (normal(1, 3), normal(2), 2.0), dynamic_axes=axes)
    model = export_onnx(trace(f, *args, dynamic_axes=axes))
    assert (model.ir_version, model.opset_import[0].version) == (8, 18)
    assert [x.name for x in model.graph.input] == ["output_0", "constant_0", "add_2"]
    assert [x.name for x in model.graph.output][:2] == ["output_0_", "output_1"]
    assert model.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "n - 1"
    assert any(x.raw_data == weights.tobytes() for x in model.graph.initializer)
    assert not any(__file__ in node.name for node in model.graph.node)


def test_outputs_take_the_names_that_are_given():
    def f(x, y):
        y += 1
        return x + y, x * 2

    graph = trace(f, normal(3), normal(3))
    model = export_onnx(graph, output_names=["add_1", "y_updated"])
    onnx.checker.check_model(model, full_check=True)
    assert [x.name for x in model.graph.output] == ["add_1", "y_updated", "y_updated_"]
    got = session_of(model.SerializeToString())(np.ones(3), np.full(3, 4.0))
    assert [x[0] for x in got] == [6, 2, 5]
    for names, message in [
        (["a"], "needs 2 output names, but got 1"),
        (["a", "a"], "another output has"),
        (["a", "x"], "an input has"),
        (["a", ""], "empty"),
        (["a", "\udc80"], "not Unicode"),
    ]:
        with pytest.raises(ExportError, match=message):
            export_onnx(graph, output_names=names)
    for names in ("ab", ["a", 1], {"a", "b"}):
        with pytest.raises(TypeError, match="list of strings"):
            export_onnx(graph, output_names=names)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_is_made_of_the_runtimes_own_ops(name):
    f, shape = NETWORKS[name]
    calls = [[normal(batch, *shape, dtype=np.float32)] for batch in (5, 1, 0)]
    check(f, *calls, dynamic_axes=N)
    graph = trace(f, *calls[0], dynamic_axes=N)
    ops = [node.op_type for node in export_onnx(graph).graph.node]
    sizes = {"Shape", "Gather", "Unsqueeze", "Concat", "Reshape", "Identity"}
    assert not {"If", "Loop"} & set(ops)
    assert sum(op not in sizes for op in ops) <= 1.5 * len(list(graph.nodes))


def shift(x):
    x[1:] = x[:-1]
    x[x > 1] = 1
    x[::2] *= 2


def halve(x):
    return while_loop(lambda v: np.sum(v * v) > 1e-3, lambda v: v / 2, x)


def running(x):
    return scan(lambda c, row: (np.tanh(c + row), c * row), np.zeros(3), x)


def nested(x):
    def step(c, row):
        return cond(row.sum() > 0, lambda v: halve(v + row), lambda v: np.sin(v) - row, c), c.sum()

    return scan(step, np.ones(3), x)


def loss(x):
    return np.sum(np.sqrt(np.maximum(x, 0)) * np.tanh(x[::-1])) + running(x)[1].sum()


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (x[::-1], x[::2, ::-2], x.T.reshape(-1), x[len(x) // 2 :], -x),
        lambda x: (x[x > 0], x[x[:, 0] > 0].sum(0), np.nonzero(x > 0)),
        lambda x: np.arange((x > 0).sum()),
        lambda x: (x.sum(0), x.prod(0), (x > 0).all(0), (x > 0).sum(0), (x > 0).prod(0)),
        lambda x: (x.mean(0), x.max(1), x.argmin(1), np.sort(x, 0), np.sort(x), x.cumprod(0)),
        lambda x: (x @ x.T, x.T @ x, x @ np.ones(3), x[:, 0] @ x, x.cumsum(0)),
        lambda x: np.split(x, 3, 1),
        lambda x: np.linalg.solve(x @ x.T + np.eye(len(x)), x),
        lambda x: np.linalg.det(x[:, :, None] * x[:, None] + np.eye(3)),
        lambda x: np.linalg.cholesky(x[:, :, None] * x[:, None] + np.eye(3)),
        lambda x: (np.unique(x.round(), True, True, True), np.isin(x.round(), [0, 1])),
        lambda x: (np.median(x, 1), np.quantile(x, [0.1, 1], axis=1, keepdims=True)),
        lambda x: cond(x.sum() > 0, lambda v: v, lambda v: v * 2, x),
        halve,
        running,
        nested,
        grad(loss),
        jacobian(lambda x: np.tanh(x).sum(0) * 2),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_dynamic_sizes(f):
    graph = trace(f, normal(5, 3), dynamic_axes=N)
    run, code = runner(graph), jitinterp.Code(graph, fuse=False, native=False)
    for n in (5, 8, 2, 1, 0):
        x = normal(n, 3, seed=n)
        try:
            want = code(x)
        except jitinterp.RunError:
            assert n < 2
            with pytest.raises(Exception, match="holds only if"):
                run(x)
        else:
            assert_close(run(x), want if isinstance(want, tuple) else [want])


def test_gradients_match_their_functions():
    f = SMALL["rosenbrock"][0]
    for derivative in (grad(f), hessian(f), jacobian(lambda x: np.cumsum(x) * x[::-1])):
        check(derivative, [normal(5)], [normal(5, seed=1)])


def test_a_write_to_an_argument_is_a_further_output():
    check(shift, [normal(6)], [normal(9)], dynamic_axes=N)
    assert [x.name for x in export_onnx(trace(shift, normal(6))).graph.output] == ["x_updated"]

    def overlap(x):
        x[::2] = x[:4]
        x[:] = x[::-1]

    check(overlap, [normal(8)])


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i4", "i1", "u8", "bool"])
def test_repeated_indices_combine(dtype):
    def f(x, i, y):
        np.maximum.at(x, i, y)
        np.multiply.at(x, i, y)
        np.add.at(x, i, y)

    x, y = (abs(normal(3, 2, seed=seed) * 9).astype(dtype) for seed in (0, 1))
    check(f, [x, np.array([0, 0, -1]), y])


def test_an_axis_stretches_to_nothing():
    def f(x):
        y = x.copy()
        y[:0] = x
        return y, np.broadcast_to(x, (0, 3))

    check(f, [normal(1, 3)])


def test_deep_nesting():
    def nest(depth):
        def f(x):
            return cond(x > depth, lambda v: v, nest(depth - 1), x) if depth else x + 1

        return f

    check(nest(30), [0.5], [9.5])
    with pytest.raises(ExportError, match="nested"):
        export_onnx(trace(nest(31), 0.5))


def test_stages_join():
    b = GraphBuilder()
    squares = b.op("square", b.input("x", "float64", ["n"]))
    b.output(b.op("sum", squares, axes=[0]))
    b.next_stage()
    b.output(b.op("multiply", squares, b.input("k", "float64", ["n"])))
    total, scaled = runner(b.build())(np.arange(3.0), np.full(3, 2.0))
    assert (total, scaled.tolist()) == (5, [0, 2, 8])


def test_the_optimiser_narrows_nothing():
    def f(a, b):
        narrowed = a.astype(np.float32).astype(float), a.astype(np.float16).astype(float)
        return (a * 0.1) @ b, (a @ b) / 3, 1 / a * b, a * (1 + 1e-12), a + 1e-50, *narrowed

    a, b = np.diag([1.1, 2.3]) + 1e-60, np.eye(2) * 3
    for got, want in zip(runner(trace(f, a, b))(a, b), f(a, b), strict=True):
        np.testing.assert_allclose(got, want, rtol=4e-16)


def test_half_precision_rounds_at_each_step():
    x = normal(200, dtype=np.float16)
    f = lambda x: (x * x + x) * x - x / 3  # noqa: E731
    np.testing.assert_array_equal(runner(trace(f, x))(x)[0], f(x), strict=True)


def test_integer_reductions_are_exact():
    x = np.array([[2**62 + 1, 3, -5], [2**31, 2**53 + 1, 7]])
    for y in (x, x.astype(np.uint64), x.astype(np.int16), x > 4):
        check(lambda x: (x.sum(), x.prod(0), x.max(1), x.argmin(), np.sort(x), x @ x.T, x**3), [y])


@pytest.mark.parametrize(
    ("f", "good", "bad"),
    [
        (lambda t: math.sqrt(t), [4.0], [-4.0]),
        (lambda t: 1 / t, [4.0], [0.0]),
        (lambda t: [math.log(t), t][1], [4.0], [0.0]),
        (lambda a: np.linalg.inv(a), [np.eye(2)], [np.ones((2, 2))]),
        (lambda a: np.linalg.cholesky(a), [np.eye(2)], [-np.eye(2)]),
        (lambda k: 2**k, [np.array([1])], [np.array([-1])]),
        (lambda i: np.eye(3)[0 * i, i], [np.array([-3])], [np.array([3])]),
    ],
)
def test_the_model_fails_where_python_raises(f, good, bad):
    run = check(f, good)
    with pytest.raises(Exception, match="the model holds only if"):
        run(*bad)


def refuses_negatives(x):
    if np.any(x < 0):
        raise ValueError(f"{x.min()} is negative")
    return np.sqrt(x)


def with_a_real_assert():
    """pytest rewrites those of this file."""
    text = "def f(x):\n assert x.min() >= 0 and np.isfinite(x).all(), 'too low'\n return x + 1"
    exec(compile(text, "asserts.py", "exec"), names := {"np": np})
    return names["f"]


def refuses_either(x):
    if np.isnan(x).any() or x[0] < 0:
        raise ValueError
    return x


def refuses_outside(x):
    if not 0 <= x[0] <= 9:
        raise ValueError
    return x


def returns_early(x):
    if x.min() >= 0:
        return x * 2
    raise ValueError


def checks_each(x):
    for k in range(2):
        x = refuses_negatives(x) + k
    return x


@pytest.mark.parametrize(
    "f",
    [
        *(refuses_negatives, refuses_either, refuses_outside, returns_early, checks_each),
        with_a_real_assert(),
        grad(lambda x: refuses_negatives(x).sum()),
    ],
)
def test_a_check_that_raises_fails_at_run_time(f):
    run = check(f, [np.array([1.0, 2])], [np.array([3.0, 4, 5])], dynamic_axes=N)
    with pytest.raises(Exception, match=r"holds only if the function's check passes.*py:\d+"):
        run(np.array([-1.0, 2]))


def test_a_branch_is_not_taken_for_a_check():
    def both(x):
        if x[0] < 0 and x[1] < 0:  # the model would fail where only the first holds
            raise ValueError
        return x

    def caught(x):
        try:
            if x[0] < 0:
                raise ValueError
        except ValueError:
            return -x
        return x

    for f in (both, caught):
        with pytest.raises(ExportError, match="branch on a value"):
            export_onnx(trace(f, np.ones(2)))


def test_the_model_fails_on_sizes_that_the_graph_excludes():
    run = check(lambda x, y: x[2] + x * y, [normal(4)] * 2, dynamic_axes=N | {"y": {0: "n"}})
    with pytest.raises(Exception, match="axis 0 of y has size n"):
        run(normal(4), normal(1))
    with pytest.raises(Exception, match=r"holds only if|Reshape"):
        run(normal(2), normal(2))


def raising(x):
    with np.errstate(divide="raise"):
        return 1 / x


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, "guard at .*branch on a value.*np.where"),
        (lambda x: abs(x * 1j), "at .*complex.*separate"),
        (lambda x: np.fft.fftfreq(3) * np.i0(x), "python at .*np.i0.*outside"),
        (lambda x: np.quantile(x, 0.5, method="lower"), "np.quantile with these options"),
        (lambda x, op=python_op(np.sort): op(x), "python at .*runs in Python"),  # noqa: B008
        (lambda x, rng=np.random.default_rng(0): x + rng.random(3), "draw at .*argument"),  # noqa: B008
        (raising, "errstate"),
    ],
)
def test_what_cannot_be_exported(f, message, tmp_path):
    with pytest.raises(ExportError, match=message) as caught:
        export_onnx(trace(lambda x: f(x), normal(3)), tmp_path / "model.onnx")
    assert "test_onnx.py:" in str(caught.value)
    assert list(tmp_path.iterdir()) == []


def test_misuse(monkeypatch):
    with pytest.raises(TypeError, match="trace"):
        export_onnx(np.sin)
    with pytest.raises(ExportError, match="no outputs"):
        export_onnx(parse("graph g { stage(%x: f64[2]) { return() } }"))
    with pytest.raises(ExportError, match="complex"):
        export_onnx(trace(lambda z: z, np.ones(2, complex)))
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ExportError, match="pip install onnx"):
        export_onnx(trace(np.sin, normal(2)))


def test_files_and_external_data(tmp_path, monkeypatch):
    from jitinterp.onnx import storage

    path, x = tmp_path / "model.onnx", normal(40)

    def export(seed):
        a, b = normal(40, 40, seed=seed), normal(40, 40, seed=seed + 9)
        model = export_onnx(trace(lambda x: x @ a @ b + 1, x), path)
        onnx.checker.check_model(path, full_check=True)
        for source in (str(path), model.SerializeToString()):
            assert_close(session_of(source)(x), [x @ a @ b + 1])
        return {file.name: file.read_bytes() for file in tmp_path.iterdir()}

    assert list(export(0)) == ["model.onnx"]
    monkeypatch.setattr(storage, "MAX_EMBEDDED", 1000)
    first = export(0)
    assert len(first) == 2 and len(first["model.onnx"]) < 4000
    assert export(0) == first
    second = export(1)
    assert len(second) == 2 and second.keys() != first.keys()

    def replacing(target, original=storage.replacing):
        if target == path:
            raise OSError("the disk is full")
        return original(target)

    monkeypatch.setattr(storage, "replacing", replacing)
    with pytest.raises(OSError, match="full"):
        export(2)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == second


def test_names_that_are_not_unicode():
    text = 'graph g { stage(%x: f64[3]) { %0: f64[3] = exp(%x) @ "a\\udc80.py":1 return(%0) } }'
    assert export_onnx(parse(text)).graph.node[0].name.endswith("a\ufffd.py:1")
    with pytest.raises(ExportError, match="not Unicode"):
        export_onnx(parse(text.replace("%x", '%"\\udc80"')))
