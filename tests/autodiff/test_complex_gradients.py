"""The gradient of a real loss by a complex `z` is `dL/dx + 1j * dL/dy`."""

import numpy as np
import pytest

from differences import check_gradient, numeric_gradient
from jitinterp import TraceError, custom_vjp, grad, hessian, jacobian, jit, vjp
from jitinterp.vm import entry
from oracle import normal

X, Y = 0.5 * normal(3, 3), 0.5 * normal(3, 3, seed=1)
Z, WEIGHTS = X + 1j * Y, normal(3, 3, seed=2) + 1j * normal(3, 3, seed=3)
HOLOMORPHIC = """negative square reciprocal sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan
arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh"""


def written(z):
    w = z * 2
    w.imag[0] = w.real[1] ** 2
    w.real[...] = z.imag.T
    w[2, [0, 0]] = z[1, :2]
    np.add.at(w, ([1, 1], [0, 0]), z[0, :2])
    return w


def looped(z):
    w = z
    while abs(w).max() < 5:
        w = w * (1.2 + 0.3j) + (z.conj() if w[0, 0].real > 0 else z * z) * 0.1
    return w


FUNCTIONS = {name: getattr(np, name) for name in HOLOMORPHIC.split()} | {
    "arithmetic": lambda z: (z * z.T - 2j) / (z[0] + 3) + z**3 + 2.0**z + z**z.T + z**1.5j,
    "parts": lambda z: z.real * z.imag + 1j * np.angle(z) + abs(z) * z.conj() + abs(z) ** 4,
    "casts": lambda z: z.real.astype(complex) * z + z.imag.sum(dtype=complex),
    "choices": lambda z: np.where(z.real > 0, z, z[::-1] ** 2) + np.maximum(z.imag, 0.1),
    "selections": lambda z: np.concatenate([z[[2, 2]], z[:1]]) * z[z.real > 0].sum() + np.diag(z),
    "reductions": lambda z: z.prod(0) + np.cumsum(z, 1) + np.cumprod(z, 0) + z.var() + z.mean(),
    "products": lambda z: z @ z.conj().T + np.vdot(z, z.T) + z[0] @ z + np.linalg.norm(z),
    "systems": lambda z: np.linalg.solve(z + 2 * np.eye(3), z) + np.linalg.inv(z),
    "convolve": lambda z: np.convolve(z[0], z[1], "same") + np.correlate(z[0], z[2], "same"),
    "spectra": lambda z: np.fft.ifft2(np.fft.fftshift(np.fft.fft2(z)) * z) + np.fft.irfft(z, 3),
    "writes": written,
    "loops": looped,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_against_differences(name, monkeypatch):
    def loss(z):
        return np.sum(np.sin((FUNCTIONS[name](z) * WEIGHTS).real / 4))

    def of_parts(x, y):
        return loss(x + 1j * y)

    if name in HOLOMORPHIC.split():
        monkeypatch.setattr(entry, "is_available", lambda: False)  # which spares the linking
    found = jit(grad(loss), strict=True)(Z)
    by_x, by_y = (numeric_gradient(of_parts, (X, Y), place) for place in (0, 1))
    np.testing.assert_allclose(found, by_x + 1j * by_y, 1e-5, 1e-6, strict=True)
    monkeypatch.setattr(entry, "is_available", lambda: False)
    check_gradient(of_parts, (X, Y), order=2)


def test_descent_works_as_for_reals():
    slope, z = grad(lambda z: abs(z - (3 - 4j)) ** 2), 0j
    assert type(slope(z)) is complex
    assert z - 0.5 * slope(z) == 3 - 4j
    assert grad(lambda z: np.sum(abs(z) ** 2))(Z.astype(np.complex64)).dtype == np.complex64


def test_the_origin():
    assert grad(abs)(np.complex128(0)) == 0
    power = hessian(lambda x: np.sum(abs(np.fft.fft(x)) ** 2))
    np.testing.assert_allclose(power(np.zeros(4)), 8 * np.eye(4), atol=1e-12)
    guarded = grad(lambda z: np.sum(np.where(z != 0, z * np.log(z), 0).real))
    assert guarded(np.array([0j, 1])).tolist() == [0, 1]


def test_a_pullback_applies_the_conjugate_transpose():
    _, pullback = vjp(lambda z: WEIGHTS @ z, Z)
    np.testing.assert_allclose(pullback(Z)[0], WEIGHTS.conj().T @ Z)
    inside = jit(lambda z: vjp(lambda x: WEIGHTS @ x, z.real)[1](z)[0], strict=True)
    np.testing.assert_allclose(inside(Z), (WEIGHTS.conj().T @ Z).real)


def test_a_custom_rule_has_the_users_convention():
    @custom_vjp
    def square(z):
        return z * z

    square.defvjp(lambda z: (z * z, z), lambda z, g: (g * np.conj(2 * z),))
    losses = [lambda z, f=f: np.sum((f(z) * WEIGHTS).imag) for f in (square, np.square)]
    np.testing.assert_allclose(*(grad(loss)(Z) for loss in losses))


def test_a_jacobian_through_spectra():
    def f(x):
        return np.fft.irfft(np.fft.rfft(x) * np.arange(4), 6)

    np.testing.assert_allclose(jacobian(f)(normal(6)), np.array([*map(f, np.eye(6))]).T, atol=1e-12)


def test_what_raises():
    with pytest.raises(TraceError, match="sort has no derivative for complex numbers"):
        grad(lambda z: np.sort(z).real[0, 0])(Z)
    with pytest.raises(TypeError, match="real scalar"):
        grad(np.sum)(Z)
    with pytest.raises(TypeError, match="jacobian needs real floats, but an argument"):
        jacobian(lambda z: z.real)(Z)
