"""`jitinterp.testing.graphs`, and every way of running what it draws."""

import importlib
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, find, given, seed, settings
from hypothesis.errors import InvalidArgument

from graph_helpers import (
    assert_all_identical,
    assert_fused_matches,
    assert_same_memory,
    evaluate,
    ops_of,
    run,
)
from jitinterp import Code, parse
from jitinterp.ops import REDUCTIONS
from jitinterp.testing import graphs
from jitinterp_ir.dims import symbols_in

seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)


@settings(seeded, max_examples=200)
@given(graphs(max_stages=3))
def test_everything_but_fused_kernels_equals_numpy_exactly(case):
    graph, inputs = case
    before, expected = [array.copy() for array in inputs], evaluate(graph, inputs)
    for fuse, native in [(False, False), (True, False), (False, True)]:
        actual = run(Code(graph, fuse=fuse, native=native), inputs)
        assert_all_identical(actual, expected)
        assert_same_memory(actual, expected, inputs)
    assert_all_identical(inputs, before)


@settings(seeded, max_examples=100)
@given(graphs(max_stages=2))
def test_fused_kernels_match_numpy(case):
    assert_fused_matches(*case)


@seeded
@given(graphs(max_stages=2))
def test_a_graph_survives_its_text_form(case):
    graph, inputs = case
    twin = parse(str(graph))
    assert str(twin) == str(graph)
    assert_all_identical(evaluate(twin, inputs), evaluate(graph, inputs))


FEATURES = {
    "symbolic": lambda graph, array: symbols_in(tuple(value.shape for value in graph.inputs)),
    "several outputs": lambda graph, array: len(graph.outputs) > 1,
    "0-d": lambda graph, array: array.ndim == 0,
    "empty": lambda graph, array: array.size == 0,
    "transposed": lambda graph, array: array.flags.f_contiguous and not array.flags.c_contiguous,
    "reversed": lambda graph, array: array.size > 1 and min(array.strides) < 0,
    "strided": lambda graph, array: array.size > 1 and min(array.strides) > array.itemsize,
    "broadcast": lambda graph, array: array.size > 1 and array.strides[0] == 0,
    "not finite": lambda graph, array: not np.isfinite(array).all(),
}


def test_the_strategy_reaches_every_family_dtype_and_layout():
    seen = set()

    @settings(seeded, derandomize=False, max_examples=200)
    @given(graphs())
    def collect(case):
        graph, inputs = case
        with np.errstate(all="ignore"):
            Code(graph, native=False)(*inputs)
        seen.update(ops_of(graph), (array.dtype.name for array in inputs))
        seen.update(name for name, has in FEATURES.items() if any(has(graph, a) for a in inputs))

    structural = {*REDUCTIONS, "where", "cast", "copy", "constant", "size", "matmul", "solve"}
    structural |= {"index", "split", "reshape", "transpose", "broadcast", "concatenate", "stack"}
    structural |= {"gather", "write"}
    wanted = {*structural, "add", "exp", "bool", "int64", "float32", "float64", *FEATURES}
    # What a seed draws changes with Hypothesis and with the strategy, so no one seed is relied on.
    for number in range(20):
        if not wanted <= seen:
            seed(number)(collect)()
    assert not wanted - seen


@pytest.mark.parametrize("op", ["exp", "sum"])
def test_a_graph_shrinks_to_the_one_op_that_matters(op):
    searching = settings(seeded, max_examples=5000, phases=[Phase.generate, Phase.shrink])
    graph, inputs = find(graphs(), lambda case: op in ops_of(case[0]), settings=searching)
    assert ops_of(graph) == [op]
    assert len(graph.outputs) == 1
    assert [array.shape for array in inputs] == [()]


def test_max_stages_gives_more_stages():
    graph, _ = find(graphs(max_stages=3), lambda case: len(case[0].stages) > 2, settings=seeded)
    assert len(graph.stages) == 3
    with pytest.raises(InvalidArgument, match="max_stages"):
        graphs(max_stages=0)


def test_without_hypothesis_the_import_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    monkeypatch.delitem(sys.modules, "jitinterp.testing")
    with pytest.raises(ImportError, match="pip install hypothesis"):
        importlib.import_module("jitinterp.testing")
