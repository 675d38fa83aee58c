"""Derivatives at zeros, ties and knots are true, or NaN, and never another plausible number."""

import math

import numpy as np
import pytest
from scipy import special

from function_cases import CASES, Source
from jitinterp import TraceError, grad, hessian, jacobian, jit, scan, vjp
from jitinterp.vm import entry
from oracle import normal

pytestmark = pytest.mark.filterwarnings("ignore")
DESIGN = np.array([[1.0, 2], [3, 4], [5, 7]])
NAN = np.nan


@pytest.fixture(autouse=True)
def reference_loop(request, monkeypatch):
    if "native" not in request.node.name:
        monkeypatch.setattr(entry, "is_available", lambda: False)


def compiled(f):
    return jit(f, strict=True)


def differences(f, x, step):
    moves = step * np.eye(x.size).reshape(-1, *x.shape)
    found = [(f(x + move) - f(x - move)) / (2 * step) for move in moves]
    return np.reshape(found, x.shape + np.shape(found[0]))


def assert_true_derivatives(f, x, *, order=2):
    x, g = np.array(x, float), compiled(grad(f))
    np.testing.assert_allclose(g(x), differences(f, x, 1e-6), 1e-5, 1e-5)
    if order > 1:
        expected = differences(lambda y: differences(f, y, 1e-4), x, 1.3e-4)
        np.testing.assert_allclose(compiled(hessian(f))(x), expected, 2e-3, 2e-3)


# Zeros.

HIDING = [
    (lambda x: np.log(np.exp(-0.5 * (x - 50) ** 2)), 0.0),
    (lambda x: np.log1p(np.exp(x)), 800.0),
    (lambda x: np.log(np.cosh(x)), 800.0),
    (lambda x: np.log(np.exp(x).sum(keepdims=True)) + 0 * x, 800.0),
    (lambda x: np.log(1 / (1 + np.exp(-x))), -800.0),
    (lambda x: np.sqrt(x) ** 2, 0.0),
    (lambda x: np.cos(np.sqrt(x)), 0.0),
    (lambda x: np.cbrt(x**3), 0.0),
    (lambda x: np.exp(np.log(x)), 0.0),
    (lambda x: np.sin(np.arcsin(x)) + np.cos(np.arccos(x)), 1.0),
    (lambda x: (np.maximum(x, 0) - NAN) ** 2, -1.0),
    (lambda x: np.clip(x, 0, 1) * NAN, 2.0),
    (lambda x: np.zeros(len(x)) * (x - NAN) ** 2, 1.0),
    (lambda x: np.sqrt(x * x), 1e-200),
]
USES = {
    "whole": lambda f: grad(lambda x: f(x).sum()),
    "selected": lambda f: grad(lambda x: np.where(x == x[0], f(x), 0).sum()),
    "sliced": lambda f: grad(lambda x: f(x)[0]),
    "gathered": lambda f: grad(lambda x: f(x)[[0, 0]].sum()),
    "by rows": lambda f: lambda x: jacobian(f)(x)[0],
    "by columns": lambda f: lambda x: jacobian(lambda x: np.tile(f(x), 5))(x)[0],
    "pulled back": lambda f: lambda x: vjp(f, x)[1](np.ones(len(x)))[0],
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(("f", "x"), HIDING)
def test_a_zero_hides_nothing(f, x, use):
    found = USES[use](f)(np.array([x] + [0.5] * 11))[0]
    assert not np.isfinite(found) if use == "by columns" else np.isnan(found)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: 1 / (1 + np.exp(-x[0])), [-800], [0]),
        (lambda x: np.log(x)[1:].sum(), [0, 2], [0, 0.5]),
        (lambda x: np.sqrt(np.maximum(x, 0)).sum(), [-1, 4], [0, 0.25]),
        (lambda x: np.arccos(np.clip(x, -1, 1)).sum(), [2, 0], [0, -1]),
        (lambda x: np.maximum(np.log(x), -9).sum(), [0, 2], [0, 0.5]),
        (lambda x: np.max(np.sqrt(x)), [0, 4], [0, 0.25]),
        (lambda x: (np.sqrt(x) * (x > 0)).sum(), [0, 4], [0, 0.25]),
        (lambda x: np.exp(x + np.array([-np.inf, 0])).sum(), [1, 0], [0, 1]),
        (lambda x: np.sqrt(x[0] * x[0] + 3 * x[1] ** 2), [0, 0], [0, 0]),
        (lambda x: np.sqrt(np.mean(np.array([1, 0]) * x**2)), [0, 5], [0, 0]),
        (lambda x: np.sqrt(x @ DESIGN[1:] @ x), [0, 0], [0, 0]),
        (lambda x: np.sqrt(np.einsum("ij,ij->i", x, x)).sum(), [[0, 0], [0, 2]], [[0, 0], [0, 1]]),
        (lambda x: np.linalg.norm(x) ** 3 + np.cos(np.linalg.norm(x)), [0, 0], [0, 0]),
        (lambda x: np.sum(x**2) ** 0.5 + np.nanstd(x), [0, 0], [0, 0]),
    ],
)
def test_structural_zeros_win(f, x, expected):
    np.testing.assert_allclose(compiled(grad(f))(np.array(x, float)), expected)


# Kinks.


def softplus(z):
    return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))


def sigmoid(z):
    e = np.exp(-np.abs(z))
    return np.where(z >= 0, 1 / (1 + e), e / (1 + e))


def scalar_sigmoid(z):
    e = math.exp(-abs(z[0]))
    return e / (1 + e) if z[0] < 0 else 1 / (1 + e)


def huber(r):
    inner = np.minimum(abs(r), 1)
    return 0.5 * inner**2 + abs(r) - inner


SMOOTH = [
    softplus,
    sigmoid,
    scalar_sigmoid,
    huber,
    lambda z: softplus(DESIGN @ z) - (DESIGN @ z) * np.array([1, 0, 1]),
    lambda z: np.clip(DESIGN @ z, 0, None) + np.log1p(np.exp(-np.abs(DESIGN @ z))),
    lambda z: np.log(softplus(z).sum()),
    lambda z: softplus(softplus(z) - math.log(2)),
    lambda z: np.maximum(z[0], z[1]) + np.log1p(np.exp(-abs(z[0] - z[1]))),
    lambda z: -np.minimum(-2 * z, 0) + np.log1p(np.exp(-np.fabs(2 * z))),
    lambda z: np.where(z > 0, z, 0) + np.log1p(np.exp(-abs(z))),
    lambda z: np.where(z > 0, np.sin(z), 0) + np.where(z < 0, np.sin(z), 0),
    lambda z: np.where(z > 0, abs(np.sin(z)), -abs(np.sin(z))),
    lambda z: np.fmax(z, 0) ** 2 + np.fmin(z, 0) ** 2,
    lambda z: np.maximum(z, 0) + np.expm1(np.minimum(z, 0)) - np.minimum(z, 0) ** 2 / 2,
    lambda z: np.minimum(np.maximum(z, 0), abs(z)) + np.minimum(z, 0),
    lambda z: np.sign(z) * np.tanh(abs(z)),
    lambda z: np.copysign(np.arctan(abs(z)), z),
    lambda z: np.cosh(abs(z)),
    lambda z: np.abs(z) @ np.abs(z),
    lambda z: scan(lambda c, row: (c + softplus(row @ z), None), 0.0, DESIGN)[0],
    # Even powers.
    lambda z: abs(z) ** 2 + abs(z + z[::-1]) ** 4,
    lambda z: np.linalg.norm(DESIGN @ z) ** 2,
    lambda z: np.square(np.linalg.norm(z) / 3) + np.linalg.norm(z) ** 4,
    lambda z: np.exp(-(np.linalg.norm(DESIGN * z, axis=1)[1:] ** 2)),
    lambda z: 0.5 * (r := np.sqrt(z @ z)) * r,
    lambda z: np.hypot(z[0], 2 * z[1]) ** 2 + math.hypot(z[0], z[1]) ** 2,
    lambda z: np.std(DESIGN @ z) ** 2,
]


@pytest.mark.parametrize("f", SMOOTH)
def test_a_smooth_function_on_its_kinks(f):
    for x in ([0, 0], [0, 0.7], [0.3, -0.4]):
        assert_true_derivatives(lambda z: np.sum(f(z)), x)


@pytest.mark.parametrize("f", [softplus, sigmoid, huber])
def test_native_kernels_on_kinks(f):
    assert_true_derivatives(lambda z: np.sum(f(z)), [0, 0.5, -2])
    assert_true_derivatives(lambda z: np.sum(f(z)), [1, -1, 0], order=1)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda z: np.maximum(z, 0), 0.5),
        (lambda z: np.maximum(np.maximum(z, 0), -1), 0.5),
        (lambda z: np.where(z > 0, z, 0), 0),
        (lambda z: np.where(z >= 0, z, 0), 1),
        (lambda z: np.where(z > 0, z, 0) + np.where(z < 0, -z, 0), 0),
        (lambda z: np.where(z > 0, z + 1, 0) + np.where(z < 0, z + 1, 0), 0),
        (lambda z: np.where(z[0] > 0, z[0], 0) + abs(z[1]), 0),
    ],
)
def test_a_true_kink_keeps_its_value(f, expected):
    g = grad(lambda z: np.sum(f(z)))
    as_inner = jacobian(lambda z: (g(z), g(z)), has_aux=True)(np.zeros(2))[1]
    assert g(np.zeros(2)).tolist() == as_inner.tolist() == [expected] * 2


@pytest.mark.parametrize(
    "length", [np.linalg.norm, lambda z: np.hypot(*z), lambda z: math.dist(z, (0, 0))]
)
def test_another_function_of_a_norm_has_no_false_curvature(length):
    assert np.isnan(np.diag(hessian(lambda z: np.cos(length(z)))(np.zeros(2)))).all()


# Library functions.

WEIGHTS = np.array([0.7, 0.0, 0.3])
KNOTS = np.arange(4.0)
ROTATION = np.linalg.qr(normal(4, 4)).Q


def symmetric(v):
    return ROTATION @ np.diag([1.0, 1, 2, 4]) @ ROTATION.T + np.outer(v, KNOTS) + np.outer(KNOTS, v)


def top_vector(a):
    values, vectors = np.linalg.eigh(a)
    return vectors[:, np.argmax(values)]


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (special.logsumexp, [2, 2, 0.5]),
        (lambda a: special.logsumexp(a, b=WEIGHTS), [0, 0, 0]),
        (lambda b: special.logsumexp(KNOTS[:3], b=b), WEIGHTS),
        (lambda b: special.logsumexp(KNOTS[:3], b=b, return_sign=True)[0], [0.5, 0, -1]),
        (lambda a: special.logsumexp([a, a + WEIGHTS], axis=0, keepdims=True).prod(), [1, 1, 2]),
        (lambda a: special.logsumexp(special.logsumexp(a - np.array([[np.inf], [0]]), 1)), [1, 1]),
        (lambda a: special.softmax(a)[0] + special.log_softmax(a)[1], [1, 1, 1]),
        (lambda x: np.sum(np.interp(x, KNOTS, 2 * KNOTS + 1) ** 2), [1, 2, 1.5]),
        (lambda y: np.sum(np.interp(KNOTS, KNOTS, y) ** 3), [1, 2, 0, 4]),
        (lambda k: np.interp(1.0, k, 2 * KNOTS) ** 2, KNOTS),
        (lambda x: np.sinc(x).sum(), [0, 0.1 + 0.2 - 0.3, 1e-9, 1e-5, 0.159, 0.16, 1]),
        (lambda x: np.corrcoef(x, KNOTS)[0, 1], KNOTS),
        (lambda v: np.linalg.eigvalsh(symmetric(v))[-1], [0, 0, 0, 0]),
        (lambda v: np.linalg.eigh(symmetric(v))[0].max(), [0, 0, 0, 0]),
        (lambda v: (top_vector(symmetric(v)) @ KNOTS) ** 2, [0, 0, 0, 0]),
        (lambda v: np.sum(np.linalg.eigh(symmetric(v), "U")[1].T[2:] ** 4), [0, 0, 0, 0]),
        (lambda v: (np.linalg.eigh(np.outer(v, v))[1][:, -1] @ KNOTS[1:]) ** 2, [1, 2, 2]),
        (lambda v: np.linalg.svdvals(symmetric(v))[0] + np.linalg.norm(symmetric(v), 2), [0] * 4),
    ],
)
def test_a_library_function_at_its_special_cases(f, x):
    assert_true_derivatives(f, x)


def test_a_simple_singular_vector_beside_repeated_ones():
    def f(v):
        u, _, vh = np.linalg.svd(np.outer(v, v[:2] + 1), full_matrices=False)
        return (u[:, 0] @ KNOTS) ** 2 + vh[0, 0] ** 2

    assert_true_derivatives(f, [1, 2, 2, 0], order=1)


def test_a_repeated_eigenvector_that_is_used_gives_nan():
    def f(v):
        return np.sum(np.linalg.eigh(symmetric(v))[1][:, 0] ** 4)

    assert np.isnan(grad(f)(np.zeros(4))).all() and np.isnan(hessian(f)(np.zeros(4))).all()


# Every function, where its arguments are zeros, ties or whole numbers.


def scalar_of(case, args, place):
    def f(x):
        given = [np.copy(a) if isinstance(a, np.ndarray) else a for a in args]
        given[place] = np.copy(x) if x.ndim else x[()]
        result = case.function(*given)
        parts = result if isinstance(result, tuple | list) else [result]
        floats = [np.ravel(y) for y in parts if y is not None and np.asarray(y).dtype.kind == "f"]
        return sum(np.sum(np.sin(y + 1 + np.arange(len(y)))) for y in floats) + 0 * np.sum(x)

    return f


def along(f, x, direction):
    """The first two derivatives along a line, or None for each that differs on the two sides."""
    h = 1e-4
    y = np.array([f(x + k * h * direction) for k in range(-3, 4)])
    sides = [y[3:], y[3::-1]]
    first = [
        (-3 * s[0] + 4 * s[1] - s[2]) / (2 * h) * sign
        for s, sign in zip(sides, (1, -1), strict=True)
    ]
    second = [(2 * s[0] - 5 * s[1] + 4 * s[2] - s[3]) / h**2 for s in sides]
    if not np.isclose(*first, 1e-5, 1e-5):
        return None, None
    return first[0], second[0] if np.isclose(*second, 1e-3, 1e-3) else None


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_function_at_zeros_ties_and_knots(case):
    rng, typical = np.random.default_rng(0), case.arguments(Source(4, 0))
    places = [k for k, x in enumerate(typical) if np.asarray(x).dtype == float and np.size(x)]
    for place in (k for k in places if isinstance(typical[k], np.ndarray | float)):
        for change in (np.zeros_like, np.ones_like, np.rint):
            args = [
                np.rint(x) if k in places and change is np.rint else x
                for k, x in enumerate(typical)
            ]
            f, x = scalar_of(case, args, place), np.asarray(change(np.asarray(args[place])))
            a, b = rng.standard_normal((2, *x.shape))
            directions = [a, b, a + b]
            try:
                lines = [along(f, x, v) for v in directions]
                if any(first is None for first, _ in lines):
                    continue
                if not np.isclose(lines[0][0] + lines[1][0], lines[2][0], 1e-4, 1e-4):
                    continue  # a kink that each line crosses smoothly, as that of a median
                found = [grad(f)(x), hessian(f)(x)]
            except (ValueError, TypeError, ArithmeticError, TraceError):
                continue  # the plain function refuses this point, or there is no rule
            for v, (first, _) in zip(directions, lines, strict=True):
                assert not abs(np.sum(found[0] * v) - first) > 1e-4 * (1 + abs(first))
            if all(second is not None for _, second in lines):
                for v, (_, second) in zip(directions, lines, strict=True):
                    curvature = np.sum(found[1] * np.multiply.outer(v, v))
                    assert not abs(curvature - second) > 1e-2 * (1 + abs(second))
