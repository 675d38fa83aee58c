"""Random graphs survive files and text. Mutants get a clean error, or are valid and run."""

from contextlib import suppress
from functools import cache
from random import Random

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from file_helpers import (
    SAMPLE_TEXT,
    fingerprint,
    mutate_file,
    mutate_graph,
    mutate_text,
    run_in_both_loops,
)
from jitinterp import FormatError, GraphError, ParseError, grad, load, parse, save, trace
from jitinterp.testing import graphs

pytest.importorskip("scipy")
pytestmark = pytest.mark.filterwarnings("ignore")
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)
randoms = st.integers(0, 2**32).map(Random)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.jit"


def writes(x, y):
    z = x * 2
    z[1:, ::2] = x[:-1, :2]
    z[z > 3] = 0
    np.add.at(z, np.argsort(y), 1.0)
    y[::-1] += z[:, 0]
    return z


@cache
def originals():
    functions = [
        writes,
        lambda x, y: (np.split(x, [1], 1), np.roll(y, 1), np.pad(x, 1).T.ravel(), np.nonzero(y)),
        lambda x, y: (np.linalg.solve(x.T @ x + np.eye(3), y @ x), np.convolve(y, x[0, :2])),
        lambda x, y: (np.sort(x, 0).cumsum(1).argmax(0), np.tile(y, 2) + np.arange(2 * len(y))),
        grad(lambda x, y: (x[1:].max(1) * y[:-1]).sum() + x[::2, 1].prod()),
    ]
    x, y = np.arange(12.0).reshape(4, 3), np.arange(4.0)
    axes = [{"x": {0: "n"}, "y": {0: "n"}}, {}]
    traced = [trace(f, x, y.copy(), dynamic_axes=a) for f in functions[:-1] for a in axes]
    gradient = trace(lambda x, y: functions[-1](x, y), x, y, dynamic_axes=axes[0])
    return [*traced, gradient, *[parse(SAMPLE_TEXT)] * 3]


@settings(seeded, max_examples=60)
@given(case=graphs(max_stages=3))
def test_a_random_graph_survives_both_round_trips(path, case):
    graph, _ = case
    save(graph, path)
    assert fingerprint(load(path)) == fingerprint(graph) == fingerprint(parse(str(graph)))


@settings(seeded, max_examples=150)
@given(random=randoms)
def test_a_mutated_file(path, random):
    save(random.choice(originals()), path)
    path.write_bytes(mutate_file(path.read_bytes(), random))
    with suppress(FormatError):
        run_in_both_loops(load(path), random.randrange(6))


@settings(seeded, max_examples=200)
@given(random=randoms)
def test_a_mutated_text(random):
    try:
        graph = parse(mutate_text(str(random.choice(originals())), random))
    except ParseError:
        return
    run_in_both_loops(graph, random.randrange(6))


@settings(seeded, max_examples=200)
@given(random=randoms)
def test_a_mutant_whose_types_agree(path, random):
    try:
        save(mutate_graph(random.choice(originals()), random), path)
    except (GraphError, FormatError):
        return
    run_in_both_loops(load(path), random.randrange(6))


@settings(seeded, max_examples=40)
@given(case=graphs(max_stages=2), random=randoms)
def test_a_mutant_of_a_random_graph(path, case, random):
    try:
        save(mutate_graph(case[0], random) if list(case[0].nodes) else case[0], path)
    except (GraphError, FormatError):
        return
    run_in_both_loops(load(path), random.randrange(6))
