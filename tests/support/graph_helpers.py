"""Builds small graphs, runs them in every way, and compares the results with NumPy's."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from jitinterp import Code, GraphBuilder, InterpreterState
from jitinterp.bytecode.reference import ReferenceStage
from jitinterp.kernels import expressions
from jitinterp.ops.evaluate import apply, apply_checked, resolve
from jitinterp_ir import SymbolicDim

each_loop = pytest.mark.parametrize("native", [False, True], ids=["reference", "native"])
each_fusion = pytest.mark.parametrize("fuse", [False, True], ids=["unfused", "fused"])

# The contract's 4 ULP from the true value, and up to 4 more for NumPy's own error.
ELEMENTARY = {*expressions.ELEMENTARY, "float_power", "ufunc"}
ELEMENTARY_ULP = 8


def graph_of(body, *arrays):
    """The graph that returns `body(builder, *inputs)`, with inputs of these arrays' types."""
    b = GraphBuilder()
    outputs = body(b, *(b.input(f"x{k}", a.dtype, a.shape) for k, a in enumerate(arrays)))
    b.output(*(outputs if isinstance(outputs, list | tuple) else [outputs]))
    return b.build()


def ops_of(graph):
    return [node.op for node in graph.nodes]


def programs(code):
    """The native programs that have been linked for the first stage."""
    return code._stages[0]._dispatcher.programs


def run(code, inputs):
    """The outputs of all stages.

    The reference loop takes over when a native run is dropped, and gives the right answer. So that
    this cannot hide a bug, a native Code is denied it here.
    """
    state, rest, outputs = InterpreterState(code), iter(inputs), []
    with pytest.MonkeyPatch.context() as patch, np.errstate(all="ignore"):
        if code._stages[0]._dispatcher is not None:
            patch.setattr(ReferenceStage, "run", _refuse)
        for stage in code.graph.stages:
            outputs += state.run_stage(*itertools.islice(rest, len(stage.inputs)))
    return outputs


def _refuse(*args):
    raise AssertionError("the native loop left this stage to the reference loop")


def evaluate(graph, inputs, amend=lambda node, operands, results: results, outer=None):
    """The outputs under NumPy, node by node, with no pass and no bytecode."""
    arrays = dict(zip(graph.inputs, inputs, strict=True))
    sizes = (outer or {}) | {
        dim.name: size
        for value, array in arrays.items()
        for dim, size in zip(value.shape, array.shape, strict=True)
        if isinstance(dim, SymbolicDim) and dim.name
    }
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            operands = [arrays[value] for value in node.inputs]
            results = _results(node, operands, sizes)
            if node.op in ("cond", "while", "scan"):  # these give new arrays
                results = [np.array(result, order="C") for result in results]
            results = amend(node, operands, results)
            arrays.update(zip(node.outputs, results, strict=True))
    return [arrays[value] for value in graph.outputs]


def _results(node, operands, sizes):
    def call(name, inputs):
        return evaluate(node.attrs[name], inputs, outer=sizes)

    if node.op == "cond":
        return call("then" if operands[0] else "otherwise", operands[1:])
    if node.op == "while":
        while call("test", operands)[0]:
            operands = call("body", operands) + operands[len(node.outputs) :]
        return operands[: len(node.outputs)]
    if node.op == "scan":
        carried, end = node.attrs["carried"], node.attrs["carried"] + node.attrs["scanned"]
        carry = operands[:carried]
        stacks = [np.empty(resolve(y.shape, sizes), y.dtype) for y in node.outputs[carried:]]
        for row in range(resolve(node.attrs["length"], sizes)):
            rows = [x[row, ...] for x in operands[carried:end]]
            results = call("body", [*carry, *rows, *operands[end:]])
            carry = results[:carried]
            for stack, y in zip(stacks, results[carried:], strict=True):
                stack[row] = y
        return carry + stacks
    if "binds" in node.attrs:
        return apply_checked(node, operands, sizes)
    return apply(node.op, node.attrs, operands, sizes)


def assert_identical(actual, expected, label=""):
    """The same dtype, shape and bits, except that one NaN is as good as another."""
    expected = np.asarray(expected)
    assert type(actual) is np.ndarray, label
    np.testing.assert_array_equal(actual, expected, label, strict=True)
    if expected.dtype.kind == "f":
        signs = [np.signbit(array) & ~np.isnan(array) for array in (actual, expected)]
        np.testing.assert_array_equal(*signs, f"{label}: the signs of zeros differ")
    if expected.dtype.kind == "b":
        assert actual.view(np.uint8).max(initial=0) <= 1, label


def assert_all_identical(actual, expected):
    for number, pair in enumerate(zip(actual, expected, strict=True)):
        assert_identical(*pair, f"output {number}")


def assert_within_ulp(actual, expected, label=""):
    """Close where the result is an ordinary number, and identical elsewhere."""
    least = 1 if label.startswith("logaddexp") else 0  # its sum may cancel
    with np.errstate(all="ignore"):
        close = abs(actual - expected) <= ELEMENTARY_ULP * np.spacing(np.fmax(abs(expected), least))
    close &= np.isfinite(expected) & (least > 0 or np.signbit(actual) == np.signbit(expected))
    assert_identical(np.where(close, expected, actual), expected, label)


def memory_order(array):
    """The axes that have more than one element, from the outermost in memory to the innermost."""
    axes = [axis for axis in range(array.ndim) if array.size and array.shape[axis] > 1]
    return sorted(axes, key=lambda axis: -abs(array.strides[axis]))


def assert_same_memory(actual, expected, inputs):
    """Each result has NumPy's memory order, and overlaps just what NumPy's does."""
    for number, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        assert memory_order(ours) == memory_order(theirs), f"output {number}"
        for array in inputs:
            shared = np.shares_memory(theirs, array)
            assert np.shares_memory(ours, array) == shared, f"output {number}"


def assert_fused_matches(graph, inputs, *, in_memory=True):
    """Check a fused, native run with no tolerance on the graph as a whole.

    A kernel may round an elementary function or a reduction otherwise than NumPy, and a later
    `floor`, comparison or cancellation can magnify that without bound. So each such node is made
    an output. It is checked alone, against NumPy on the same operands, and NumPy then goes on from
    the kernel's value. Everything else must be identical.
    """
    rounded = [node.outputs[0] for node in graph.nodes if _may_round_otherwise(node)]
    *earlier, last = graph.stages
    shown = replace(graph, stages=(*earlier, replace(last, outputs=(*last.outputs, *rounded))))
    actual = run(Code(shown), inputs)
    found = dict(zip(shown.outputs, actual, strict=True))

    def amend(node, operands, results):
        if _may_round_otherwise(node):
            ours = found[node.outputs[0]]
            _assert_rounding(node, operands, ours, results[0])
            results[0][...] = ours  # in NumPy's layout
        return results

    expected = evaluate(shown, inputs, amend)
    assert_all_identical(actual, expected)
    if in_memory:
        assert_same_memory(actual, expected, inputs)


def _may_round_otherwise(node):
    inexact = node.op in ELEMENTARY or node.op in ("sum", "prod", "max", "min", "matmul")
    inexact |= node.op in ("solve", "expm")
    return inexact and node.outputs[0].dtype.kind == "f"


def _assert_rounding(node, operands, actual, expected):
    if node.op in ELEMENTARY:
        assert_within_ulp(actual, expected, node.op)
        return
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    if node.op in ("max", "min"):  # which of 0.0 and -0.0 NumPy picks depends on its SIMD width
        assert same.all()
        return
    if node.op == "expm":  # SciPy scales the matrix otherwise
        assert (same | (abs(actual - expected) <= 1e-11 * abs(expected).max(initial=0))).all()
        return
    if node.op == "solve":
        if not same.all():
            a, limits = operands[0], np.finfo(actual.dtype)
            scale = np.linalg.cond(a).max() * abs(expected).max() + limits.tiny
            assert abs(actual - expected).max() <= 2 * a.shape[-1] * limits.eps * scale
        return
    # The classic bound for any order. It lapses where some order overflows or underflows.
    x, axes = operands[0], node.attrs.get("axes")
    if node.op == "matmul":  # a sum of products
        a, b = (operand.astype(np.float64) for operand in operands)
        x, axes = (
            (a * b, -1)
            if b.ndim == 1
            else ((a[..., None, :] if a.ndim == 1 else a)[..., None] * b[..., None, :, :], -2)
        )
        x = x[..., 0, :, :] if a.ndim == 1 < b.ndim else x
    limits, size = np.finfo(actual.dtype), abs(x.astype(np.float64))
    finite = np.where(np.isfinite(size) & (size > 0), size, 1)
    if node.op in ("sum", "matmul"):
        scale, safe = size.sum(axes), finite.sum(axes) < limits.max / 2
    if node.op == "matmul":  # a product may itself underflow or overflow, which BLAS's FMA hides
        scale = scale + limits.tiny
        safe &= ~np.isinf(
            np.where(np.isinf(operands[0]).any() | np.isinf(operands[1]).any(), 0, size)
        ).any(axes)
    if node.op == "prod":
        scale, safe = size.prod(axes), abs(np.log2(finite)).sum(axes) < -limits.minexp
    bound = 2 * (x.size // max(actual.size, 1)) * limits.eps * scale
    close = np.isfinite(bound) & (abs(actual - expected) <= bound)
    assert (same | close | ~safe).all(), f"{node.op}: {actual} is not {expected}"


def numbers(shape, dtype=np.float64, seed=0):
    """Random numbers of both signs."""
    return np.asarray(np.random.default_rng(seed).normal(0, 3, shape)).astype(dtype)


def transposed(array):
    return array.T.copy().T


def reversed_(array):
    key = (*[slice(None, None, -1)] * array.ndim, ...)
    return array[key].copy()[key]


def strided(array):
    return np.stack([array, array], axis=-1)[..., 0]


def stretched(array):
    return np.broadcast_to(array[:1], array.shape)


LAYOUTS = {
    "dense": np.asarray,
    "transposed": transposed,
    "reversed": reversed_,
    "strided": strided,
    "broadcast": stretched,
}
