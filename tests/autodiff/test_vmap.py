"""`vmap` gives what a Python loop over the rows gives."""

import copy
import pickle
import re
import signal

import numpy as np
import pytest

from function_cases import CASES, Source
from jitinterp import (
    get_num_threads,
    grad,
    hessian,
    jacobian,
    jit,
    jvp,
    set_num_threads,
    trace,
    vmap,
)
from jitinterp.vm import entry
from oracle import assert_same, normal, python_calls

X, W = normal(6, 4), normal(4, 4, seed=1)


def looped(f, *arrays):
    return np.array([f(*rows) for rows in zip(*arrays, strict=True)])


def check(f, *calls):
    g = jit(vmap(f), strict=True)
    for args in calls:
        for _ in range(2):
            mine, theirs = copy.deepcopy(args), copy.deepcopy(args)
            assert_same(g(*mine), looped(f, *theirs))
            assert_same(mine, theirs)
    return g


def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def newton(x):
    root = np.ones_like(x)
    while np.max(abs(root**2 - 2 - x**2)) > 1e-13:
        root = (root + (2 + x**2) / root) / 2
    return root * (W @ x)


def branched(x):
    if x[0] > 0:
        return np.sqrt(x[0]) * x
    return -x if x[1] > 0 else x * x


def filtered(x):
    y = np.zeros(len(x) * 6)
    for i in range(1, len(y)):
        y[i] = 0.5 * y[i - 1] + x[i % len(x)] if y[i - 1] < 1 else 0.0
    return y


def indexed(x):
    y = x * 2
    y[np.argmax(x)] = W[np.argmin(x), 0]
    np.add.at(y, np.argsort(x)[:2] // 2, x[:2])
    return y[np.argsort(x)] + np.searchsorted(np.arange(3.0), x)


PROGRAMS = [newton, branched, filtered, indexed, lambda x: x[x > -0.5].sum(), lambda x: W[0]]
PROGRAMS.append(lambda x: np.fft.irfft(np.fft.rfft(np.tanh(W @ x)) ** 2))
each_program = pytest.mark.parametrize("f", PROGRAMS, ids=lambda f: f.__name__)


@each_program
def test_programs(f):
    check(f, (X,), (-X,), (normal(9, 4, seed=2),), (X[:1],))


@each_program
def test_it_composes(f, monkeypatch):
    if f not in (newton, branched):
        monkeypatch.setattr(entry, "is_available", lambda: False)

    def loss(x):
        return np.sum(np.sin(f(x)))

    def strict(g):
        return jit(g, strict=True)

    slopes = looped(grad(loss), X)
    assert_same(strict(vmap(grad(loss)))(X), slopes)
    assert_same(strict(grad(lambda x: vmap(loss)(x).sum()))(X), slopes)
    along = (slopes * X).sum(axis=1)
    assert_same(strict(lambda x: jvp(vmap(loss), (x,), (x,))[1])(X), along)
    assert_same(strict(vmap(lambda x: jvp(loss, (x,), (x,))[1]))(X), along)
    blocks = X.reshape(2, 3, 4)
    assert_same(strict(vmap(vmap(loss)))(blocks), looped(loss, X).reshape(2, 3))


def test_with_jacobians():
    assert_same(vmap(jacobian(newton))(X), looped(jacobian(newton), X))
    energy = hessian(lambda x: np.sum(branched(x) ** 2))
    assert_same(vmap(energy)(X), looped(energy, X))
    assert_same(np.einsum("iaib->iab", jacobian(vmap(newton))(X)), looped(jacobian(newton), X))


SAMPLE = """power clip prod argmax cumprod sort convolve matmul einsum interp std median roll pad
linalg.det linalg.solve linalg.cholesky fft.irfft take put diag outer trace"""
ROWS = {c.name: c for c in CASES if c.name.removeprefix("np.") in SAMPLE.split()}


@pytest.mark.parametrize("name", ROWS)
def test_a_row(name, monkeypatch):
    monkeypatch.setattr(entry, "is_available", lambda: False)

    def f(*args):
        result = ROWS[name].function(*(x.copy() for x in args))
        parts = result if isinstance(result, tuple) else [0.0 if result is None else result]
        return np.concatenate([np.ravel(part) for part in parts])

    rows = [ROWS[name].arguments(Source(seed=seed)) for seed in range(3)]
    check(f, tuple(map(np.array, zip(*rows, strict=True))))


def test_each_row_makes_its_own_number_of_passes():
    n = np.arange(1, 3000)
    assert python_calls(check(collatz, (n,)), n) == []


def test_rows_with_loops_are_shared_over_the_threads():
    x, before, g = normal(2000, 4), get_num_threads(), jit(vmap(filtered), strict=True)
    try:
        for threads in (1, 4):
            set_num_threads(threads)
            assert_same(g(x), looped(filtered, x), exact=True)
    finally:
        set_num_threads(before)
    assert re.search(r"kernel \d, in \d+ parts", g.explain(x))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("endless", [0, 1500, -1])
def test_a_signal_stops_a_row_that_never_ends(threads, endless):
    def interrupt(*_):
        raise TimeoutError

    n, g = np.arange(1, 3000), jit(vmap(collatz), strict=True)
    expected, before, handler = g(n), get_num_threads(), signal.signal(signal.SIGALRM, interrupt)
    try:
        set_num_threads(threads)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(TimeoutError):
            g(np.where(n == n[endless], 0, n))
        assert_same(g(n), expected)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        set_num_threads(before)


def test_straight_code_and_short_branches_leave_no_loop():
    graph = trace(vmap(lambda x: branched(np.tanh(W @ x))), X)
    assert {"scan", "while", "cond"}.isdisjoint(node.op for node in graph.nodes)


def test_axes_and_containers():
    def f(p, scale, x, *, shift):
        return {"y": p["a"] * x * scale + p["b"] + shift, "more": (x.sum(), None, scale)}

    args, shift = ({"a": X.T, "b": W[0]}, 2, X), np.arange(6)
    g = vmap(f, ({"a": -1, "b": None}, None, 0), {"y": 1, "more": (0, 0, None)})
    expected = {"y": (2 * X * X + W[0] + shift[:, None]).T, "more": (X.sum(1), None, np.int64(2))}
    assert_same(jit(g, strict=True)(*args, shift=shift), expected)
    assert_same(g.__wrapped__(*args, shift=shift), expected)
    inside = jit(lambda x: vmap(np.dot, (0, None), -1)(x, W), strict=True)
    assert_same(inside(X), (X @ W).T)
    assert_same(pickle.loads(pickle.dumps(vmap(branched, 1)))(X), looped(branched, X.T))


def test_writes_happen_in_order():
    total = np.zeros(4)

    def f(x):
        x *= 2
        total[:] = 0.5 * total + x
        return total

    x, y = normal(30, 4), normal(30, 4)
    found, after = jit(vmap(f), strict=True)(x), total.copy()
    total[:] = 0
    assert_same([found, x, after], [np.array([f(row).copy() for row in y]), y, total])


def test_variables_and_objects_that_a_row_changes():
    def count_up(x, state):
        seen, last = 0, [0.0]

        def f(row):
            nonlocal seen
            seen += 1
            last[0] += row[0]
            state["sum"] += row[1]
            return row * seen + last[0]

        return vmap(f)(x), seen

    x, ours, theirs = normal(30, 4), {"sum": 0.0}, {"sum": 0.0}
    assert_same([jit(count_up, strict=True)(x, ours), ours], [count_up(x, theirs), theirs])
    assert_same(ours["sum"], x[:, 1].sum())


def test_draws_follow_numpys_stream():
    def f(x, random):
        return x + random.normal() * random.uniform()

    g, ours, theirs = jit(vmap(f, (0, None)), strict=True), *map(np.random.default_rng, (1, 1))
    for x in (normal(40), normal(40), normal(3)):
        assert_same(g(x, ours), np.array([f(row, theirs) for row in x]))


@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
def test_a_dtype_that_depends_on_the_rows():
    def relu(x):
        return x if x > 0 else 0

    check(relu, (X[0],), (X[1],))
    g = vmap(relu)
    for x in (X[0], -abs(X[0]), X[0]):
        assert_same(g(x), looped(relu, x))


@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
def test_an_error_in_one_row_and_code_that_does_not_compile(capsys):
    def f(x):
        if x < -1:
            raise KeyError("too small")
        return W[0, int(x)]

    g = vmap(f)
    assert_same(g(np.arange(4.0)), W[0])
    for x, error in ((np.arange(1.0, 5), IndexError), (-np.arange(4.0), KeyError)):
        with pytest.raises(error):
            g(x)
    assert_same(vmap(lambda x: print(x) or x)(np.arange(2)), np.arange(2))
    assert capsys.readouterr().out == "0\n1\n"


@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: vmap(3), TypeError, "takes a function"),
        (lambda: vmap(np.sin, "0"), TypeError, "made of ints and None"),
        (lambda: vmap(np.add)(X, W), ValueError, "must have one length"),
        (lambda: vmap(np.sin)(X[:0]), ValueError, "at least one row"),
        (lambda: vmap(np.sin, None)(X), ValueError, "an argument to map over"),
        (lambda: vmap(np.sin, (0, 0))(X), ValueError, "in_axes has the parts"),
        (lambda: vmap(np.sin, 2)(X), np.exceptions.AxisError, "out of bounds"),
        (lambda: vmap(lambda x: x[x > 0])(X), ValueError, "inhomogeneous"),
    ],
)
def test_errors(call, error, text):
    with pytest.raises(error, match=text):
        call()
