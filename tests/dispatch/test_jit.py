"""The wrapper: its options, counts, explanations and fallbacks."""

import copy
import gc
import inspect
import pickle
import re
import sys
import warnings
import weakref
from collections import Counter

import numpy as np
import pytest

import jitinterp
from jitinterp import FallbackWarning, JitError, TraceError, jit
from jitinterp.tracing.python import decoding
from jitinterp.tracing.recording import budget
from jitinterp.tracing.recording.lazy_examples import LazyExamples
from jitinterp.vm import entry
from oracle import assert_same, check, normal, python_calls

X = normal(4)


@jit
def decorated(x, scale=2.0):
    """Scales."""
    return x * scale


def test_the_wrapper_looks_like_the_function():
    assert (decorated.__name__, decorated.__doc__) == ("decorated", "Scales.")
    assert str(inspect.signature(decorated)) == "(x, scale=2.0)"
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert copy.deepcopy(decorated) is decorated


def test_options_are_keyword_only_and_the_target_is_checked():
    assert_same(jit(strict=True)(np.sin)(X), np.sin(X))
    with pytest.raises(TypeError):
        jit(np.sin, True)
    with pytest.raises(TypeError, match="takes a function, not a int"):
        jit(3)


def test_methods_of_each_kind():
    class Model:
        gain = 3.0

        @jit(strict=True)
        def scale(self, x):
            return self.gain * self.shift(x) + self.twice(x)

        @jit(strict=True)
        @classmethod
        def shift(cls, x):
            return x + cls.gain

        @staticmethod
        @jit(strict=True)
        def twice(x):
            return x + x

    assert_same(Model().scale(X), 3 * (X + 3) + 2 * X)
    assert_same(Model.shift(X), X + 3)
    model = Model()
    model.scale(X)
    assert python_calls(lambda: model.scale(X)) == ["<lambda>"]
    assert_same(Model.scale(model, X), model.scale(X))
    assert (model.scale.stats.traces, model.scale.__doc__) == (1, None)


def test_stats_count_calls_traces_and_plain_runs():
    g = jit(lambda x: x + 1)
    for x in (X, X, X.astype("f4"), X[::-1]):
        g(x)
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        g(np.array([0x7F800001], "u4").view("f4"))  # a signalling NaN
    assert (g.stats.calls, g.stats.traces, g.stats.fallbacks) == (5, 2, 1)


def noisy(x):
    y = x + 1
    print("step")
    return y


NOISY_LINE = f"{__file__}:{noisy.__code__.co_firstlineno + 2}"


def test_a_fallback_warns_once_and_has_each_effect_once():
    def f(x):
        x[x < 9] = x[::-1]

    g = jit(f)
    with pytest.warns(FallbackWarning) as caught:
        for count in (4, 4, 2):
            g(mine := np.arange(count)), f(theirs := np.arange(count))
            assert_same(mine, theirs)
    (warning,) = caught
    place = f"{__file__}:{f.__code__.co_firstlineno + 1}"
    assert f"{warning.filename}:{warning.lineno}" == place and place in str(warning.message)
    assert g.stats.fallbacks == 3


def test_strict_raises_before_any_effect(capsys):
    with pytest.raises(TraceError, match="print") as caught:
        jit(noisy, strict=True)(X)
    assert NOISY_LINE in str(caught.value)
    assert isinstance(caught.value, JitError)
    assert capsys.readouterr().out == ""


class Refusal(Exception):
    pass


def refuses(x):
    if x.min() < 0:
        raise Refusal(f"negative: {x.min()}")
    return x


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("f", "good", "bad"),
    [
        (lambda a, b: a + b, (X, X), (X, X[:3])),
        (lambda x, t: x * (1 / t), (X, 2.0), (X, 0.0)),
        (lambda t: t**400.0, (2.0,), (20.0,)),
        (np.linalg.solve, (np.eye(2), X[:2]), (np.ones((2, 2)), X[:2])),
        (lambda a, b: (np.linalg.solve(a, b), b)[1], (np.eye(2), X[:2]), (np.ones((2, 2)), X[:2])),
        (lambda a, b: a**b, (np.arange(2), np.arange(2)), (np.arange(2), -np.arange(2))),
        (lambda x, k: x + k, (np.int8([1]), 1), (np.int8([1]), 300)),
        (lambda x, i: x[i], (X, 1), (X, 9)),
        (lambda x: x.max(), (X,), (X[:0],)),
        (lambda x: x, (X,), ()),
        (refuses, (np.ones(2),), (-np.ones(2),)),
    ],
)
def test_the_functions_own_exception_comes_out(f, good, bad, strict):
    with pytest.raises(Exception) as expected:
        f(*bad)
    g = jit(f, strict=strict)
    for _ in range(2):
        with pytest.raises(expected.type) as caught:
            g(*bad)
        assert (caught.type, str(caught.value)) == (expected.type, str(expected.value))
        assert_same(g(*good), f(*good))
    assert g.stats.fallbacks == 2


@pytest.mark.parametrize("fuse", [False, True])
def test_errstate_is_honoured_even_for_dead_code(fuse):
    def f(x, y):
        x / y
        return np.exp(x).sum()

    g = jit(f, strict=True, fuse=fuse)
    g(X, X)
    with np.errstate(divide="raise", over="raise"):
        assert_same(g(X, X), f(X, X))
        assert g.stats.fallbacks == 0
        for args in ((X, 0 * X), (X + 1000, X)):
            with pytest.raises(FloatingPointError):
                g(*args)
    heard = []
    with np.errstate(divide="call", call=lambda kind, flag: heard.append(kind)):
        g(X, 0 * X), g(X, X), g(X, 0 * X)
    assert heard == ["divide by zero"] * 2


def test_an_errstate_block_inside_is_honoured():
    def f(x):
        with np.errstate(invalid="raise"):
            return np.sqrt(x)

    g = check(f, (np.ones(2),))
    with pytest.raises(FloatingPointError):
        g(-np.ones(2))


@pytest.mark.parametrize("native", [False, True])
def test_an_errstate_block_holds_for_its_own_lines_only(native, monkeypatch):
    def f(x):
        with np.errstate(divide="ignore"):
            y = 1 / x
        with np.errstate(invalid="raise"):
            z = np.sqrt(np.abs(x))
        return y, z, np.log(x + 5), np.sqrt(x)

    if not native:
        monkeypatch.setattr(entry, "is_available", lambda: False)
    g, x = jit(f, strict=True), np.array([0.0, -1.0])
    with np.errstate(divide="raise", invalid="ignore"):
        assert_same(g(x), f(x))
        assert g.stats.fallbacks == 0
        with pytest.raises(FloatingPointError):
            g(x - 5)


def test_numpys_warnings_are_never_doubled(capsys):
    def f(x):
        y = np.log(x), x[:0].mean()
        print()
        return y

    def heard(function):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            function(-np.ones(2))
        return [str(w.message) for w in caught if w.category is RuntimeWarning]

    assert Counter(heard(jit(f))) <= Counter(heard(f)) and heard(f)


def test_a_function_that_keeps_retracing_stops_and_says_why():
    def f(x, name):
        return x * len(name)

    g = jit(f)
    with pytest.warns(FallbackWarning, match="traced 64 times.*name ==") as caught:
        for length in range(80):
            assert_same(g(X, "a" * length), X * length)
    assert (len(caught), g.stats.traces, g.stats.fallbacks) == (1, 64, 16)
    assert python_calls(g, X, "a") == ["f"]


def test_a_loop_past_the_budget_runs_in_python(monkeypatch):
    def f(x):
        text = ""
        while len(text) < 1000:
            text += "."
        return x + len(text)

    monkeypatch.setattr(budget, "MAX_INSTRUCTIONS", 500)
    assert_same(jit(f)(X), X + 1000)
    with pytest.raises(TraceError, match=r"more than 500 Python instructions|keeps changing"):
        jit(f, strict=True)(X)


@pytest.mark.parametrize(
    "name",
    ["jitinterp.dispatch.specialisation.compile_graph", "jitinterp.kernels.build.kernel_address"],
)
def test_a_fault_in_the_compiler_costs_no_answer(name, monkeypatch):
    monkeypatch.setattr(name, lambda *args, **kwargs: 1 / 0)
    g = jit(lambda x: x + 1)
    with pytest.warns(FallbackWarning, match="ZeroDivisionError") as caught:
        assert_same([g(X), g(X)], [X + 1] * 2)
    assert len(caught) == 1


def test_an_unknown_python_falls_back(monkeypatch):
    monkeypatch.setattr(decoding, "VERSIONS", ((3, 0),))
    with pytest.warns(FallbackWarning, match="bytecode of this Python"):
        assert_same(jit(lambda x: -x)(X), -X)


def test_a_condition_that_a_kernel_rounds_otherwise_still_compiles():
    x = normal(1000)
    total = float(x.sum())
    check(lambda x: x + 1 if x.sum() == total else x - 1, (x,))


def test_explain_shows_each_part_and_changes_nothing():
    g = jit(lambda x, mode: np.tanh(x) + 1 if mode == "a" else x)
    g(X, "b"), g(X, "a")
    before, text = g.stats, g.explain(X, "a")
    for part in ("tanh(%x)", "fused[tanh add]", "def kernel(", "NEW_ARRAY", "mode == 'a'"):
        assert part in text
    assert "because the call broke the guard: mode == 'b'" in text
    assert g.stats == before
    assert "lacks the argument 'mode'" in g.explain(X)
    assert f"{NOISY_LINE}: it calls print" in jit(noisy).explain(X)
    listed = jit(lambda x: np.unwrap(x)).explain(X).split("Runs in Python")[1]
    assert re.search(r"test_jit.py:\d+: np.unwrap has no native form", listed)


def test_disable_leaves_the_function_to_itself(monkeypatch):
    monkeypatch.setenv("JITINTERP_DISABLE", "1")
    g = jit(noisy, strict=True)
    assert python_calls(g, X)[0] == "noisy"
    assert g.stats.traces == 0


def test_debug_prints_all_stages_or_the_named_ones(monkeypatch, capsys):
    monkeypatch.setenv("JITINTERP_DEBUG", "1")
    jit(lambda x: np.floor(x) - np.ceil(x) * x)(X)
    printed = capsys.readouterr().err
    assert all(f"== {stage}:" in printed for stage in jitinterp.settings.DEBUG_STAGES)
    monkeypatch.setenv("JITINTERP_DEBUG", "bytecode")
    jit(lambda x: -x)(X)
    assert capsys.readouterr().err.count("== ") == 1


def test_calls_leak_no_reference():
    table = normal(4)
    g = jit(lambda x, t: {"view": x[1:], "sum": (x * table).sum() / (1 / t), "same": x})
    g(X, 1.0)
    gc.collect()
    counts = [sys.getrefcount(item) for item in (X, table, X.dtype)]
    for _ in range(100):
        g(X, 1.0)
    assert [sys.getrefcount(item) for item in (X, table, X.dtype)] == counts


def test_a_dropped_function_and_its_first_arguments_are_freed():
    g, x = jit(lambda x: np.sin(x) + 1), normal(4)
    g(x)
    argument, function = weakref.ref(x), weakref.ref(g)
    del x
    gc.collect()
    assert argument() is None
    del g
    gc.collect()
    assert function() is None


@pytest.mark.parametrize(("count", "error"), [(0, ValueError), (1.5, TypeError), (True, TypeError)])
def test_a_bad_thread_count_is_refused(count, error):
    before = jitinterp.get_num_threads()
    with pytest.raises(error, match="number of threads"):
        jitinterp.set_num_threads(count)
    assert jitinterp.get_num_threads() == before


def _branches_late(x):
    y = np.exp(x.T[::2] * 2).reshape(-1)
    return y[y > 5] if y.max() > y.mean() + 1 else y


def _writes_after_reading(x):
    y = x + 1
    doubled, total = y * 2, y.sum()
    y[0] = 5
    y[1] += total
    return doubled if doubled[0, 0] > 4 and y[0, 0] == 5 else y


def _raises_late(x):
    return 1 / float((x * 0).sum())


@pytest.mark.parametrize("f", [_branches_late, _writes_after_reading])
def test_large_values_are_there_when_the_trace_needs_them(f):
    x = np.random.default_rng(0).uniform(1.5, 2, (300, 200))
    assert check(f, (x,)).stats.traces == 1


def test_python_raises_on_a_value_from_a_large_array():
    with pytest.raises(ZeroDivisionError):
        jit(_raises_late, strict=True)(np.ones((300, 200)))


def test_tracing_computes_no_large_value_that_it_does_not_need(monkeypatch):
    def softmax(x):
        e = np.exp(x - x.max(axis=-1, keepdims=True))
        return e[1:].T / (e.mean() + 1)

    monkeypatch.setattr(LazyExamples, "settle", lambda self: pytest.fail("a value was computed"))
    check(softmax, (np.random.default_rng(0).random((300, 200)),))


def test_a_size_that_turns_negative_raises_though_the_array_is_not_read():
    g = jit(lambda x: np.zeros(len(x) - 2).shape, strict=True)
    assert [g(np.ones(n)) for n in (4, 5, 2)] == [(2,), (3,), (0,)]
    with pytest.raises(ValueError, match="negative"):
        g(np.ones(1))
