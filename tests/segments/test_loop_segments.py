"""Loops that Python must see: their quiet passes are one compiled loop, or each is a segment."""

import types

import numpy as np
import pytest

from jitinterp import jit
from jitinterp.dispatch.loop_segments import LoopSegment
from jitinterp.interpreter.runner import ReferenceStage
from jitinterp.tracing.recording.budget import Budget
from loop_programs import outcome

X = np.random.default_rng(0).integers(-8, 9, 5000) / 4


def loops(g):
    return [x for x in g._traces.split.segments() if isinstance(x, LoopSegment) and x.is_compiled]


def counted(x, stop):
    level, kept = 0.0, []
    for i in range(2, len(x), 2):
        level = 0.5 * level + x[i]
        if i % 1000 == 998:
            print(i, level, len(kept))
            x[i + 2 :] *= -1
        kept.append(level)
        if i == stop:
            break
    else:
        print("the end")
    return i, kept


def enumerated(x, stop):
    best = -9
    for i, (value, k) in enumerate(zip(x, range(9999), strict=False), 1):
        if i == stop:
            return best
        if value + k // 900 > best:
            print("better", best := value + k // 900)
            continue
        x[i - 1] = best
    return i


def open_ended(x, stop):
    i, u = 0, x[:8]
    while i < 4000:
        i, u = i + 1, u[::-1] * 0.5 + x[i]
        if i % 700 == 0:
            print(f"{i}: {u[0]}")
        x[i] = 1 / (i - stop)
    return u


@pytest.mark.parametrize("f", [counted, enumerated, open_ended])
def test_the_passes_between_unknown_calls_are_one_loop(f, capsys):
    g = jit(f)
    for stop in (-1, -2, 3000):
        want = outcome(f, (X, stop)), capsys.readouterr().out
        assert (outcome(g, (X, stop)), capsys.readouterr().out) == want
        if stop == -2:
            (loop,) = loops(g)
            assert loop.gate.is_open and loop._entries < 100 and g.stats.fallbacks == 0


def test_a_late_unknown_call_is_found_without_the_reference_loop(monkeypatch, capsys):
    def f(x):
        total = 0.0
        for i in range(200_000):
            total += x[i % 9]
            if i == 199_990:
                print(total)
        return total

    monkeypatch.setattr(ReferenceStage, "run", None)
    assert jit(f)(X) == f(X)
    first, second = capsys.readouterr().out.split()
    assert first == second


def test_a_loop_that_keeps_leaving_is_left_to_python(capsys):
    def f(x):
        for i in range(len(x)):
            x[i] += 1
            if i % 2:
                print(end="")

    g = jit(f)
    assert outcome(g, (X,)) == outcome(f, (X,))
    (loop,) = loops(g)
    assert not loop.gate.is_open and loop._entries < 200


def test_a_loop_over_objects_that_branches_has_one_trace_for_all_passes():
    def step(bodies):
        for body in bodies:
            body.x = body.x + 0.25 * body.v
            if np.abs(body.x).max() > 2:
                body.v = -body.v

    def state():
        return [
            types.SimpleNamespace(x=X[k : k + 2] * 1, v=X[k + 2 : k + 4] * 1) for k in range(99)
        ]

    g, ours, theirs = jit(step), state(), state()
    for _ in range(20):
        g(ours), step(theirs)
    assert repr(ours) == repr(theirs)
    assert 0 < g.stats.traces <= 3 and g.stats.fallbacks == 0
    assert "a loop runs in Python" in g.explain(ours)


@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
def test_a_long_generator_is_given_up_on_early(monkeypatch):
    def times(count):
        t = 0.0
        for _ in range(count):
            yield t
            t += 0.5

    def f(x):
        return np.array(list(times(90_000))) * x

    steps, spend = [], Budget.spend_instruction
    monkeypatch.setattr(Budget, "spend_instruction", lambda self: steps.append(spend(self)))
    np.testing.assert_array_equal(jit(f)(np.ones(1)), f(np.ones(1)))
    assert len(steps) < 5000
