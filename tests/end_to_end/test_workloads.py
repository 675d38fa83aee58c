import tracemalloc

import numpy as np
import pytest

import jitinterp
from jitinterp import Code, jit, trace
from oracle import assert_same, python_calls
from workloads import LARGE, SMALL

WORKLOADS = SMALL | LARGE


@pytest.mark.parametrize("name", WORKLOADS)
def test_matches_numpy(name):
    f, make_arguments = WORKLOADS[name]
    g, args = jit(f, strict=True), make_arguments()
    first = g(*args)
    assert_same(first, f(*args))
    assert_same(g(*args), first, exact=True)
    assert (g.stats.calls, g.stats.traces, g.stats.fallbacks) == (2, 1, 0)


@pytest.mark.parametrize("name", WORKLOADS)
def test_is_exact_without_fusion(name):
    f, make_arguments = WORKLOADS[name]
    args = make_arguments()
    assert_same(jit(f, strict=True, fuse=False)(*args), f(*args), exact=True)


@pytest.mark.parametrize("name", SMALL)
def test_a_steady_call_runs_no_python(name):
    f, make_arguments = SMALL[name]
    g, args = jit(f, strict=True), make_arguments()
    g(*args)
    assert python_calls(f, *args)
    assert python_calls(g, *args) == []


@pytest.mark.parametrize("native", [False, True])
def test_the_unfused_interpreter_is_exact_on_an_lstm_cell(native):
    f, make_arguments = SMALL["lstm_cell"]
    args = make_arguments()
    assert_same(Code(trace(f, *args), fuse=False, native=native)(*args), f(*args), exact=True)


@pytest.mark.parametrize("name", ["polynomial", "haversine"])
def test_a_steady_call_allocates_only_its_result(name):
    f, make_arguments = LARGE[name]
    g, args = jit(f, strict=True), make_arguments()
    g(*args)
    tracemalloc.start()
    try:
        result = g(*args)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.nbytes <= peak < 1.01 * result.nbytes


def test_polynomial_needs_no_arena():
    f, make_arguments = LARGE["polynomial"]
    assert "an arena of 0 bytes" in jit(f).explain(*make_arguments())


@pytest.mark.parametrize("name", ["lognormal_loglik", "softmax", "haversine"])
def test_the_number_of_threads_changes_no_bit(name):
    f, make_arguments = LARGE[name]
    g, args, before = jit(f, strict=True), make_arguments(), jitinterp.get_num_threads()
    results = []
    try:
        for count in (1, 3):
            jitinterp.set_num_threads(count)
            results.append(g(*args))
    finally:
        jitinterp.set_num_threads(before)
    np.testing.assert_array_equal(*results)
