"""Whole programs that tracing compilers tend to get wrong."""

import functools
import threading

import pytest

from jitinterp import jit
from oracle import assert_same
from programs import CASES, bowl

# In these, some call raises.
RUN_UNDER_NUMPY = {
    "errstate_raises",
    "index_out_of_range",
    "cholesky_fallback",
}
ONE_AT_A_TIME = threading.Lock()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__[5:])
def test_behaves_as_the_plain_program(case):
    wrapped = []

    def wrap(function):
        wrapped.append(jit(function))
        return wrapped[-1]

    assert_same(case(wrap), case(lambda function: function))
    assert any(g.stats.fallbacks for g in wrapped) == (case.__name__[5:] in RUN_UNDER_NUMPY)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__[5:])
def test_repeating_a_call_adds_no_trace(case):
    def wrap(function):
        g = jit(function, fuse=False)

        @functools.wraps(function)
        def twice(*args, **kwargs):
            with ONE_AT_A_TIME:
                result, traces = g(*args, **kwargs), g.stats.traces
                g(*args, **kwargs)
                added.append(g.stats.traces - traces)
            return result

        return g if function is bowl else twice  # that one must pickle

    added = []
    case(wrap)
    assert not any(added)
