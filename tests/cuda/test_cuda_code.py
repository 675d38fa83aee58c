"""`Code(graph, device="cuda")`: its inputs, results and stages, and the ops with no kernel."""

import gc
import pickle
import re
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from cuda_helpers import Foreign, check, on_gpu
from graph_helpers import LAYOUTS, numbers
from jitinterp import Code, GraphBuilder, InputError, InterpreterState, cond, grad, scan, trace
from jitinterp.errors import DeviceError

X = numbers((3, 4))


def address(array):
    return array.__cuda_array_interface__["data"][0]


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_device_array_is_not_copied(layout, device, monkeypatch):
    x, code = layout(X), on_gpu(lambda x: (x * 2, x[:, 1:]), X)
    given = Foreign(x)
    with monkeypatch.context() as patch:
        patch.setattr(device, "copy_in", None)
        patch.setattr(device, "copy_out", None)
        doubled, view = code(given)
    np.testing.assert_array_equal(doubled.copy_to_host(), x * 2, strict=True)
    assert address(view) == address(given) + x.strides[1]
    np.testing.assert_array_equal(code(doubled)[1].copy_to_host(), x[:, 1:] * 2)
    with pytest.raises(TypeError, match="copy_to_host"):
        np.asarray(doubled)


def test_a_view_keeps_its_input_alive_and_nothing_else_does():
    given = Foreign(X)
    alive = weakref.ref(given)
    doubled, view = on_gpu(lambda x: (x * 2, x.T), X)(given)
    del given
    gc.collect()
    assert alive() is not None
    del view
    gc.collect()
    assert alive() is None and doubled.shape == X.shape


def test_the_stream_of_each_input_is_waited_for(simulator, launched, monkeypatch):
    waits = []
    monkeypatch.setattr(
        simulator, "wait", lambda stream=None: waits.append((stream, len(launched)))
    )
    result = on_gpu(lambda x, y: x + y, X, X)(Foreign(X, stream=77), Foreign(X, stream=2))
    assert waits[:3] == [(77, 0), (2, 0), (None, 1)]
    assert result.__cuda_array_interface__["stream"] is None


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"typestr": "<f4"}, "has dtype float32"),
        ({"typestr": ">f8"}, "has dtype >f8"),
        ({"shape": (4, 3)}, r"has shape \(4, 3\)"),
        ({"strides": (32, 4)}, "is not aligned"),
        ({"strides": (32,)}, "malformed"),
        ({"data": None}, "malformed"),
        ({"data": (0, False)}, "null pointer"),
        ({"mask": object()}, "has a mask"),
        ({"stream": 0}, "stream 0"),
    ],
)
def test_a_device_array_that_does_not_fit(changes, problem):
    with pytest.raises(InputError, match=f"input 'x' .*{problem}"):
        on_gpu(lambda x: x + 1, X)(Foreign(X, **changes))


def test_bad_arguments():
    graph = trace(lambda x: x + 1, X)
    with pytest.raises(ValueError, match="'gpu'"):
        Code(graph, device="gpu")
    with pytest.raises(ValueError, match="only on the CPU"):
        Code(graph, device="cuda", native=False)
    with pytest.raises(InputError, match="'x' is missing"):
        Code(graph, device="cuda")()


def test_it_pickles_with_its_device():
    twin = pickle.loads(pickle.dumps(on_gpu(lambda x: x + 1, X)))
    assert twin.device == "cuda"
    np.testing.assert_array_equal(twin(Foreign(X)).copy_to_host(), X + 1)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_stages_and_clones(wrap):
    b = GraphBuilder()
    kept = b.op("square", b.input("x", X.dtype, ("n", 4)))
    b.output(b.op("sum", kept, axes=(0,)))
    b.next_stage()
    key = ((0, 1, kept.shape[0]), 0)
    b.output(b.op("write", kept, b.input("y", X.dtype, ("n",)), path=(("index", key),)), kept)
    b.next_stage()
    b.output(b.op("negative", kept))
    state = InterpreterState(Code(b.build(), device="cuda"))
    host = np.asarray if wrap is np.asarray else lambda x: x.copy_to_host()
    np.testing.assert_allclose(host(state.run_stage(wrap(X))[0]), (X * X).sum(0))
    with pytest.raises(InputError, match="where n is 3"):
        state.run_stage(wrap(np.ones(5)))
    for twin, y in [(state.clone(), np.ones(3)), (state, np.zeros(3))]:
        written, square = map(host, twin.run_stage(y))
        np.testing.assert_array_equal(written, np.column_stack([y, (X * X)[:, 1:]]))
        np.testing.assert_array_equal(square, X * X)
        np.testing.assert_array_equal(host(twin.run_stage()[0]), -(X * X))


def test_a_write_to_an_input_reaches_it():
    def f(x):
        before = x[0] * 1
        x[1:] += x[:-1]
        return before

    code, want, on_host, given = on_gpu(f, X.copy()), X.copy(), X.copy(), Foreign(X)
    np.testing.assert_array_equal(code(on_host), f(want))
    np.testing.assert_array_equal(code(given).copy_to_host(), X[0])
    np.testing.assert_array_equal(on_host, want)
    np.testing.assert_array_equal(given.array.copy_to_host(), want)
    with pytest.raises(ValueError, match="read-only"):
        code(Foreign(X, data=(address(given), True)))


def test_branches_loops_and_gradients():
    def f(x):
        total, rows = scan(lambda c, row: (c + row, c * row), x[0], x)
        return cond(total.sum() > 0, lambda: rows + 1, lambda: rows - 1)

    check(f, X)
    check(f, -X)
    check(grad(lambda x: np.tanh(x[1:] * 2).sum()), X, exact=False)


def test_a_guard_that_fails_names_its_line():
    code = on_gpu(lambda x: x if x.sum() > 0 else -x, abs(X))
    with pytest.raises(ValueError, match=r"guard at .*test_cuda_code"):
        code(-abs(X))


def test_an_op_with_no_kernel_names_itself_and_its_line(monkeypatch):
    def f(x):
        return x @ x.T + 1

    monkeypatch.setitem(sys.modules, "cupy", None)
    line = f.__code__.co_firstlineno + 1
    with pytest.raises(DeviceError, match=rf"matmul at .*test_cuda_code.py:{line} .*install CuPy"):
        on_gpu(f, X)(X)


def test_an_op_with_no_kernel_runs_in_cupy(cupy):
    check(lambda x: np.sort((x + 1) @ x.T)[::-1] * 2, X, exact=False)
    check(lambda x: x[x > 0] + 1, X)
    with pytest.raises(np.linalg.LinAlgError, match="solve at"):
        on_gpu(lambda a, b: np.linalg.solve(a, b), np.eye(4), X[0])(np.zeros((4, 4)), X[0])


def test_a_scatter_is_numpys(cupy):
    def f(x, i):
        y = x.copy()
        y[i] = x * 2
        return y

    check(f, X, np.array([2, -1, 0]))
    with pytest.raises(IndexError, match="write at"):
        on_gpu(f, X, np.arange(3))(X, np.array([0, 1, 3]))


def test_the_example_in_the_docs(launched):
    page = (Path(__file__).parents[2] / "docs/gpu.md").read_text("utf-8")
    (source,) = re.findall(r"```py\n(.*?)```", page, re.DOTALL)
    exec(compile(source, "<docs>", "exec"), {"__name__": "docs"})
    assert launched


def test_threads_share_a_code():
    code = on_gpu(lambda x: (x * np.arange(4.0)).max(0), X)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda k: code(X + k), range(6)))
    np.testing.assert_array_equal(results, [((X + k) * np.arange(4.0)).max(0) for k in range(6)])
