"""Calls that raise again and again."""

import re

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
    for args in (good, (np.eye(3)[0], good[1])):  # a known path and a new one both compile
        assert np.array_equal(g(*args), _checked(*args))
    assert g.stats.fallbacks == 3 * PATIENCE


def test_a_path_that_has_only_raised_compiles_once_it_returns():
    g, x = jit(lambda x, at: x[at], strict=True), np.arange(3.0)
    for _ in range(2 * PATIENCE):
        with pytest.raises(IndexError):
            g(x, np.array([3]))
    assert [g(x, np.array([2])) for _ in range(3)] == [2, 2, 2]
    assert (g.stats.traces, g.stats.fallbacks) == (1, 2 * PATIENCE + 1)
