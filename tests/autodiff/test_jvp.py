"""Forward mode, against finite differences and against reverse mode."""

import copy
import re
import tracemalloc

import numpy as np
import pytest

from function_cases import CASES, Source
from jitinterp import (
    TraceError,
    cond,
    custom_vjp,
    grad,
    hessian,
    jacobian,
    jit,
    jvp,
    scan,
    stop_gradient,
    vjp,
    while_loop,
)
from jitinterp.vm import entry
from oracle import assert_same, normal, python_calls

X, V = normal(4), normal(4, seed=1)


def compiled(f, **options):
    return jit(lambda primals, tangents: jvp(f, primals, tangents), strict=True, **options)


def difference(f, primals, tangents, step=1e-6):
    pairs = list(zip(primals, tangents, strict=True))
    ends = [f(*(x if v is None else x + h * v for x, v in pairs)) for h in (step, -step)]
    return (ends[0] - ends[1]) / (2 * step)


def check(f, primals, tangents, **options):
    g = compiled(f, **options)
    for _ in range(2):
        value, slope = g(copy.deepcopy(primals), tangents)
    assert_same(value, f(*copy.deepcopy(primals)))
    assert type(slope) is type(value)
    np.testing.assert_allclose(slope, difference(f, primals, tangents), 1e-5, 1e-6, strict=True)
    return g


def pendulum(state, length, steps):
    angle, speed = state[0], state[1]
    for _ in range(steps):
        speed = speed - 1e-3 * np.sin(angle) / length
        angle = angle + 1e-3 * speed
    return np.array([angle, speed])


def relaxed(x):
    y = np.zeros(len(x) * 60)
    for i in range(1, len(y)):
        if y[i - 1] > 0.5:
            y[i] = y[i - 1] * x[i % len(x)]
        else:
            for _ in range(i % 3 + 1):
                y[i] += np.sin(x[0] + y[i - 1]) ** 2
    return y


def newton(x):
    root = np.ones_like(x)
    while np.max(abs(root**2 - 2 - x**2)) > 1e-13:
        root = (root + (2 + x**2) / root) / 2
    return root * x


def scanned(x):
    last, ys = scan(lambda c, row: (np.sin(c * row), c + x), np.float64(0.3), x * 2)
    return ys * last


def branched(x):
    y = cond(x[0] > 0, lambda: np.exp(x), lambda: np.ones(4))
    return while_loop(lambda c: c[0] < 5, lambda c: (c[0] + 1, np.cos(c[1]) * y), (0, x))[1]


def written(x):
    x[1:] += x[:-1] ** 2
    x[[0, 0]] = x[2:]
    return np.cumprod(x) + np.sort(x) + x[x > -9].mean()


PROGRAMS = [relaxed, newton, scanned, branched, written]
PROGRAMS.append(lambda x: np.fft.irfft(np.fft.rfft(x) ** 2 * 1j + abs(np.fft.fft(x))[:3]))
each_program = pytest.mark.parametrize("f", PROGRAMS, ids=lambda f: f.__name__)


@each_program
def test_programs(f):
    g = check(f, (X,), (V,))
    assert python_calls(g, (X.copy(),), (V,)) == []


@each_program
def test_it_composes_with_both_modes(f):
    def loss(x):
        return np.sum(np.sin(f(x * 1)))

    def along(x):
        return jvp(loss, (x,), (V,))[1]

    expected = difference(grad(loss), (X,), (V,))
    for found in (compiled(grad(loss))((X,), (V,))[1], jit(grad(along), strict=True)(X)):
        np.testing.assert_allclose(found, expected, 1e-5, 1e-5)
    np.testing.assert_allclose(compiled(along)((X,), (V,))[1], expected @ V, 1e-5, 1e-5)


def floats_in(tree):
    if isinstance(tree, tuple | list):
        return [leaf for part in tree for leaf in floats_in(part)]
    is_number = isinstance(tree, float | complex | np.ndarray | np.generic)
    return [tree] if is_number and np.asarray(tree).dtype.char in "dD" else []


# One row for each name.
ROWS = {case.name: case for case in CASES if any(map(floats_in, case.arguments()))}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ROWS)
def test_a_row(name, monkeypatch):
    """The reverse rules serve forward mode only if they are linear op by op, so each is tried."""
    monkeypatch.setattr(entry, "is_available", lambda: False)

    def f(*args):
        args = [x.copy() if isinstance(x, np.ndarray) else x for x in args]
        return np.concatenate([np.ravel(x) for x in floats_in([ROWS[name].function(*args), args])])

    args = ROWS[name].arguments(Source())
    moves = [normal(*np.shape(x), seed=k)[()] if floats_in(x) else None for k, x in enumerate(args)]
    with np.errstate(all="ignore"):
        try:
            slope = compiled(f, fuse=False)(args, moves)[1]
        except TraceError as error:
            with pytest.raises(TraceError, match=re.escape(str(error).split("because")[1])):
                vjp(f, *args)
        else:
            np.testing.assert_allclose(slope, difference(f, args, moves), 1e-4, 1e-5)


def test_a_loop_runs_once_and_keeps_nothing():
    g = check(pendulum, (X[:2], 0.7, 1000), (V[:2], 1.0, None))
    g((X[:2], 0.7, 1001), (V[:2], 1.0, None))
    args = (X[:2], 0.7, 500_000), (V[:2], 1.0, None)
    text = g.explain(*args)
    assert text.count("= while(") == 1
    assert "= scan(" not in text
    tracemalloc.start()
    try:
        g(*args)
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()


def test_a_loop_too_long_for_reverse_mode():
    def f(x):
        for _ in range(20_000):
            x = 0.99 * x + 0.01
        return x

    x = np.ones(10_000)
    assert "= while(" in compiled(f).explain((x,), (x,))


def test_structures_and_types():
    def f(p, n):
        return {"y": p["a"] * p["b"] * n, "n": n + 1, "fixed": stop_gradient(p["b"])}, "aux"

    primals = ({"a": np.float32(2), "b": 3.0}, 5)
    value, slope, aux = jvp(f, primals, ({"a": 1, "b": None}, None), has_aux=True)
    assert_same(value, f(*primals)[0])
    assert_same(slope, {"y": np.float32(15), "n": None, "fixed": 0.0})
    assert aux == "aux"
    assert_same(jvp(lambda z: z * z.conjugate() + z, (1 + 2j,), (1j,))[1], 4 + 1j)
    assert not np.shares_memory(jvp(lambda x: x, (X,), (V,))[1], V)


@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
def test_a_write_does_not_reach_the_tangent():
    def f(x):
        x *= 2
        return x * x

    x = X.copy()
    assert_same(jvp(f, (x,), (x,))[1], 8 * X * X)
    assert_same(x, 2 * X)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: np.cbrt(x**3), 0.0, np.nan),
        (lambda x: np.where(x > 0, x * np.log(x), 0)[()], 0.0, 0),
        (lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))), 0.0, 0.5),
        (lambda x: np.linalg.norm(x * np.ones(2)), 0.0, 0),
        (lambda x: np.linalg.norm(x * np.ones(2)), 1e-200, np.nan),
        (np.sqrt, 0.0, np.inf),
    ],
)
def test_a_tangent_is_true_or_nan(f, x, expected):
    np.testing.assert_equal(jvp(f, (np.float64(x),), (1.0,))[1], expected)


def test_custom_rules():
    def with_rule(bwd):
        f = custom_vjp(lambda x: np.sin(x))
        f.defvjp(lambda x: (np.sin(x), x), bwd)
        return f

    linear = with_rule(lambda x, g: (3 * g * np.cos(x),))
    assert_same(jvp(linear, (X,), (V,))[1], 3 * V * np.cos(X))
    with pytest.raises(TraceError, match="may not be linear"):
        jvp(with_rule(lambda x, g: (np.clip(g, -1, 1),)), (X,), (V,))


@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
def test_the_slow_path(capsys):
    def f(x):
        print("once")
        return np.sin(x)

    assert_same(jvp(f, (X,), (V,))[1], np.cos(X) * V)
    assert capsys.readouterr().out == "once\n"


@pytest.mark.parametrize(
    ("primals", "tangents", "error", "text"),
    [
        (X, V, TypeError, "must be tuples"),
        ((X,), (V, V), TypeError, "must have the parts"),
        ((X,), (V[:2],), ValueError, "its primal's shape"),
        ((X,), (V + 1j,), TypeError, "cannot be of complex128"),
        ((2,), (1,), TypeError, "takes None"),
    ],
)
def test_errors(primals, tangents, error, text):
    with pytest.raises(error, match=text):
        jvp(lambda x: np.sin(x), primals, tangents)


def test_a_jacobian_takes_the_cheaper_mode():
    g = jit(jacobian(relaxed), strict=True)
    np.testing.assert_allclose(g(X) @ V, difference(relaxed, (X,), (V,)), 1e-5, 1e-6)
    assert "length=4" in g.explain(X)
    assert "length=240" not in g.explain(X)
    curvature = hessian(lambda x: np.sum(newton(x)))(X)
    np.testing.assert_allclose(curvature @ V, jvp(grad(lambda x: np.sum(newton(x))), (X,), (V,))[1])
