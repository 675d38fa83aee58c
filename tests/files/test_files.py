"""`save` and `load`: what survives, and what is refused."""

import os
import pickle
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest

from file_helpers import SAMPLE, SAMPLE_TEXT, fingerprint, seal, split
from function_cases import CASES
from graph_helpers import assert_all_identical, graph_of, programs, run
from jitinterp import (
    Code,
    FormatError,
    GraphBuilder,
    JitError,
    ParseError,
    RunError,
    cond,
    grad,
    load,
    parse,
    python_op,
    save,
    scan,
    trace,
    while_loop,
)
from jitinterp.files import limits, tensors
from jitinterp.files.atomic import replacing
from jitinterp.files.container import Contents
from jitinterp.files.encode import GraphWriter
from jitinterp.ops import listed, named
from jitinterp.tracing.recording.rules import RULES
from jitinterp_ir import Graph, Location, Node, Opaque, Stage, TensorType, Value
from jitinterp_ir.dims import symbol
from storage_samples import PLAN_SAMPLE, WORKSPACE_SAMPLE

special = pytest.importorskip("scipy.special")
posix = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")
X = np.array([[1.0, 2.0], [3.0, 3.0], [5.0, 6.0]])
FLAG = TensorType(np.dtype(bool), ())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.jit"


def round_trip(graph, path):
    save(graph, path)
    loaded = load(path)
    assert fingerprint(loaded) == fingerprint(graph) == fingerprint(parse(str(graph)))
    return loaded


def refused(path, data, cause):
    path.write_bytes(data)
    with pytest.raises(FormatError, match=cause) as caught:
        load(path)
    assert str(path) in str(caught.value)


@pytest.mark.parametrize("native", [False, True])
def test_the_sample_of_version_1_always_loads(native):
    """Never write this file again. A new version gets a sample of its own."""
    graph = load(SAMPLE)
    assert fingerprint(graph) == fingerprint(parse(SAMPLE_TEXT))
    expected = [
        np.array([[2.0], [6.0]]),
        np.array([3, 3, 5, 6], np.float32),
        np.array([3.0, 3.0]),
        np.array([1, 1, 2, 1, 1]),
        np.array([[0.0, 0.0], [3, 3], [5, 6]]),
        np.array([12.0, 14.0]),
        np.array([[3.0, 3.0], [4, 5], [7, 8]]),
        np.array(0.5),
        np.array([0x8000, 0x7C00, 0x7E01, 1], np.uint16).view(np.float16),
        np.array([1 - 2j], np.complex64),
        np.array([True, False]),
        np.array([2**64 - 1], np.uint64),
        np.empty((0, 3), np.int8),
        np.array(8),
    ]
    outputs = run(Code(graph, fuse=False, native=native), [X, 2.5, True])
    assert fingerprint(tuple(outputs)) == fingerprint(tuple(expected))
    with pytest.raises(RunError, match=r"model\.py:4.*the scale is positive"):
        Code(graph, native=False)(X, -1.0)


def test_the_bytes_are_as_documented_and_reproducible(path):
    save(load(SAMPLE), path)
    assert path.read_bytes() == SAMPLE.read_bytes() == seal(*split(SAMPLE.read_bytes()))


@pytest.mark.filterwarnings("ignore")
def test_every_function_survives(path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda file: None)
    for case in CASES:
        if case.name != "np.result_type":  # a graph cannot return a dtype
            args = case.arguments()
            graph = trace(case.function, *args)
            loaded = round_trip(graph, path)
            if any(node.op == "python" for node in graph.nodes):
                inputs = [x for x in args if isinstance(x, np.ndarray | float)]
                results = [run(Code(g, native=False), inputs) for g in (loaded, graph)]
                assert_all_identical(*results)


def looping(x):
    total, rows = scan(lambda total, row: (total + row, total * row), x[0], x)
    total = while_loop(lambda t: t.sum() < 100, lambda t: t * 2, total)
    return cond(total[0] > 3, np.sin, np.cos, rows) + total


def writing(x):
    x[1:] += x[:-1]


@pytest.mark.parametrize(
    "f",
    [
        looping,
        writing,
        lambda x: grad(lambda x: np.tanh(x @ x.T).sum() + x[x > 2].sum())(x),
        lambda x: grad(lambda x: (special.gammaln(x) + special.psi(x)).sum())(x),
        lambda x: special.sici(x),
        lambda x: np.linalg.qr(x.T),
        lambda x: np.fft.fft(x.T, n=4, norm="ortho"),
        lambda x: np.histogram(x, bins=[0, 2.5, np.inf], density=False),
        lambda x: np.pad(x, ((1, 0), (0, 2)), mode="median"),
        lambda x: np.geomspace(x[0], x[1], 3, dtype=np.float32),
    ],
)
def test_a_loaded_graph_gives_the_same_answer(f, path):
    graph = trace(f, X.copy())
    loaded, expected = round_trip(graph, path), run(Code(graph, native=False), [X.copy()])
    for code in (Code(loaded, fuse=False), pickle.loads(pickle.dumps(Code(loaded, native=False)))):
        assert_all_identical(run(code, [X.copy()]), expected)


def test_a_new_process_loads_it():
    script = "import sys, jitinterp; print(ascii(jitinterp.load(sys.argv[1]).name))"
    printed = subprocess.check_output([sys.executable, "-c", script, SAMPLE], text=True)
    assert printed.strip() == ascii("sample é")


def test_tensors_stream_outside_the_message_and_are_stored_once(path, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 500)
    monkeypatch.setattr(tensors, "CHUNK_BYTES", 1000)
    b, array = GraphBuilder(), np.arange(10_001.0)
    array.flags.writeable = False
    b.output(b.op("constant", value=array), b.op("constant", value=array))
    round_trip(b.build(), path)
    assert array.nbytes < path.stat().st_size < array.nbytes + 500


def test_a_bool_is_stored_as_0_or_1(path):
    save(graph_of(lambda b: b.constant(np.array([0, 7], np.uint8).view(bool))), path)
    assert Code(load(path), native=False)().tobytes() == b"\0\1"
    refused(path, seal(split(path.read_bytes())[0], b"\0\7"), "neither 0 nor 1")


def test_no_text_from_a_file_reaches_a_kernel(path):
    b = GraphBuilder("marked\nimport os")
    b.location = Location("marked\n'''", 1)
    x = b.input("marked\n'''", "float64", ["marked"])
    total = b.op("sum", b.op("add", b.op("square", x), x), axes=[0])
    b.node("guard", b.op("equal", total, total), expect=True, reason="marked\n")
    b.output(total)
    code = Code(round_trip(b.build(), path))
    code(np.ones(5000))
    kernels = "".join(programs(code)[0].kernels)
    assert kernels and "marked" not in kernels


# Damaged files


def test_foreign_and_too_new_files(path):
    message, elements = split(data := SAMPLE.read_bytes())
    refused(path, b"", "is empty")
    refused(path, pickle.dumps(X), "not a jitinterp file")
    refused(path, SAMPLE_TEXT.encode(), r"parse\(\)")
    refused(path, data + b"\0", "after its end")
    refused(path, seal(message, elements, version=2), "version, 2, is too new")
    refused(path, seal(message.SerializeToString() + b"\x88\x01\x00", elements), "too new")
    refused(path, seal(b""), "no content")
    refused(path, seal(b"\xff"), "ill-formed")
    assert issubclass(FormatError, JitError) and issubclass(FormatError, ValueError)


def test_every_cut_and_every_altered_byte_is_found(path):
    save(trace(lambda x: x + X, X), path)
    data = path.read_bytes()
    for place in range(1, len(data)):
        refused(path, data[:place], "cut short")
        refused(path, data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :], "cannot load")


def node_of(message, op):
    graphs = message.graphs.graphs
    return next(n for g in graphs for stage in g.stages for n in stage.nodes if n.op == op)


def call_a_ufunc(message):
    """A `python` node would pass it further inputs, which it would take for outputs."""
    node = node_of(message, "ufunc")
    node.op = "python"
    node.attributes.add(name="types").value.tuple.SetInParent()


def function_of(message, op):
    return node_of(message, op).attributes[0].value.function


@pytest.mark.parametrize(
    ("cause", "edit"),
    [
        ("need a file of", lambda m: m.tensors[0].shape.append(2**40)),
        ("bytes in an array", lambda m: m.tensors[0].shape.extend([0, 2**63])),
        ("32 axes", lambda m: m.tensors[0].shape.extend([1] * 1000)),
        ("unknown dtype", lambda m: setattr(m.tensors[0], "dtype", 99)),
        ("missing", lambda m: setattr(m, "graph", 99)),
        ("twice", lambda m: setattr(node_of(m, "cond").attributes[1].value, "graph", 0)),
        ("out of order", lambda m: setattr(node_of(m, "cond").attributes[1].value, "graph", 2)),
        ("not yet defined", lambda m: node_of(m, "cast").inputs.append(99)),
        ("may be too new", lambda m: setattr(node_of(m, "cast"), "op", "jump")),
        ("only marks", lambda m: setattr(node_of(m, "cast"), "op", "stop_gradient")),
        ("random numbers", lambda m: setattr(node_of(m, "python"), "op", "draw")),
        ("`sources`", lambda m: setattr(node_of(m, "python").attributes[1], "name", "sources")),
        ("declared as", lambda m: node_of(m, "greater").outputs[0].shape.add(constant=9)),
        ("not a listed", lambda m: setattr(function_of(m, "python"), "name", "np.load")),
        ("not a listed", lambda m: setattr(function_of(m, "ufunc"), "name", "os.getpid")),
        ("cannot call a ufunc", call_a_ufunc),
    ],
)
def test_a_forged_file(cause, edit, path):
    message, elements = split(SAMPLE.read_bytes())
    edit(message)
    refused(path, seal(message, elements), cause)


def test_a_missing_scipy_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    with pytest.raises(FormatError, match="pip install scipy"):
        load(SAMPLE)


# Limits


def nested(depth):
    """Both branches are one graph, so it stands for 2**depth of them."""
    graph = None
    for _ in range(depth + 1):
        flag, result = Value(FLAG, "flag"), Value(FLAG)
        node = Node("cond", (flag, flag), (result,), {"then": graph, "otherwise": graph})
        stage = Stage((flag,), (node,), (result,)) if graph else Stage((flag,), (), (flag,))
        graph = Graph("g", (stage,))
    return graph


def test_deep_and_shared_subgraphs(path, monkeypatch):
    round_trip(nested(3), path)
    deep = leaf = nested(0)
    for _ in range(limits.GRAPH_DEPTH):
        b = GraphBuilder()
        flag = b.input("flag", bool)
        b.output(b.op("cond", flag, flag, then=deep, otherwise=leaf))
        deep = b.build()
    round_trip(deep, path)
    monkeypatch.setattr(limits, "GRAPHS", 100)
    for depth, cause in [(33, "32 levels"), (32, "100 graphs")]:
        with pytest.raises(FormatError, match=cause):
            save(nested(depth), path)


@pytest.mark.parametrize("limit", [name for name in vars(limits) if name.isupper()])
def test_save_and_load_keep_to_each_limit(limit, path, monkeypatch):
    of_plans = limit in ("STEP_DEPTH", "CHILDREN", "NET_OPS", "PLAN_NAMES")
    sample = WORKSPACE_SAMPLE if limit.startswith("BLOB") else PLAN_SAMPLE if of_plans else SAMPLE
    content = load(sample)
    monkeypatch.setattr(limits, limit, 0)
    for attempt in (lambda: load(sample), lambda: save(content, path)):
        with pytest.raises(FormatError, match="limit of 0"):
            attempt()
    assert list(path.parent.iterdir()) == []


def test_the_deepest_attribute_that_is_saved_can_be_parsed(path):
    """Protobuf's own limit on nesting must not come first."""
    item = symbol("n")
    for _ in range(limits.DIVISION_DEPTH):
        item = item // 2
    for _ in range(limits.TUPLE_DEPTH):
        item = (item,)
    contents, node = Contents(), Node("assume", (), (), {"dim": item})
    contents.message.graph = GraphWriter(contents).add(Graph("g", (Stage((), (node,), ()),)))
    refused(path, seal(contents.message), "its graph is not valid")


def test_a_polynomial_is_not_multiplied_out(path):
    x = Value(TensorType.of(bool, [f"n{k}" for k in range(32)]), "x")
    shape = tuple(dim + 1 for dim in x.shape)
    graph = Graph("g", (Stage((x,), (Node("reshape", (x,), (), {"shape": shape}),), ()),))
    with pytest.raises(FormatError, match="too many terms"):
        save(graph, path)
    with pytest.raises(ParseError, match="too many terms"):
        parse(str(graph))


# Functions by name

OWN = python_op(lambda x: x + 1)
RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("f", "remedy"),
    [
        (lambda x: OWN(x), "call it outside the graph"),
        (lambda x: special.pbdv(x, x), "calls pbdv"),
        (lambda x: x + RANDOM.normal(size=2), "Draw them first"),
    ],
)
def test_save_says_what_to_do(f, remedy, path):
    with pytest.raises(FormatError, match=rf"test_files\.py:\d+ .*{remedy}"):
        save(trace(f, X), path)


def test_a_python_op_cannot_pass_for_a_listed_function(path):
    def median(x):
        return x + 1

    median.__name__ = median.__qualname__ = "np.median"
    marked = python_op(median)
    with pytest.raises(FormatError, match="holds no code"):
        save(trace(lambda x: marked(x), X), path)


def test_every_pure_function_is_listed():
    names = {rule.name for rule in RULES.values() if rule.may_stay_a_call and not rule.record}
    on_types = {"np.isdtype", "np.issubdtype", "np.promote_types", "np.broadcast_shapes"}
    assert names - listed.functions().keys() <= on_types


def calling(name, arguments, keywords=(), result=("output",), shape=(3, 2)):
    function, types = named.resolve((name, arguments, keywords, result)), [(X.dtype, shape)]
    return graph_of(lambda b, x: b.op("python", x, function=function, types=types), X)


A = ("array", 0)


@pytest.mark.parametrize(
    "call",
    [
        ("np.median", (A,), (("out", A),)),
        ("np.median", (A, 0, A)),
        ("np.median", (A, 0, None, True)),
        ("np.add", (A, A, A)),
        ("np.add", (A, A), (("where", False),)),
        ("np.pad", (A, 1, "empty")),
        ("np.ndarray.cumsum", (A, 0, None, A)),
        ("np.ndarray.tofile", (A, "name")),
        ("np.sort", (("array", 1),)),
        ("np.sort", (("number", 0),)),
        ("np.sort", (A,), (), ("tuple",)),
    ],
)
def test_a_call_that_could_write_or_does_not_fit_is_refused(call):
    with pytest.raises(JitError):
        calling(*call)


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize(
    "call",
    [
        ("np.zeros", (1,)),
        ("np.astype", (A, "O")),
        ("np.astype", (A, np.dtype("f4"))),
        ("np.linalg.qr", (A,)),
        ("np.sort", (A,), (("colour", 1),)),
        ("np.nan_to_num", (A, False)),
    ],
)
def test_results_are_checked_and_inputs_are_read_only(call, native, path):
    x = X * np.inf
    with pytest.raises(RunError):
        Code(round_trip(calling(*call), path), native=native)(x)
    assert np.isinf(x).all()


def test_a_result_is_no_view_of_an_input():
    assert not np.shares_memory(Code(calling("np.asarray", (A,)), native=False)(X), X)


def test_save_refuses_what_is_not_a_valid_graph(path):
    graph = trace(lambda x: -x, X)
    (stage,) = graph.stages
    (node,) = stage.nodes
    changes = [{"op": "add"}, {"attrs": {"a": 1.5}}, {"attrs": {"a": 2**70}}]
    changes += [{"inputs": node.outputs}, {"attrs": {"function": Opaque("f", print)}}]
    for change in changes:
        with pytest.raises(FormatError):
            save(Graph("g", (replace(stage, nodes=(replace(node, **change),)),)), path)
    with pytest.raises(TypeError, match="see trace"):
        save(np.sin, path)


# Replacing a file


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left")])
def test_a_failure_leaves_the_old_file_whole(failure, path, monkeypatch):
    def fail(array):
        raise failure

    path.write_bytes(b"old")
    monkeypatch.setattr(tensors, "stored_bytes", fail)
    with pytest.raises(type(failure)) as caught:
        save(load(SAMPLE), path)
    assert path.read_bytes() == b"old" and list(path.parent.iterdir()) == [path]
    assert getattr(caught.value, "filename", str(path)) == str(path)


def test_an_error_names_the_path(tmp_path):
    for path in (tmp_path / "missing" / "graph.jit", tmp_path):
        with pytest.raises(OSError) as caught, replacing(path):
            pass
        assert caught.value.filename == str(path)
    assert list(tmp_path.iterdir()) == []


@posix
def test_links_and_permissions_are_kept(path):
    link = path.with_name("link")
    link.symlink_to(path.name)
    for data in (b"first", b"second"):
        with replacing(link) as file:
            file.write(data)
        assert link.is_symlink() and path.read_bytes() == data
        assert data == b"first" or path.stat().st_mode & 0o777 == 0o662
        path.chmod(0o662)


@posix
def test_a_pipe_carries_a_graph(path):
    os.mkfifo(path)
    writer = threading.Thread(target=save, args=(graph := load(SAMPLE), path), daemon=True)
    writer.start()
    assert fingerprint(load(path)) == fingerprint(graph)
    writer.join()
    assert path.is_fifo()
