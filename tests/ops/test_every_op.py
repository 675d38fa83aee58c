"""`graphs(all_ops=True)` reaches every op, and both loops agree with NumPy on what it draws."""

import numpy as np
from hypothesis import HealthCheck, Phase, given, seed, settings

from graph_helpers import assert_all_identical, assert_fused_matches, evaluate, ops_of, run
from jitinterp import Code
from jitinterp.ops import OPS
from jitinterp.testing import graphs

# Only `jit`, the fusion pass and `grad` make these, for their own use.
INTERNAL = {"store", "draw", "watch", "fused", "custom_gradient"}

seeded = settings(
    phases=[Phase.generate], database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def test_every_op_is_reached_and_equals_numpy_in_both_loops():
    missing = set(OPS) - INTERNAL

    @settings(seeded, max_examples=60)
    @given(graphs(max_stages=2, all_ops=True))
    def compare(case):
        graph, inputs = case
        if (missing | {"cond", "while", "scan"}).isdisjoint(ops_of(graph)):
            return
        before, expected = [np.array(array) for array in inputs], evaluate(graph, inputs)
        for native in (False, True):
            assert_all_identical(run(Code(graph, fuse=False, native=native), inputs), expected)
        assert_all_identical(inputs, before)
        missing.difference_update(ops_of(graph))

    # What a seed draws changes with Hypothesis and with the strategy, so no one seed is relied on.
    for number in range(40):
        if missing:
            seed(number)(compare)()
    assert not missing


@settings(seeded, max_examples=100, derandomize=True)
@given(graphs(max_stages=2, all_ops=True))
def test_graphs_of_every_op_match_numpy_when_fused(case):
    keeps_order = "stop_gradient" not in ops_of(case[0])
    assert_fused_matches(*case, in_memory=keeps_order)
