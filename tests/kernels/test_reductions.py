"""Reductions in kernels: every set of axes, any number of threads, and the accuracy of sums."""

import itertools
import math

import numpy as np
import pytest

from graph_helpers import (
    LAYOUTS,
    assert_all_identical,
    assert_same_memory,
    each_fusion,
    graph_of,
    numbers,
    programs,
    run,
    transposed,
)
from jitinterp import Code, get_num_threads, set_num_threads

AXIS_SETS = [axes for count in range(4) for axes in itertools.combinations(range(3), count)]


def reduction(op, x, axes, fuse=True, **attrs):
    return Code(graph_of(lambda b, x: b.op(op, x, axes=axes, **attrs), x), fuse=fuse)


@pytest.fixture
def restore_threads():
    before = get_num_threads()
    yield
    set_num_threads(before)


@each_fusion
@pytest.mark.parametrize("axes", AXIS_SETS, ids=str)
def test_sums_over_every_set_of_axes_in_every_layout(axes, fuse):
    whole = np.round(numbers((3, 4, 131)))  # so that the order of a sum cannot matter
    arrays = [layout(whole) for layout in LAYOUTS.values()]
    for x in [*arrays, whole[:, :1], whole[:, :0], whole[:0, :, :0]]:
        actual, expected = run(reduction("sum", x, axes, fuse), [x]), [np.asarray(x.sum(axes))]
        assert_all_identical(actual, expected)
        assert_same_memory(actual, expected, [x])


@pytest.mark.parametrize("op", ["prod", "max", "min", "any", "all"])
def test_other_reductions_over_every_set_of_axes(op):
    x = numbers((2, 3, 4), "i8")
    x = {"any": x > 2, "all": x > -3}.get(op, x)
    for axes in AXIS_SETS:
        assert_all_identical(run(reduction(op, x, axes), [x]), [getattr(x, op)(axes)])


def test_a_sum_widens_each_term_before_it_adds():
    x = np.full(1000, 100, np.int8)
    assert_all_identical(run(reduction("sum", x, [0], dtype="i8"), [x]), [np.int64(100_000)])


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("op", ["sum", "max", "min"])
def test_a_nan_or_an_infinity_counts_wherever_it_is(op, special):
    x = np.ones(300_000)
    code = reduction(op, x, [0])
    for place in (0, 1, 127, 128, 150_001, -1):
        x[place] = special
        assert_all_identical(run(code, [x]), [getattr(x, op)()])
        x[place] = 1


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((1_000_003,), (0,)),
        ((2003, 301), (0,)),
        ((2003, 301), (1,)),
        ((3, 200_003), (0,)),
        ((3, 200_003), (1,)),
        ((301, 7, 203), (0, 2)),
        ((1001, 30, 20), (0,)),
        ((7, 301, 203), (1,)),
    ],
    ids=str,
)
@pytest.mark.usefixtures("restore_threads")
def test_large_results_are_right_and_the_same_for_any_number_of_threads(shape, axes):
    def body(b, x):
        square = b.op("square", x)
        return square, b.op("sum", square, axes=axes), b.op("sin", x)

    for x in (numbers(shape), transposed(numbers(shape))):
        code, results = Code(graph_of(body, x)), []
        for threads in (1, 2, 5):
            set_num_threads(threads)
            results.append(run(code, [x]))
            assert_all_identical(results[-1], results[0])
        assert "parts" in programs(code)[0].listing()
        square, total, sine = results[0]
        assert_all_identical([square], [x * x])
        np.testing.assert_array_max_ulp(sine, np.sin(x), 4)
        np.testing.assert_allclose(total, (x * x).sum(axes), rtol=1e-13)
        assert_same_memory([total], [np.asarray((x * x).sum(axes))], [x])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("shape", "axis"), [((500_000,), 0), ((5, 100_000), 1), ((100_000, 5), 0), ((50, 300), 1)]
)
def test_sums_are_as_accurate_as_numpys(shape, axis, dtype):
    """Terms of one sign, and above all equal terms, are what a running total gets most wrong."""
    for x in (np.full(shape, 0.1, dtype), abs(numbers(shape, dtype))):
        rows = np.moveaxis(x, axis, -1).reshape(-1, shape[axis])
        exact = np.array([math.fsum(row) for row in rows.tolist()])
        ours, numpys = (
            np.max(abs(total - exact) / exact) / np.finfo(dtype).eps
            for total in (*run(reduction("sum", x, [axis]), [x]), x.sum(axis))
        )
        assert ours <= numpys + 2


@pytest.mark.parametrize(("n", "error"), [(0, ValueError), (2.0, TypeError), (True, TypeError)])
def test_a_bad_number_of_threads_changes_nothing(n, error):
    before = get_num_threads()
    with pytest.raises(error, match="number of threads"):
        set_num_threads(n)
    assert get_num_threads() == before
