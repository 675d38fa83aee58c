"""Selection by a long mask runs in kernels: `x[mask]`, `x[mask] = rows` and `np.nonzero`."""

import numpy as np
import pytest

from jitinterp import jit
from oracle import check, normal, python_calls

rng = np.random.default_rng(0)
DENSITIES = [0, 0.003, 0.5, 0.997, 1]


def masks(*shape):
    return [rng.random(shape) < density for density in DENSITIES]


def assert_in_kernels(g, *args):
    listing = g.explain(*args)
    assert "trailing_zeros" in listing
    assert python_calls(g, *args) == []


def put(x, mask, rows):
    x[mask] = rows


@pytest.mark.parametrize("dtype", ["bool", "int16", "float16", "float32", "float64", "complex64"])
@pytest.mark.parametrize(
    ("shape", "rank"), [((1087,), 1), ((64, 32), 2), ((1100, 3), 1), ((1025, 2, 9), 1)]
)
def test_rows_are_picked_and_put(dtype, shape, rank):
    x = normal(*shape).astype(dtype)
    calls = [(x, mask) for mask in masks(*shape[:rank])]
    assert_in_kernels(check(lambda x, mask: x[mask], *calls, exact=True), *calls[2])
    calls = [(x, mask, x[::-1][mask].copy()) for _, mask in calls]
    assert_in_kernels(check(put, calls[2], exact=True), x.copy(), *calls[2][1:])
    check(put, *calls, exact=True)


def test_the_parts_of_a_long_mask_join_up():
    x = normal(700_001)
    calls = [(x, mask) for mask in masks(len(x))]
    g = check(lambda x, mask: (x[mask], *np.nonzero(mask)), *calls, exact=True)
    assert "16 parts" in g.explain(*calls[2])
    check(put, *[(x, mask, -x[mask]) for _, mask in calls], exact=True)


@pytest.mark.parametrize("shape", [(1300,), (433, 3), (3, 433), (7, 1, 49, 11)])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float32", "complex128"])
def test_positions(shape, dtype):
    calls = [(mask.astype(dtype),) for mask in masks(*shape)]
    assert_in_kernels(check(lambda x: (np.nonzero(x), np.nonzero(x.T)), *calls), *calls[2])


def test_any_byte_but_zero_is_true_and_so_is_nan():
    mask = rng.integers(0, 4, 2000, np.uint8).view(bool)
    check(lambda x, mask: (x[mask], np.flatnonzero(mask)), (normal(2000), mask), exact=True)
    check(np.flatnonzero, (np.tile([np.nan, -0.0, 0.0, 5e-324], 500),))


def test_one_row_is_broadcast_and_another_count_changes_nothing():
    def f(x, mask, values):
        x[mask] = values[values > 0]

    x, mask = normal(3000), np.arange(3000) % 3 == 0
    g = check(f, (x, mask, np.arange(1001.0)), (x, mask, np.arange(1001.0) - 999))
    for shift in (1, 1000):
        given = x.copy()
        with pytest.raises(ValueError, match="cannot assign"):
            g(given, mask, np.arange(1001.0) - shift)
        np.testing.assert_array_equal(given, x)


def test_a_write_is_undone_if_the_run_is_dropped():
    def f(x, mask, index):
        x[mask] = x[mask][::-1] + 1
        return x[index]

    x, mask = normal(3000), rng.random(3000) < 0.5
    g, mine, theirs = jit(f), x.copy(), x.copy()
    for function, given in ((g, mine), (f, theirs)):
        function(given, mask, np.array([1]))
        with pytest.raises(IndexError):
            function(given, mask, np.array([3000]))
    np.testing.assert_array_equal(mine, theirs)


def test_a_selection_of_a_selection():
    def f(x):
        kept = x[x > 0]
        return kept[kept < 1], np.flatnonzero(kept > 2)

    check(f, (normal(9000),), (-abs(normal(9000)),), (normal(9000) - 3,), exact=True)


@pytest.mark.parametrize("length", [1, 3, 5000])
def test_place_repeats_its_values(length):
    calls = [(normal(40, 50), mask, normal(length, seed=1)) for mask in masks(40, 50)]
    check(lambda x, mask, values: np.place(x, mask, values), *calls, exact=True)


def test_place_in_a_loop_stays_in_its_kernel():
    def f(x):
        for i in range(200):
            np.place(x, x > i / 50, np.array([1.0, -2, 3]))
            x += 0.25

    x = np.linspace(-1, 1, 8)
    assert python_calls(check(f, (x,), exact=True), x) == []


@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
@pytest.mark.parametrize(
    "write",
    [
        lambda x, view: np.place(x, np.arange(16) > 0, view),
        lambda x, view: np.place(x[1:], view, np.array([False])),
        lambda x, view: np.fill_diagonal(x.reshape(4, 4)[:, ::-1], view[2:6]),
    ],
)
def test_an_operand_may_be_a_view_of_the_target(write):
    for f in (lambda x, view: write(x, view), lambda x, view: write(x, x[:15])):
        mine, theirs = (np.arange(16) % 4 != 3 for _ in range(2))
        jit(f)(mine, mine[:15])
        f(theirs, theirs[:15])
        np.testing.assert_array_equal(mine, theirs)
