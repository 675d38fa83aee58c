"""Runs exported models in onnxruntime, and compares them with NumPy."""

import copy
import warnings

import numpy as np
import pytest

from jitinterp import export_onnx, trace

onnx = pytest.importorskip("onnx")

TOLERANCE = {2: 2e-3, 4: 2e-5, 8: 1e-11}


def session_of(source):
    """onnxruntime comes late to a new Python. There a test ends here, with its model checked."""
    ort = pytest.importorskip("onnxruntime")
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    names = [item.name for item in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, map(np.asarray, arrays), strict=True)))


def runner(graph):
    model = export_onnx(graph)
    onnx.checker.check_model(model, full_check=True)
    return session_of(model.SerializeToString())


def leaves(item):
    if isinstance(item, tuple | list):
        return [leaf for part in item for leaf in leaves(part)]
    return [] if item is None else [np.asarray(item)]


def inputs_of(args):
    return [x for x in args if type(x) is not int]


def numpy_outputs(f, graph, args):
    """The results, and then the arguments that the graph stores to."""
    args = copy.deepcopy(args)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        results = leaves(f(*args))
    named = dict(zip((value.name for value in graph.inputs), inputs_of(args), strict=True))
    return results + [named[node.attrs["input"]] for node in graph.nodes if node.op == "store"]


def assert_close(got, want, precision=np.float64):
    assert len(got) == len(want)
    for ours, theirs in zip(got, want, strict=True):
        if theirs.dtype.kind == "f":
            tolerance = TOLERANCE[min(theirs.dtype.itemsize, np.dtype(precision).itemsize)]
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance / 4, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def check(f, *calls, dynamic_axes=None):
    """Trace the first call, and compare every call."""
    with np.errstate(all="ignore"):
        graph = trace(f, *calls[0], dynamic_axes=dynamic_axes)
    run = runner(graph)
    for args in calls:
        assert_close(run(*inputs_of(args)), numpy_outputs(f, graph, args))
    return run
