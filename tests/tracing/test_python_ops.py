"""Calls that stay in the compiled graph: PythonOps, foreign ufuncs and random draws."""

import enum
import math
import types

import numpy as np
import pytest
import scipy.special

from jitinterp import Code, FallbackWarning, ParseError, jit, parse, python_op, trace
from jitinterp.vm import entry
from oracle import assert_same, check, normal, python_calls

X = normal(6)


def test_a_python_op_is_called_as_it_is():
    @python_op
    def describe(x, k, *, scale):
        assert (type(x), type(k), type(scale)) == (np.ndarray, float, np.float64)
        return {"text": len(f"{k}"), "both": (np.array(sorted(x.tolist())) * scale, None)}

    def f(x, k):
        found = describe(x + 1, k, scale=x[0])
        return found["both"][0] * found["text"]

    g = check(f, (X, 1.5), (-X, 1.25))
    assert g.stats.traces == 1
    assert "describe has no native form" in g.explain(X, 1.5).split("Runs in Python")[1]
    assert describe.__name__ == "describe"


def test_it_may_keep_its_arguments_and_its_result_is_never_overwritten():
    kept, table = [], np.ones(6)
    lookup = python_op(lambda x: kept.append(x) or table)

    def f(x):
        y = lookup(x * 2)
        return np.sin(x + 1).sum() + y

    g = check(f, (X,))
    g(X), g(-X)
    assert_same(kept[-2], X * 2)
    assert table.tolist() == [1] * 6


def test_a_write_to_its_result_is_left_to_numpy():
    table = np.ones(2)
    lookup = python_op(lambda: table)

    def f():
        lookup()[0] += 1

    with pytest.warns(FallbackWarning, match="python_op"):
        g = jit(f)
        g(), g()
    assert table.tolist() == [3, 1]


def test_it_sees_the_present_state_of_an_object():
    model = types.SimpleNamespace(gain=1.0)
    scaled = python_op(lambda owner, x: owner.gain * x)
    g = jit(lambda owner, x: scaled(owner, x) + 1, strict=True)
    for model.gain in (2.0, 3.0):
        assert_same(g(model, X), model.gain * X + 1)


def test_a_result_whose_size_or_type_changes_is_followed():
    varying = python_op(lambda x: np.arange(int(x[0]), dtype="f4" if x[1] else "i8"))
    calls = [(np.array([n, kind]),) for kind in (1, 0) for n in (2, 3, 0, 5)]
    assert check(lambda x: varying(x) * 2, *calls).stats.traces == 3


def test_a_result_keeps_its_memory_order():
    doubled = python_op(lambda x: x * 2)
    g, x = jit(lambda x: doubled(x), strict=True), normal(2, 3, 4)
    for layout in (x, x.transpose(1, 2, 0).copy().transpose(2, 0, 1), np.asfortranarray(x)) * 2:
        assert_same(g(layout), x * 2)
        assert g(layout).strides == layout.strides


def test_its_exception_comes_out():
    root = python_op(lambda x: {1: 1.0}[int(x[0])])
    g = check(lambda x: root(x) + x, (np.ones(1),))
    with pytest.raises(KeyError):
        g(np.zeros(1))


def test_pure_numpy_functions_without_a_rule():
    def f(x):
        spectrum = np.fft.rfft(x * 2)
        spectrum[0] = 0
        _, vectors = result = np.linalg.eigh(np.outer(x, x) + np.eye(len(x)))
        return (
            np.fft.irfft(spectrum),
            result.eigenvalues + vectors[0] ** 2,
            np.unique(x > 0).size,
            np.median(x),
        )

    check(f, (X,), (np.abs(X),), (normal(8),), (normal(10),))
    check(np.linalg.eigvals, (np.eye(2),), (np.array([[0.0, 1], [-1, 0]]),))


def test_math_functions_without_a_rule():
    def f(t, n):
        special = math.erf(t) * math.gamma(t), math.hypot(t, t, 1), math.fsum([t, 1e-20, -t])
        return special, round(t, 2), complex(t, n), math.comb(n, 2), math.frexp(t)

    g = check(f, *((t, n) for n, t in enumerate([0.125, 1.5, 2.675, 9.0])))
    assert g.stats.traces == 2
    with pytest.raises(ValueError):
        g(0.0, 1)


def test_a_graph_with_a_python_op_runs_but_is_not_text():
    unique = python_op(lambda x: np.unique(x))
    graph = trace(lambda x: unique(x) + 1, np.array([0, 0, 1]))
    for native in (False, True):
        assert Code(graph, native=native)(np.array([1, 1, 0])).tolist() == [1, 2]
    with pytest.raises(ParseError, match="Python object"):
        parse(str(graph))


def test_foreign_ufuncs_run_natively():
    def f(x):
        return scipy.special.j0(x) + scipy.special.xlogy(2, x * x), scipy.special.sici(x)

    assert python_calls(check(f, (X,), (X.astype("f4"),), (np.arange(1, 4),)), X) == []


def draws(x, rng):
    noise = rng.normal(x, 2.0) + np.random.standard_normal(x.shape) + rng.random()
    rng.integers(5)
    if noise[0] > 0:
        return noise, rng.choice(x, size=2), np.random.rand()
    return rng.permutation(x)[rng.integers(2)]


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize(
    "make", [np.random.default_rng, lambda s: np.random.Generator(np.random.MT19937(s))]
)
def test_draws_follow_numpys_stream_even_when_runs_are_dropped(make, native, monkeypatch):
    if not native:
        monkeypatch.setattr(entry, "is_available", lambda: False)
    g = jit(draws, strict=True)

    def stream(f):
        np.random.seed(0)
        shared = make(1)
        results = [f(normal(3 + k // 9), shared if k % 2 else make(k)) for k in range(24)]
        return results, shared.random(), np.random.standard_normal()

    assert_same(stream(g), stream(draws))
    assert g.stats.fallbacks == 0
    assert g.stats.traces <= 5


def test_draws_before_an_unknown_call_happen_once(capsys):
    def f(rng):
        value = rng.random()
        if value > 0.5:
            print(value)
        return value

    g, mine, theirs = jit(f), np.random.default_rng(0), np.random.default_rng(0)
    assert [g(mine) for _ in range(9)] == [f(theirs) for _ in range(9)]


def test_a_write_to_results_that_share_memory_is_left_to_numpy():
    pair = python_op(lambda x: ((y := x * 2), y[:2]))

    def f(x):
        whole, head = pair(x)
        whole[0] = 100
        return head

    with pytest.warns(FallbackWarning, match="shares"):
        assert_same(jit(f)(X), f(X))


def test_a_draw_from_constants_runs_no_python():
    g, rng = jit(lambda x, rng: x + rng.normal(size=6), strict=True), np.random.default_rng(0)
    assert_same(g(X, rng), X + np.random.default_rng(0).normal(size=6))
    assert python_calls(g, X, rng) == []


def test_a_set_is_passed_as_it_was_at_the_call():
    scale = python_op(lambda x, factors: x * sum(factors))

    def f(x):
        factors = {1}
        y = scale(x, factors)
        factors.add(5)
        return y

    check(f, (np.ones(2),))


def test_a_dict_with_objects_as_keys_falls_back():
    side = enum.Enum("side", "LEFT RIGHT")
    gives = python_op(lambda x: {side.LEFT: x})
    takes = python_op(lambda parts: parts.get(side.LEFT, 0))
    for f in (lambda x: gives(x).get(side.LEFT, 0), lambda x: takes({side.LEFT: x})):
        with pytest.warns(FallbackWarning, match="keys are not plain"):
            assert jit(f)(2.0) == 2.0


def test_a_flat_call_runs_no_python_of_ours():
    model = types.SimpleNamespace(gain=2.0)

    @python_op
    def parts(x, owner, k, first, word, *, shift):
        assert (type(k), type(first), word) == (float, np.float64, "a")
        return x * owner.gain + shift, float(k), first, len(x)

    f = lambda x, k: parts(x + 1, model, k, x[0], "a", shift=3)  # noqa: E731
    g = check(f, (X, 1.5), (-X, 2.5))
    model.gain = 5.0
    assert_same(g(X, 0.5), f(X, 0.5))
    assert python_calls(g, X, 0.5) == ["parts"]


@pytest.mark.parametrize(
    "other",
    [
        lambda x: (x, 1.0),
        lambda x: (x[::-1], 1.0),
        lambda x: (x * 2, np.float64(1)),
        lambda x: (x * 2, 1),
        lambda x: (np.ma.masked_less(x, 0), 1.0),
        lambda x: (x * 2, 1.0, 2.0),
        lambda x: [x * 2, 1.0],
    ],
)
@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
def test_a_flat_call_may_come_to_return_something_else(other):
    changing = python_op(lambda x: (x * 2, 1.0) if x[0] > 0 else other(x))
    f = lambda x: changing(x + 0)  # noqa: E731
    g = jit(f)
    results = [(g(x), f(x)) for x in (abs(X), abs(X), -abs(X), -abs(X) - 1, abs(X))]
    for got, want in results:
        assert_same(got, want)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_draw_with_changing_arguments_runs_no_python(make):
    def f(rng, x, scale, n):
        noise = rng.normal(scale=scale, size=(2, 3)), rng.uniform(0, scale), rng.poisson(x[0])
        return noise, rng.normal(x, scale), rng.binomial(n, 0.5, 3)

    g, mine, theirs = jit(f), make(0), make(0)
    for scale in (0.5, 2.0, -1.0, 3.0):
        if scale < 0:
            for function, rng in ((g, mine), (f, theirs)):
                with pytest.raises(ValueError, match="scale"):
                    function(rng, abs(X), scale, 4)
        else:
            args = abs(X), scale, int(scale * 9)
            assert_same(g(mine, *args), f(theirs, *args), exact=True)
    assert python_calls(g, mine, *args) == python_calls(f, theirs, *args)[1:]
