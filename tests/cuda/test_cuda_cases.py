"""The table of cases and random graphs, against NumPy."""

import copy

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings

from cuda_helpers import assert_graph_matches
from function_cases import CASES, Source
from graph_helpers import ops_of, run
from jitinterp import Code, TraceError, trace
from jitinterp.errors import DeviceError, RunError
from jitinterp.testing import graphs
from oracle import assert_same

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("cupy")]
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
# Neither a kernel nor CuPy runs these.
REFUSED = {"python", "ufunc", "sparse_matmul", "accumulate", "write", "expm", "solve_banded"}
REFUSED |= {"cho_factor", "cho_solve", "lu_factor", "pivot_order", "solve_triangular"}
REFUSED |= {"invert_triangular", "multiply_triangular"}
# Their last bits, or the order of their ties, are not NumPy's. The table of cases has them.
INEXACT_IN_CUPY = {"cholesky", "det", "slogdet", "fft", "correlate", "argsort"}


def assert_is_refused(error):
    assert "no form in CuPy" in str(error)
    assert str(error).split()[0] in REFUSED


def outcome(code, inputs):
    inputs = copy.deepcopy(inputs)
    try:
        return run(code, inputs), inputs
    except DeviceError:
        raise
    except RunError as error:
        return type(error)


@pytest.mark.parametrize("share", range(4))
def test_the_table_of_cases(share):
    """The reference loop is NumPy itself, op by op."""
    ran, cases = 0, CASES[share::4]
    for case in cases:
        args = case.arguments()
        try:
            graph = trace(case.function, *copy.deepcopy(args))
        except TraceError:
            continue
        taken = [k for k, x in enumerate(args) if isinstance(x, np.ndarray | np.generic | float)]
        if len(taken) != len(graph.inputs):
            continue
        device, reference = Code(graph, device="cuda"), Code(graph, fuse=False, native=False)
        try:
            for given_args in (args, case.arguments(Source(seed=1, awkward=True))):
                inputs = [given_args[k] for k in taken]
                assert_same(outcome(device, inputs), outcome(reference, inputs))
            ran += 1
        except DeviceError as error:
            assert_is_refused(error)
        except Exception as error:
            error.add_note(case.name)
            raise
    assert ran > len(cases) / 2


@settings(seeded, max_examples=150)
@given(graphs(max_stages=3))
def test_random_graphs(case):
    assert_graph_matches(*case)


@settings(seeded, max_examples=30)
@given(graphs(max_stages=2))
def test_random_graphs_with_no_fusion(case):
    assert_graph_matches(*case, fuse=False)


@settings(seeded, max_examples=100)
@given(graphs(max_stages=2, all_ops=True))
def test_random_graphs_of_every_op(case):
    assume(INEXACT_IN_CUPY.isdisjoint(ops_of(case[0])))
    try:
        assert_graph_matches(*case)
    except DeviceError as error:
        assert_is_refused(error)
