"""Kernels and NumPy's loops on every layout: the values, the memory order and what is a view."""

import itertools

import numpy as np
import pytest

import oracle
from graph_helpers import (
    LAYOUTS,
    assert_all_identical,
    assert_fused_matches,
    assert_same_memory,
    each_fusion,
    graph_of,
    numbers,
    programs,
    reversed_,
    run,
    strided,
    transposed,
)
from jitinterp import Code, GraphBuilder
from jitinterp.kernels import build
from jitinterp.ops import UFUNCS


def check(body, inputs, expected, fuse=True):
    code = Code(graph_of(body, *inputs), fuse=fuse)
    actual = run(code, inputs)
    assert_all_identical(actual, expected)
    assert_same_memory(actual, expected, inputs)
    return code


def arithmetic(b, x, y):
    product = b.op("multiply", x, y)
    return b.op("subtract", product, y), b.op("less", product, x)


OPERANDS = LAYOUTS | {
    "row": lambda array: array[:1].copy(),
    "column": lambda array: array[:, :1].copy(),
    "0-d": lambda array: np.array(1.5),
}


@each_fusion
@pytest.mark.parametrize("shape", [(5, 19), (0, 3), (3, 0)], ids=str)
@pytest.mark.parametrize("first", OPERANDS)
def test_every_mix_of_layouts(first, shape, fuse):
    for second in OPERANDS:
        x, y = OPERANDS[first](numbers(shape, seed=1)), OPERANDS[second](numbers(shape, seed=2))
        code = check(arithmetic, [x, y], [np.asarray(x * y - y), np.asarray(x * y < x)], fuse)
        assert len(programs(code)[0].kernels) == (fuse and (x * y).size > 0)


def permuted(array, order):
    """The same elements, with the axes in this order in memory."""
    return array.transpose(order).copy().transpose(np.argsort(order))


@each_fusion
def test_every_pair_of_axis_orders(fuse):
    for first, second in itertools.product(itertools.permutations(range(3)), repeat=2):
        x, y = permuted(numbers((2, 3, 4)), first), permuted(numbers((2, 3, 4), seed=1), second)
        check(arithmetic, [x, y], [x * y - y, x * y < x], fuse)


def test_overlapping_and_read_only_inputs():
    windows = np.lib.stride_tricks.sliding_window_view(numbers(23), 19)
    x, y = windows, windows[::-1]
    check(arithmetic, [x, y], [x * y - y, x * y < x])


def test_dense_operands_of_any_shape_share_one_kernel_with_one_loop():
    sources = set()
    for x in (numbers(7), numbers((2, 3, 4)), transposed(numbers((5, 1, 6)))):
        code = check(arithmetic, [x, x], [x * x - x, x * x < x])
        sources.update(programs(code)[0].kernels)
    assert [source.count("for ") for source in sources] == [1]


def test_one_code_follows_its_inputs_through_sizes_and_layouts():
    b = GraphBuilder()
    b.output(*arithmetic(b, b.input("x", "f8", ["n", "m"]), b.input("y", "f8", ["m"])))
    code = Code(b.build())
    for shape in [(3, 4), (4, 3), (4, 4), (1, 4), (4, 1), (0, 4), (4, 0), (300, 500), (3, 4)]:
        for layout in LAYOUTS.values():
            x, y = layout(numbers(shape)), numbers(shape[1], seed=1)
            actual, expected = run(code, [x, y]), [x * y - y, x * y < x]
            assert_all_identical(actual, expected)
            assert_same_memory(actual, expected, [x, y])


def test_a_new_size_needs_no_new_program():
    b = GraphBuilder()
    x = b.input("x", "f8", ["n", "m"])
    b.output(*arithmetic(b, x, x))
    code = Code(b.build())
    for x in map(numbers, [(3, 4), (7, 2), (20, 30)]):
        assert_all_identical(code(x), [x * x - x, x * x < x])
    assert len(programs(code)) == 1


JOINED = [(np.asarray,) * 3, (transposed,) * 3, (reversed_, transposed, LAYOUTS["broadcast"])]


@each_fusion
@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("lengths", [(2, 2, 2), (3, 0, 1)], ids=str)
def test_concatenation_on_each_axis(axis, lengths, fuse):
    def body(b, x, y, z):
        return b.op("concatenate", b.op("square", x), y, b.op("negative", z), x, axis=axis)

    shapes = [(*(2, 3, 4)[:axis], length, *(2, 3, 4)[axis + 1 :]) for length in lengths]
    for layouts in JOINED:
        x, y, z = (f(numbers(shapes[k], seed=k)) for k, f in enumerate(layouts))
        code = check(body, [x, y, z], [np.concatenate([x * x, y, -z, x], axis)], fuse)
        assert len(code.instructions) == (1 if fuse else 3)


@each_fusion
@pytest.mark.parametrize("shape", [(), (3, 4), (0, 2)], ids=str)
def test_stacking_on_each_axis(shape, fuse):
    for axis, layout in itertools.product(range(len(shape) + 1), (np.asarray, transposed)):

        def body(b, x, y, axis=axis):
            return b.op("stack", b.op("add", x, y), y, y, axis=axis)

        x, y = layout(numbers(shape)), layout(numbers(shape, seed=1))
        check(body, [x, y], [np.stack([x + y, y, y], axis)], fuse)


@pytest.mark.parametrize("axis", range(2))
def test_a_split_inside_a_kernel(axis):
    def body(b, x, row):
        return arithmetic(b, *b.node("split", b.op("add", x, row), axis=axis, sizes=[3, 3]))

    for layout in (np.asarray, transposed):
        inputs = [layout(numbers((6, 6))), numbers(6, seed=1)]
        x, y = np.split(inputs[0] + inputs[1], 2, axis)
        check(body, inputs, [x * y - y, x * y < x])


# For a 2 x 3 x 4 array: an op, its attributes, and the same in NumPy.
VIEWS_AND_COPIES = [
    ("reshape", {"shape": [24]}, lambda x: x.reshape(24)),
    ("reshape", {"shape": [6, 4]}, lambda x: x.reshape(6, 4)),
    ("reshape", {"shape": [2, 1, 12]}, lambda x: x.reshape(2, 1, 12)),
    ("reshape", {"shape": [2, 3, 2, 2]}, lambda x: x.reshape(2, 3, 2, 2)),
    ("reshape", {"shape": [3, 8]}, lambda x: x.reshape(3, 8)),
    ("transpose", {"axes": [1, 2, 0]}, lambda x: x.transpose(1, 2, 0)),
    ("index", {"key": [1, (2, -2, 2), None, (1, 1, 3)]}, lambda x: x[1, ::-2, None, 1:]),
    ("index", {"key": [1, 2, 3]}, lambda x: x[1, 2, 3, ...]),
    ("broadcast", {"shape": [2, 2, 3, 4]}, lambda x: np.broadcast_to(x, (2, 2, 3, 4))),
    ("copy", {"order": "C"}, lambda x: x.copy("C")),
    ("copy", {"order": "K"}, lambda x: x.copy("K")),
    ("cast", {"dtype": "f2"}, lambda x: x.astype("f2")),
    ("sum", {"axes": [1]}, lambda x: x.sum(1)),
]


@pytest.mark.parametrize(("op", "attrs", "function"), VIEWS_AND_COPIES)
def test_a_result_is_a_view_and_writeable_just_where_numpys_is(op, attrs, function):
    x = numbers((2, 3, 4))
    layouts = [permuted(x, order) for order in itertools.permutations(range(3))]
    for array in [*layouts, *(layout(x) for layout in LAYOUTS.values())]:
        expected = function(array)
        code = check(lambda b, x: b.op(op, x, **attrs), [array], [expected], fuse=False)
        assert code(array).flags.writeable == expected.flags.writeable


SHAPES = [
    ((5,), (5,)),
    ((4, 5), (5,)),
    ((5,), (2, 5, 3)),
    ((2, 1, 4, 5), (3, 5, 6)),
    ((4, 0), (0, 3)),
]


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
@pytest.mark.parametrize(("left", "right"), SHAPES, ids=str)
def test_matmul_gives_numpys_bits_on_every_layout(left, right, dtype):
    for first, second in itertools.product(LAYOUTS.values(), repeat=2):
        x, y = first(numbers(left, dtype)), second(numbers(right, dtype, seed=1))
        check(lambda b, x, y: b.op("matmul", x, y), [x, y], [np.asarray(x @ y)], fuse=False)
        assert_fused_matches(graph_of(lambda b, x, y: b.op("matmul", x, y), x, y), [x, y])


@pytest.mark.parametrize("right", [(4,), (4, 2), (3, 1, 4, 2), (4, 0)], ids=str)
@pytest.mark.parametrize("batch", [(), (2,)], ids=str)
def test_unfused_solve_gives_numpys_bits_on_every_layout(batch, right):
    for layout in (np.asarray, transposed, reversed_, strided):
        a, x = layout(numbers((*batch, 4, 4))), layout(numbers(right, seed=1))
        check(lambda b, a, x: b.op("solve", a, x), [a, x], [np.linalg.solve(a, x)], fuse=False)


def test_a_group_runs_op_by_op_once_no_kernel_may_be_added(monkeypatch):
    monkeypatch.setattr(build, "has_room_for", lambda source: False)

    def body(b, x, y):
        difference, mask = arithmetic(b, x, y)
        return b.op("sum", b.op("where", mask, difference, x), axes=[1])

    x, y = numbers((5, 19)), numbers(19, seed=1)
    code = check(body, [x, y], [np.where(x * y < x, x * y - y, x).sum(1)])
    assert not programs(code)[0].kernels


@pytest.mark.parametrize("op", ["power", "clip"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_loops_with_a_shortcut_for_scalars_take_it_just_where_numpy_does(op, dtype):
    """By the shortcut, `(-inf) ** 0.5` is NaN and not inf, and `clip` keeps another zero."""
    values = np.resize(np.array([-np.inf, -0.0, 0.0], dtype), (5, 19))
    for whole, first, second in itertools.product((values, values[:1, :1]), LAYOUTS, OPERANDS):
        x = LAYOUTS[first](whole)
        y = OPERANDS[second](np.full_like(whole, 0.5 if op == "power" else 0))
        inputs = [x, *[y.astype(dtype, copy=False)] * (UFUNCS[op].nin - 1)]
        with np.errstate(invalid="ignore"):
            expected = UFUNCS[op](*inputs)
        check(lambda b, *operands: b.op(op, *operands), inputs, [expected], fuse=False)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("length", [11, 19, 34, 127])
def test_short_rows_end_in_a_masked_vector(dtype, length):
    def f(u, out):
        angles = np.sin(u[:, 1:] * 1e9) * np.log(u[:, :-1])
        out[:, 1:-1] += (u[:, 2:] - u[:, :-2]) * u[:, 1:-1] / 2
        return angles, np.exp(u).sum(1), np.exp(-u).prod(1), np.tanh(u * 9).max(1)

    u = np.random.default_rng(0).uniform(0.01, 0.1, (7, length)).astype(dtype)
    assert "masked=True" in oracle.check(f, (u, u * 2)).explain(u, u * 2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_long_rows_are_prefetched(dtype):
    def f(x):
        e = np.exp(x - x.max(1, keepdims=True))
        return e / e.sum(1, keepdims=True), x[1:] * x[:-1]

    x = np.random.default_rng(0).random((1100, 501), dtype)
    assert oracle.check(f, (x,)).explain(x).count("with_prefetch") >= 4


def test_a_nest_with_one_element_for_each_shared_row_has_nothing_to_prefetch():
    x = np.random.default_rng(0).random((600_000, 3))
    oracle.check(lambda x: np.exp(x.max(1)) * 2, (x,))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float64", "complex64"])
def test_large_rearranging_copies_are_kernels(dtype):
    def f(points, grid, row):
        flat = points.T.reshape(-1), grid.T.reshape(-1)
        points[...] = row
        return flat

    shapes = (200_001, 3), (803, 701), 3
    args = [(np.random.default_rng(0).random(shape) * 99).astype(dtype) for shape in shapes]
    assert "LOOP" not in oracle.check(f, args, exact=True).explain(*args)


def test_short_dot_products_over_several_axes_are_a_kernel():
    args = oracle.normal(2, 500, 3), oracle.normal(500, 3)
    assert "LOOP" not in oracle.check(lambda a, b: np.vecdot(a, b), args).explain(*args)
