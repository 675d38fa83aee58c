"""A function that is made and jitted again and again is not traced each time."""

import gc
import os
import weakref

import numpy as np
import pytest

from jitinterp import TraceError, grad, jit
from jitinterp.dispatch import sharing
from jitinterp.tracing import tracer
from jitinterp.vm.opcodes import BORROWED_CALLS
from oracle import assert_same, python_calls

X = np.arange(4.0)


@pytest.fixture
def traces(monkeypatch):
    made, record = [], tracer.record
    monkeypatch.setattr(tracer, "record", lambda *args: made.append(1) or record(*args))
    return made


@pytest.mark.parametrize("kind", ["jit", "grad", "unknown call"])
def test_later_wrappers_reuse_the_traces(traces, kind):
    def fit(data, scale):
        def loss(a):
            if kind == "unknown call":
                os.getpid()
            return np.exp(-a * data).sum() * scale

        want = loss(0.5) if kind != "grad" else -(data * np.exp(-0.5 * data)).sum() * scale
        g = (grad if kind == "grad" else jit)(loss)
        assert g(0.5) == pytest.approx(want)
        assert g.stats.traces and (g.stats.calls, g.stats.fallbacks) == (1, 0)

    sharing._SHARED.clear()
    for k in range(40):
        traces[:] = traces[: 99 * (k != 12)]
        fit(np.linspace(0, k, 5 + k), k + 0.5)
    assert not traces


def test_each_has_its_own_closure_and_defaults():
    def make(function, power):
        return jit(lambda x, shift=power: function(x) ** power + shift, strict=True)

    cases = [(f, p) for f in (np.sin, np.cos, abs, lambda x: -x) for p in (2, 3, 2.0, True)]
    for function, power in cases * 2:
        assert_same(make(function, power)(X), function(X) ** power + power)
    with pytest.raises(TraceError):
        make(id, 1)(X)


def test_one_that_lives_long_gets_its_own_and_no_closure_is_kept():
    def make(data):
        return jit(lambda x: x + data)

    for _ in range(6):
        g = make(data := X.copy())
        g(X)
    assert not g._traces.kept and python_calls(g, X) == []
    for _ in range(BORROWED_CALLS):
        g(X)
    assert g._traces.kept
    for _ in range(2):
        make(data := np.ones((2, 4)))(X)
        reference = weakref.ref(data)
        del data
        gc.collect()
        assert reference() is None
