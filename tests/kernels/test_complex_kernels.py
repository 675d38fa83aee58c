"""Complex numbers in kernels, against NumPy at zeros, infinities and branch cuts."""

import platform
import sys

import numpy as np
import pytest

from jitinterp import jit
from oracle import assert_same, check, normal, python_calls

each_dtype = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


def awkward(dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 1e-9, 0.5, 0.8, 1, 1 + limits.eps, 2, 3.5]
    sizes += [89, 150, 710, 1440, 1e20, limits.max, np.inf]
    parts = np.array([*sizes, *(-float(size) for size in sizes), np.nan], limits.dtype)
    return np.stack(np.meshgrid(parts, parts), axis=-1).view(dtype).ravel()


def complexes(*shape, seed=0, dtype=complex):
    return (normal(*shape, seed=seed) + 1j * normal(*shape, seed=seed + 1)).astype(dtype)


def steps(g, *args):
    """The native instructions that do work."""
    lines = (line.split() for line in g.explain(*args).splitlines())
    return [line[0] for line in lines if line and line[0] in ("KERNEL", "LOOP", "CALL")]


def assert_parts_match(got, want, ulps=0):
    """NaNs, infinities and the signs of zeros must agree in each part."""
    assert got.dtype == want.dtype
    for mine, theirs in ((got.real, want.real), (got.imag, want.imag)):
        if want.dtype == bool or not ulps:
            np.testing.assert_array_equal(mine, theirs)
        else:
            limits = np.finfo(want.dtype)
            floor = ulps * limits.smallest_subnormal
            np.testing.assert_allclose(mine, theirs, ulps * limits.eps, floor)
        is_defined = ~np.isnan(want)  # beside a NaN, C99 leaves the sign open
        np.testing.assert_array_equal(np.signbit(mine[is_defined]), np.signbit(theirs[is_defined]))


@pytest.mark.skipif(
    platform.machine().lower() not in ("x86_64", "amd64"), reason="quotients differ"
)
@each_dtype
def test_arithmetic_has_numpys_bits(dtype):
    def f(a, b):
        results = a + b, a - b, a * b, a / b, np.where(a == b, -a, b.conj()), a != b
        return *results, a**2, a**-1, abs(a), np.isnan(a), np.isinf(a), np.isfinite(a)

    values = np.concatenate([awkward(dtype), complexes(500, dtype=dtype)])
    a, b = np.repeat(values, 60), np.random.default_rng(0).choice(values, 60 * len(values))
    g = jit(f, strict=True)
    with np.errstate(all="ignore"):
        for got, want in zip(g(a, b), f(a, b), strict=True):
            assert_parts_match(got, want)
        assert set(steps(g, a, b)) == {"KERNEL"}


@each_dtype
@pytest.mark.parametrize("function", [np.exp, np.sqrt, np.log], ids=lambda f: f.__name__)
def test_functions_at_special_values_and_on_both_sides_of_their_cuts(function, dtype):
    z = np.concatenate([awkward(dtype), 3 * complexes(2000, dtype=dtype)])
    if sys.platform == "win32":  # NumPy's own are wrong there at both ends of the range
        limits, parts = np.finfo(dtype), abs(np.stack([z.real, z.imag]))
        is_wrong = ((parts > 0) & (parts < limits.tiny) | (parts == limits.max)).any(axis=0)
        if function is np.exp:
            is_wrong |= (z.real > np.log(limits.max)) & np.isfinite(z)
        z = z[~is_wrong]
    g = jit(lambda z: function(z), strict=True)
    with np.errstate(all="ignore"):
        got, want = g(z), function(z)
        assert steps(g, z) == ["KERNEL"]
    if function is np.log:  # near the unit circle, the real part has an absolute error
        is_near = (abs(want.real) < 0.5) & (np.minimum(abs(z.real), abs(z.imag)) > 1e-3)
        assert abs(got.real[is_near] - want.real[is_near]).max() < 2 * np.finfo(dtype).eps
        got.real[is_near] = want.real[is_near]
    assert_parts_match(got, want, ulps=6)


def test_a_last_bit_of_a_complex_function_decides_nothing():
    def f(z):
        return abs(np.exp(z)) < 1, np.floor(np.log(np.exp(z)).imag), np.sqrt(z * z) == z

    check(f, (1j * np.arange(-3, 3, 0.125),), (complexes(300),), exact=True)


@each_dtype
@pytest.mark.parametrize(
    "f",
    [
        lambda z: (z * z.conj()).sum(),
        lambda z: (z * 2j).sum(axis=0) + z.T.mean(axis=1),
        lambda z: z / (z + 9).sum(axis=1, keepdims=True),
        lambda z: (w := z * 1j) / abs(w.real).max(axis=1, keepdims=True) + w[:, ::-1].imag,
        lambda z: z.T[::-1] * 2 + np.ascontiguousarray(z.T),
        lambda z: z[np.arange(len(z)) % 3] * z.real,
        lambda z: np.roll(z, 1, 0) - np.concatenate([z[1:] * 1j, z[:1]]),
        lambda z: np.stack([np.angle(z * z), (z + 1).real], axis=-1),
        lambda z: (z * 3).astype(np.complex64).astype(bool),
    ],
)
def test_layouts_sums_and_selections(f, dtype):
    for shape in [(5, 3), (150, 140)]:
        z = complexes(*shape, dtype=dtype)
        want = f(z)
        got = jit(f, strict=True)(z)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        np.testing.assert_allclose(got, want, *[300 * np.finfo(dtype).eps] * 2)


def test_an_array_whose_stride_is_no_multiple_of_its_elements():
    records = np.zeros(50, [("x", float), ("z", complex)])
    records["z"] = complexes(50)
    assert_same(jit(lambda z: z * z + 1, strict=True)(records["z"]), records["z"] ** 2 + 1)


def test_in_place():
    def f(z, x):
        z *= np.exp(1j * x)
        z.imag[:] = 2 * z.real
        z[1:] -= z[:-1].conj()

    check(f, (complexes(40), normal(40)))


def test_parts_of_a_temporary_need_no_memory():
    def f(omega):
        z = 50 + 1j * omega + 1 / (1j * omega)
        return np.log10(abs(50 / z)), np.angle(z)

    omega = np.geomspace(1, 1e6, 100)
    assert steps(check(f, (omega,)), omega) == ["KERNEL"]


def test_a_masked_iteration_is_one_kernel():
    def f(c):
        z, counts = np.zeros_like(c), np.zeros(c.shape, int)
        for n in range(30):
            inside = np.abs(z) < 2
            counts[inside] = n
            z[inside] = z[inside] ** 2 + c[inside]
        return counts, z

    c = complexes(20, 30)
    g = check(f, (c,), exact=True)
    assert "CALL" not in steps(g, c)
    assert python_calls(g, c) == []


@pytest.mark.parametrize("shape", [(7,), (4, 5), (0,)])
def test_masked_updates(shape):
    def f(x, y):
        big, small = x > 0.3, y < 0
        x[big] += np.sqrt(x[big]) * y[big]
        y[small] = x[small] - x[small].sum()  # which is no pointwise function of the selection
        x.T[small.T] = 1 / y.T[small.T]
        return x[big], len(y[small])

    check(f, *[(normal(*shape, seed=k), normal(*shape, seed=k + 9)) for k in range(3)])


def test_two_masks_stay_apart():
    def f(x):
        x[x > 0] = 2 * x[x < 0]

    check(f, (np.array([1.0, -2, 3, -4]),), (np.array([-1.0, -2, 3, 4]),))
