"""Calls that raise again and again."""

import re
import warnings

import numpy as np
import pytest

from jitinterp import jit
from jitinterp.dispatch import trace_cache
from jitinterp.dispatch.backoff import ERRORS_BEFORE_SKIPPING as PATIENCE
from jitinterp.flow.python.retracing import record


def _checked(x, at):
    if x[0] < 0:
        raise ValueError("negative")
    return x[at] + x[:2] if x[1] > 0 else -x


@pytest.mark.parametrize(
    ("x", "at"), [(-np.ones(3), [0, 1]), (np.ones(3), [0, 9]), (np.ones(3), [0, 1, 2])]
)
def test_a_call_that_keeps_raising_is_not_traced_each_time(x, at, monkeypatch):
    g, good, traced = jit(_checked, strict=True), (np.ones(3), np.arange(2)), []
    monkeypatch.setattr(trace_cache, "record", lambda *args: traced.append(0) or record(*args))
    g(*good)
    with pytest.raises((ValueError, IndexError)) as expected:
        _checked(x, np.array(at))
    for _ in range(3 * PATIENCE):
        with pytest.raises(expected.type, match=re.escape(str(expected.value))):
            g(x, np.array(at))
    assert len(traced) == 1 + PATIENCE
    assert np.array_equal(g(*good), _checked(*good)) and g.stats.fallbacks == 3 * PATIENCE
    for _ in range(3):  # a new path compiles, once a call has returned
        assert np.array_equal(g(np.eye(3)[0], good[1]), -np.eye(3)[0])
    assert (g.stats.traces, g.stats.fallbacks) == (2, 3 * PATIENCE + 1)


def test_a_path_that_has_only_raised_compiles_once_it_returns():
    g, x = jit(lambda x, at: x[at], strict=True), np.arange(3.0)
    for _ in range(2 * PATIENCE):
        with pytest.raises(IndexError):
            g(x, np.array([3]))
    assert [g(x, np.array([2])) for _ in range(3)] == [2, 2, 2]
    assert (g.stats.traces, g.stats.fallbacks) == (1, 2 * PATIENCE + 1)


def test_calls_that_keep_missing_stop_searching_the_traces(monkeypatch):
    def hashed(x, h):
        for value in x:
            h = h * 31 + int(value)
        return h % 7

    g, x, searches = jit(hashed), np.arange(40), []
    with warnings.catch_warnings(action="ignore"):
        g(np.zeros(40, int), 0), g(np.zeros(40, int), 1 // 2), g(x, 1), g(x, 2)
        search = trace_cache.TraceCache._compiled_result
        monkeypatch.setattr(
            trace_cache.TraceCache, "_compiled_result", lambda *a: searches.append(0) or search(*a)
        )
        assert [g(x, h) for h in range(3, 600)] == [hashed(x, h) for h in range(3, 600)]
    assert len(searches) < 40
