"""Gradients of random graphs against central differences, to second order."""

import numpy as np
from hypothesis import HealthCheck, Phase, assume, given, settings

from jitinterp import Code, parse
from jitinterp.autodiff.reverse import pull_back
from jitinterp.autodiff.terms import Emitter
from jitinterp.testing import graphs
from jitinterp_ir import Graph, Stage

STEP, TOLERANCE, LARGEST = 1e-6, 1e-4, 1e3


def widened(graph, inputs, random):
    """In float64, which differences need, and at a point with no ties or awkward values."""

    def moved(x):
        return np.asarray(np.where(abs(x) < LARGEST, x, 1) + random.uniform(0.1, 0.4, x.shape))

    inputs = [moved(x) if x.dtype.kind == "f" else x for x in inputs]
    return parse(str(graph).replace("f32", "f64")), inputs


def with_gradient(graph):
    """A graph that gives a scalar made of all the moderate outputs, and then its gradient."""
    (stage,) = graph.stages
    forward = Emitter(stage.nodes)
    loss = forward.constant(0, np.float64)
    for y in map(forward.term, stage.outputs):
        if y.dtype.kind == "f":
            weights = forward.constant(1, np.float64)
            for axis, size in enumerate(y.shape):
                weights = weights.expand(axis) + forward.iota(size).cast(np.float64) * (axis + 1)
            term = (y.op("absolute") < LARGEST).where(y.op("arcsinh") + weights, 0).op("sin")
            loss += term.sum(range(y.ndim))
    nodes = (*stage.nodes, *forward.nodes)
    backward = Emitter(nodes)
    variables = [x for x in stage.inputs if x.dtype.kind == "f"]
    found = pull_back(backward, nodes, [(loss.value, backward.constant(1, np.float64))], variables)
    outputs = (loss.value, *(x.value for x in found))
    return Graph("gradient", (Stage(stage.inputs, (*nodes, *backward.nodes), outputs),))


def has_an_infinite_slope(graph, inputs):
    """Whether the scalar depends on a root of zero, as in `sqrt(x - x)`, and no mask hides that."""
    (stage,) = graph.stages
    for operand in [node.inputs[0] for node in stage.nodes if node.op in ("sqrt", "cbrt")]:
        backward = Emitter(stage.nodes)
        seeds = [(stage.outputs[0], backward.constant(1, np.float64))]
        (slope,) = pull_back(backward, stage.nodes, seeds, [operand])
        nodes = (*backward.updated(stage.nodes), *backward.nodes)
        probe = Graph("slope", (Stage(stage.inputs, nodes, (slope.value,)),))
        if np.isinf(Code(probe, fuse=False, native=False)(*inputs)).any():
            return True
    return False


def check(graph, inputs, random):
    """A point counts as smooth if the differences on its two sides, at two steps, all agree."""
    code = Code(graph, fuse=False, native=False)
    moves = {k: random.normal(size=x.shape) for k, x in enumerate(inputs) if x.dtype.kind == "f"}

    def at(step):
        return code(
            *(np.asarray(x + step * moves[k]) if k in moves else x for k, x in enumerate(inputs))
        )

    loss, *gradients = at(0)
    slopes = [(at(step)[0] - loss) / step for step in (STEP, -STEP, 2 * STEP, -2 * STEP)]
    assume(np.allclose(slopes, slopes[0], 10 * TOLERANCE, 10 * TOLERANCE))
    found = sum(np.sum(g * v) for g, v in zip(gradients, moves.values(), strict=True))
    # Two infinite slopes that cancel give NaN, though the differences see a smooth function.
    assume(not (np.isnan(found) and has_an_infinite_slope(graph, inputs)))
    np.testing.assert_allclose(found, np.mean(slopes[:2]), TOLERANCE, TOLERANCE, equal_nan=False)


@settings(
    max_examples=200,
    phases=[Phase.generate],
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.filter_too_much],
)
@given(graphs())
def test_first_and_second_order(case):
    assume(any(x.dtype.kind == "f" for x in case[1]))
    random = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        graph, inputs = widened(*case, random)
        for _ in range(2):
            graph = with_gradient(graph)
            check(graph, inputs, random)
