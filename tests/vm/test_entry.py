"""The way into a steady call: vectorcall, borrowed arguments, and the guards' shortcuts."""

import functools
import gc
import pickle
import sys
import weakref

import numpy as np
import pytest

from jitinterp import jit
from jitinterp.vm import vectorcall

X = np.arange(4.0)


def shift(x, by=1.0):
    return x + by


def warmed(f, *args, **kwargs):
    g = jit(f, strict=True)
    g(*args, **kwargs)
    return g


def test_a_steady_call_does_not_go_through_the_call_slot():
    g = warmed(shift, X)
    object.__setattr__(g, "__call__", None)
    np.testing.assert_array_equal(g(X), X + 1)


def test_every_way_of_calling_gives_the_answer():
    g = warmed(shift, X, by=2.0)
    results = [g(X, by=2.0), g.__call__(X, by=2.0), g(*[X], **{"by": 2.0}), g(by=2.0, x=X)]
    results += [functools.partial(g, X)(2.0), *map(g, [X], [2.0])]
    results.append(pickle.loads(pickle.dumps(g))(X, 2.0))
    np.testing.assert_array_equal(results, [X + 2] * 7)
    assert g.stats.calls == 7


def test_an_unexpected_type_layout_keeps_the_call_slot(monkeypatch):
    monkeypatch.setattr(vectorcall, "_TYPE_FLAGS", vectorcall._TYPE_BASIC_SIZE)
    g = warmed(shift, X)
    np.testing.assert_array_equal(g(X), X + 1)
    object.__setattr__(g, "__call__", lambda x: "the slot")
    assert g(X) == "the slot"


def test_a_method_binds_however_it_is_reached():
    class Model:
        @jit(strict=True)
        def apply(self, x):
            return 2 * x

    model = Model()
    for _ in range(50):
        bound = model.apply
        np.testing.assert_array_equal(
            [model.apply(X), bound(X), Model.apply(model, X)], [2 * X] * 3
        )


def test_a_compiled_function_is_collected():
    alive = weakref.ref(warmed(shift, X))
    gc.collect()
    assert alive() is None


def test_initialising_again_forgets_the_old_programs():
    g = warmed(shift, X)
    g.__init__(lambda x: -x, True, True)
    gc.collect()
    np.testing.assert_array_equal([g(X), g(X)], [-X, -X])


def test_reference_counts_are_steady():
    g, watched = warmed(lambda x: (x, None, x.sum()), X), (X, np.float64, X.dtype)
    before, nones = list(map(sys.getrefcount, watched)), sys.getrefcount(None)
    for _ in range(5000):
        g(X)
    assert list(map(sys.getrefcount, watched)) == before
    assert abs(sys.getrefcount(None) - nones) < 1000
    total = g(X)[2]
    fresh = np.float64(6.0)  # whether the argument itself counts depends on the Python
    assert sys.getrefcount(total) == sys.getrefcount(fresh)
    assert (type(total), total) == (np.float64, 6.0)


def test_a_changed_global_is_seen_however_it_was_changed():
    names = {"op": np.sin}
    exec("def f(x): return op(x)\ndef rebind(new):\n global op\n op = new", names)
    g = warmed(names["f"], X)
    for op in [np.negative, np.square] * 20:
        names["rebind"](op)
        np.testing.assert_array_equal([g(X), g(X)], [op(X)] * 2)
        names["unrelated"] = object()
        np.testing.assert_array_equal(g(X), op(X))
    names.clear()
    with pytest.raises(NameError):
        g(X)


def test_a_changed_cell_or_code_is_seen():
    op = np.negative

    def f(x):
        return op(x)

    g = warmed(f, X)
    op = np.square
    np.testing.assert_array_equal(g(X), X * X)
    f.__code__ = (lambda x: op(x) + 1).__code__
    np.testing.assert_array_equal(g(X), X * X + 1)
