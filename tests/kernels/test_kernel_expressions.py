"""Every op that a kernel can hold, for every dtype, against NumPy on awkward values."""

import itertools

import numpy as np
import pytest

from graph_helpers import (
    ELEMENTARY,
    assert_identical,
    assert_within_ulp,
    evaluate,
    graph_of,
    ops_of,
    programs,
    run,
)
from jitinterp import Code, GraphBuilder, GraphError
from jitinterp.kernels.expressions import fusable
from jitinterp.kernels.ir.types import has_scalar
from jitinterp.ops import REDUCTIONS, UFUNCS
from jitinterp_ir.types import DTYPES

each_dtype = pytest.mark.parametrize("dtype", list(filter(has_scalar, DTYPES.values())), ids=str)


def awkward(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        values = [0, 1, 2, 3, 7, 8, 100, limits.bits - 1, limits.bits, limits.bits + 1]
        # The last two round wrongly if they go to float32 by way of float64.
        values += [limits.max // 2 + 1, limits.max - 1, limits.max, 2**24 + 1, 2**53 + 1]
        values += [2**62 + 2**38 + 1, 2**63 + 2**39 + 1]
        values += [*(-value for value in values), limits.min]
        return np.array(sorted({v for v in values if limits.min <= v <= limits.max}), dtype)
    limits = np.finfo(dtype)
    values = [0, 0.1, 0.5, 1, 1.5, 2.5, 3, 88.5, 127.9, 255.5, 300, 709.5, 40_000, 70_000]
    values += [2.0**power for power in (23, 31, 32, 52, 63, 64)] + [2.0**31 - 1, 3e9]
    values += [1 + limits.eps, limits.tiny, limits.smallest_subnormal, limits.max, np.inf]
    return np.array([*values, *(-value for value in values), np.nan], dtype)


def candidates(dtype, shape):
    """Each node on operands of `dtype` that the fuser would take, as its op, arity and attrs."""
    nodes = [(name, ufunc.nin, {}) for name, ufunc in UFUNCS.items()]
    nodes += [("cast", 1, {"dtype": after}) for after in DTYPES.values()]
    for op, arity, attrs in [*nodes, ("copy", 1, {"order": "K"})]:
        b = GraphBuilder()
        try:
            b.node(op, *[b.input("x", dtype, shape)] * arity, **attrs)
        except GraphError:
            continue
        if fusable(next(b.build().nodes)):
            yield op, arity, attrs


def graph_of_all(nodes, inputs):
    def body(b, *values):
        outputs = [b.op(op, *values[:arity], **attrs) for op, arity, attrs in nodes]
        return [*outputs, b.op("where", b.op("less", *values[:2]), *values[1:])]

    return graph_of(body, *inputs)


def check(code, inputs):
    graph = code.graph
    made_by = {node.outputs[0]: node for node in graph.nodes}
    for value, *pair in zip(graph.outputs, run(code, inputs), evaluate(graph, inputs), strict=True):
        op = made_by[value].op
        (assert_within_ulp if op in ELEMENTARY else assert_identical)(
            *pair, f"{op} to {value.type}"
        )
    assert {item.node.op for item in code.instructions} == {"fused"}
    assert all(program.kernels for program in programs(code))


@each_dtype
def test_ufuncs_and_casts(dtype):
    values = awkward(dtype)
    inputs = [grid.ravel() for grid in np.meshgrid(values, values, np.resize(values[::5], 17))]
    graph = graph_of_all(list(candidates(dtype, inputs[0].shape)), inputs)
    assert {"add", "less", "maximum", "cast"} < set(ops_of(graph))
    check(Code(graph), inputs)


@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")], ids=str)
def test_functions_of_scalars(dtype):
    nodes = [node for node in candidates(dtype, ()) if node[0] in ELEMENTARY]
    code = Code(graph_of_all(nodes, [np.zeros((), dtype)] * 3))
    values = awkward(dtype)
    others = np.array([0, -0.0, 0.5, -3, np.inf, np.nan], dtype)
    for x, y in itertools.product(values, others):
        check(code, [np.array(x), np.array(y), np.array(x)])


@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")], ids=str)
def test_clip_and_power_with_scalars(dtype):
    x, zero = np.tile(awkward(dtype), 3), np.zeros((), dtype)

    def body(b, x, low, high):
        return b.op("clip", x, low, high), b.op("power", x, low)

    code = Code(graph_of(body, x, zero, zero))
    scalars = np.array([0, -0.0, 0.5, 1, -1, 2, 3, np.inf, -np.inf, np.nan], dtype)
    for low, high in itertools.product(scalars, scalars):
        inputs = [x, np.array(low), np.array(high)]
        check(code, inputs)
        if low in (0, 0.5, 1, -1, 2):
            assert_identical(run(code, inputs)[1], evaluate(code.graph, inputs)[1])


@pytest.mark.parametrize("dtype", ["bool", "i1", "u8", "f4", "f8"])
def test_reductions_of_awkward_pairs(dtype):
    """The order of two terms cannot matter, so even sums and products are exact."""
    values = awkward(np.dtype(dtype))
    pairs = np.stack([grid.ravel() for grid in np.meshgrid(values, values)], axis=1)
    names = list(REDUCTIONS)[: 6 if dtype == "bool" else 4]
    inputs = [pairs, pairs.T.copy()]

    def body(b, rows, columns):
        return [b.op(op, x, axes=[k]) for op in names for x, k in [(rows, 1), (columns, 0)]]

    graph = graph_of(body, *inputs)
    found = zip(ops_of(graph), run(Code(graph), inputs), evaluate(graph, inputs), strict=True)
    for op, actual, expected in found:
        if op in ("max", "min"):  # which of 0.0 and -0.0 NumPy picks depends on its SIMD width
            np.testing.assert_array_equal(actual, expected, op, strict=True)
        else:
            assert_identical(actual, expected, op)


def test_any_nonzero_byte_is_true():
    mask = np.array([0, 1, 2, 128, 255] * 20, np.uint8).view(bool)

    def body(b, x):
        return b.op("cast", x, dtype="i4"), b.op("invert", x), b.op("sum", x, axes=[0], dtype="i8")

    graph = graph_of(body, mask)
    for pair in zip(run(Code(graph), [mask]), evaluate(graph, [mask]), strict=True):
        assert_identical(*pair)


def test_a_product_and_a_sum_round_separately():
    x = np.full(64, 1 + 2.0**-30)
    graph = graph_of(lambda b, x, y: b.op("subtract", b.op("multiply", x, x), y), x, x)
    assert_identical(Code(graph)(x, x * x), np.zeros(64))


def test_a_dtype_that_no_kernel_holds_still_runs():
    def body(b, x):
        y = b.op("cast", x, dtype="f2")
        y = b.op("where", b.op("isnan", x), y, b.op("multiply", y, y))
        return b.op("stack", y, y, axis=1), b.op("sum", y, axes=[0])

    x = np.linspace(-3, 3, 20)
    graph = graph_of(body, x)
    for pair in zip(run(Code(graph), [x]), evaluate(graph, [x]), strict=True):
        assert_identical(*pair)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_extremes_take_the_zero_that_numpy_takes_on_this_machine(dtype):
    inputs = [np.resize(np.array(x, dtype), 67) for x in ([0, -0.0], [0, 0, -0.0, -0.0])]

    def body(b, x, y):
        return [b.op("negative", b.op(op, x, y)) for op in ("maximum", "minimum")]

    check(Code(graph_of(body, *inputs)), inputs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_remainders_of_floats_are_exact(dtype):
    rng = np.random.default_rng(0)
    y = (rng.normal(size=100_000) * 2.0 ** rng.integers(-30, 30, 100_000)).astype(dtype)
    x = y * np.round(rng.normal(size=len(y)) * 2.0 ** rng.integers(0, 60, len(y))).astype(dtype)
    x = np.where(rng.random(len(y)) < 0.5, x, np.nextafter(x, rng.choice([-x, 2 * x])))
    nodes = [(name, 2, {}) for name in ("fmod", "remainder", "floor_divide")]
    check(Code(graph_of_all(nodes, (x, y, y))), (x, y, y))
