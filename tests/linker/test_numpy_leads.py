"""Where NumPy's own routine is better than a kernel, compiled code matches it or calls it."""

import sys

import numpy as np
import pytest

from jitinterp import grad, jit, jvp, vmap

rng = np.random.default_rng(0)


def same(f, *args):
    g = jit(f, strict=True)
    np.testing.assert_array_equal(g(*args), f(*args), strict=True)
    return g.explain(*args).partition("Kernels:")[2] or g.explain(*args)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
@pytest.mark.parametrize("divisor", [1, 2, 7, 64])
def test_integer_division_by_a_constant(dtype, divisor):
    limits = np.iinfo(dtype)
    x = rng.integers(limits.min, limits.max, 3000, dtype, endpoint=True)
    x[:3] = limits.min, limits.max, 0
    assert ("NumPy's floor_divide" in same(lambda x: x // divisor * 3, x)) == (divisor == 7)
    same(lambda x: x % divisor, x)


@pytest.mark.parametrize("name", ["any", "all", "max", "min", "argmax", "argmin"])
@pytest.mark.parametrize("density", [0, 0.01, 1])
def test_a_search_of_a_mask_stops_early(name, density):
    assert "KERNEL" not in same(lambda m: getattr(m, name)(), rng.random((50, 60)) < density)


@pytest.mark.parametrize("density", [0, 0.002, 0.5, 1])
@pytest.mark.parametrize("shape", [(100_003,), (7, 1301)])
def test_blocks_outside_a_mask_are_skipped(density, shape):
    def f(x, mask, scale):
        return np.sin(x, out=x * scale, where=mask)

    args = rng.normal(size=shape), rng.random(shape) < density, rng.random(shape[-1])
    g = jit(f, strict=True)
    np.testing.assert_array_max_ulp(g(*args), f(*args), 4)
    np.testing.assert_array_equal(g(*args)[~args[1]], f(*args)[~args[1]])
    assert "if found" in g.explain(*args)


def test_a_long_interpolation_is_numpys_and_still_has_derivatives():
    knots, x = np.linspace(0, 1, 900), rng.random(400)
    f = lambda x: np.interp(x, knots, knots * 3)  # noqa: E731
    same(f, x)
    assert "np.interp" in jit(f).explain(x)
    np.testing.assert_allclose(jit(grad(lambda x: f(x).sum()), strict=True)(x), 3)
    np.testing.assert_allclose(jit(lambda x: jvp(f, (x,), (x,))[1], strict=True)(x), 3 * x)
    np.testing.assert_allclose(jit(vmap(f), strict=True)(np.stack([x, x])), [3 * x] * 2)


def test_a_long_repeat_follows_its_counts():
    g = jit(lambda x, counts: np.repeat(x, counts) * 2, strict=True)
    for _ in range(5):
        x, counts = rng.random(500), rng.integers(0, 4, 500)
        np.testing.assert_array_equal(g(x, counts), np.repeat(x, counts) * 2)
    assert g.stats.traces <= 2


def test_a_listed_function_is_called_with_no_python_of_ours():
    f = lambda x, w: np.bincount(x, weights=w, minlength=9) + np.lexsort((x, w))[:9]  # noqa: E731
    g, args, calls = jit(f, strict=True), (np.arange(20) % 5, rng.random(20)), []
    for _ in range(2):
        np.testing.assert_array_equal(g(*args), f(*args))
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    g(*args)
    sys.setprofile(None)
    assert [code for code in calls if "numpy" not in code.co_filename] == []


def test_a_long_reduceat_is_numpys():
    f = lambda x, starts: np.add.reduceat(x * 2, starts, axis=1) + 1  # noqa: E731
    same(f, rng.random((3, 400)), np.array([0, 7, 3, 399]))
    with pytest.raises(IndexError):
        jit(f)(rng.random((3, 400)), np.array([0, 400]))


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
@pytest.mark.parametrize(
    ("left", "right"),
    [((70, 33), (33, 41)), ((2, 300, 3), (3, 2)), ((2000,), (2000,)), ((40,), (5, 40, 30))],
)
@pytest.mark.parametrize("order", "CF")
def test_an_integer_product_is_a_kernel_that_wraps(dtype, left, right, order):
    a, b = (rng.integers(0, np.iinfo(dtype).max, shape, dtype) for shape in (left, right))
    listing = same(lambda a, b: a @ b, a, np.asarray(b, order=order))
    assert "wrapping_multiply" in listing


@pytest.mark.parametrize("k", [0, 2, -3])
@pytest.mark.parametrize("length", [300, 2048])
def test_only_a_long_diagonal_is_written_to_zeros(k, length):
    x = rng.integers(1, 100, length, np.int8)
    assert ("write at" in same(lambda x: np.diag(x, k), x)) == (length == 2048)
