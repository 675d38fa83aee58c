"""FFTs run NumPy's own routines, so they give its bits, with no Python."""

import itertools

import numpy as np
import pytest
import scipy.fft

from jitinterp import get_num_threads, jit, set_num_threads
from oracle import assert_same, check, normal, python_calls

ONE_AXIS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
MANY_AXES = ["fftn", "ifftn", "rfftn", "irfftn"]


def samples(name, *shape):
    x = normal(*shape)
    real = [x, x.astype(np.float32), (9 * x).astype(np.int8)]
    z = x + 1j * normal(*shape, seed=1)
    return real if name.startswith(("rfft", "ihfft")) else [*real, z, z.astype(np.complex64)]


@pytest.mark.parametrize("name", ONE_AXIS)
def test_lengths_axes_norms_and_dtypes(name):
    transform = getattr(np.fft, name)
    options = list(itertools.product([None, 3, 8], [0, -1], [None, "ortho", "forward"]))[::2]

    def f(x):
        return [transform(x, *each) for each in options]

    for x in samples(name, 5, 6):
        g = check(f, (x,), exact=True, fuse=False)
        assert python_calls(g, x) == []


@pytest.mark.parametrize("name", MANY_AXES)
def test_several_axes_in_any_layout(name):
    transform = getattr(np.fft, name)

    def f(x):
        return transform(x), transform(x.T[::-1], (5, -1), (2, 0), "ortho"), transform(x, axes=[1])

    for x in samples(name, 3, 4, 6)[::3]:
        g = check(f, (x,), exact=True)
        assert [y.strides for y in g(x)] == [y.strides for y in f(x)]


def test_one_trace_serves_odd_and_even_lengths():
    g = check(lambda x: np.fft.irfft(np.fft.rfft(x), len(x)), *[(normal(n),) for n in range(1, 9)])
    assert python_calls(g, normal(7)) == python_calls(g, normal(8)) == []


def test_a_length_that_depends_on_values():
    check(lambda x: np.fft.rfft(x[x > 0]), *[(normal(9, seed=k),) for k in range(4)], exact=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.fft.fft(x[:0]),
        lambda x: np.fft.fft(x, 0),
        lambda x: np.fft.irfft(x[:1]),
        lambda x: np.fft.fft(x, axis=1),
        lambda x: np.fft.fft(x, norm="other"),
        lambda x: np.fft.rfft(x + 1j),
        lambda x: np.fft.fft2(x),
    ],
)
@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
def test_errors_are_numpys(f):
    with pytest.raises((ValueError, IndexError, TypeError)) as expected:
        f(normal(4))
    with pytest.raises(expected.type):
        jit(f)(normal(4))


def test_a_batch_is_shared_over_the_threads():
    x, before, g = normal(300, 256), get_num_threads(), jit(lambda x: np.fft.rfft2(x), strict=True)
    try:
        for threads in (1, 3):
            set_num_threads(threads)
            assert_same(g(x), np.fft.rfft2(x), exact=True)
    finally:
        set_num_threads(before)
    assert "rfft_n_even, in 4 parts" in g.explain(x)


def test_inside_the_kernel_of_a_loop():
    def f(u, damping):
        while abs(u).max() > 0.1:
            if u[0, 0] > 0:
                u = u - u.mean()
            u = np.fft.irfft(damping * np.fft.rfft(u, axis=0), axis=0)
        return u

    args = normal(8, 3), np.linspace(0.8, 0.1, 5).reshape(5, 1)
    assert python_calls(check(f, args), *args) == []


@pytest.mark.parametrize("name", [*ONE_AXIS, *MANY_AXES, "fft2", "irfft2"])
def test_scipy(name):
    transform = getattr(pytest.importorskip("scipy.fft"), name)
    size = 5 if name in ONE_AXIS else (5, 3)

    def f(x):
        return transform(x.T), transform(x, size, norm="ortho", workers=-1)

    for x in samples(name, 2, 4, 6):
        g = jit(f, strict=True)
        for got, want in zip(g(x), f(x), strict=True):
            assert (got.dtype, got.strides) == (want.dtype, want.strides)
            np.testing.assert_allclose(got, want, 0, 20 * np.finfo(got.dtype).eps * abs(want).max())
        assert python_calls(g, x) == []


@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
def test_what_is_left_to_scipy():
    fft = pytest.importorskip("scipy.fft")

    class Backend:
        __ua_domain__ = "numpy.scipy.fft"
        __ua_function__ = staticmethod(lambda method, args, kwargs: args[0] * 2)

    z = normal(8) + 0j
    with fft.set_backend(Backend):
        assert_same(jit(lambda z: fft.fft(z))(z), z * 2)
    assert_same(jit(lambda z: fft.dct(z))(z), fft.dct(z))
    assert_same(jit(lambda z: fft.fft(z, overwrite_x=True))(z.copy()), fft.fft(z))


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "rfft2", "irfft2"])
@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_few_long_rows_use_the_tables_that_scipy_keeps(name, norm, dtype):
    transform, x = getattr(scipy.fft, name), normal(3, 2501, dtype=dtype) / 50
    g = check(lambda x: transform(x / 2, norm=norm) * 2, (x,))
    assert "Python: scipy.fft" in g.explain(x)
