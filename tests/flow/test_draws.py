"""Random draws in compiled loops give NumPy's stream."""

import numpy as np
import pytest

from jitinterp import jit
from jitinterp.calls.samplers import SAMPLERS, is_available
from loop_programs import described, outcome

DRAWS = {
    "random": [()],
    "random_sample": [(), (3,)],
    "rand": [(), (2, 2)],
    "randn": [(), (3,)],
    "standard_normal": [(), (3,)],
    "standard_exponential": [()],
    "exponential": [(2.0,)],
    "uniform": [(), (-1, 2.5)],
    "integers": [(7,), (-5, 2**40), (0, 3, 3)],
    "randint": [(7,), (-5, 2**40), (0, 3, 3)],
    "permutation": [(0,), (1,), (9,)],
    "binomial": [(10, 0.5), (1000, 0.9), (0, 0.5), (7, 0.0), (5, 0.3, 3)],
    "lognormal": [(), (1.5, 2)],
    **{name: [(3,), (2.5, 2)] for name in ("chisquare", "standard_t")},
    "weibull": [(3,)],
    "poisson": [(3.5,), (40,)],
    **{name: [(1.5, 2)] for name in ("normal", "laplace", "logistic", "gumbel", "gamma", "beta")},
}


@pytest.mark.parametrize("label", [*SAMPLERS, "Generator.weibull"])
def test_draws_give_numpys_stream(label):
    kind, name = label.split(".")

    def state(rng):
        return repr(rng.bit_generator.state if kind == "Generator" else rng.get_state())

    for args in DRAWS[name]:

        def f(rng, args=args):
            return [getattr(rng, name)(*args) for _ in range(21)], rng.random()

        ours, theirs = (
            np.random.default_rng(1) if kind == "Generator" else np.random.RandomState(1)
            for _ in "ab"
        )
        g = jit(f, strict=True)
        assert [described(g(ours), []) for _ in "ab"] == [described(f(theirs), []) for _ in "ab"]
        assert state(ours) == state(theirs) and g.stats.fallbacks == 0
        is_native = label in SAMPLERS and is_available(SAMPLERS[label])
        assert ("call_python" not in g.explain(ours)) == is_native


def test_a_dropped_run_gives_its_draws_back():
    def f(x, rng):
        for i in range(50):
            x[i] = rng.random()

    given = (np.zeros(40), np.random.default_rng(0))
    assert outcome(jit(f), given) == outcome(f, given)


def shuffled(rng, x):
    x = x.copy()
    rng.shuffle(x)
    return x


X, P = np.arange(5.0) ** 2, np.array([0.1, 0.0, 0.5, 0.15, 0.25])
PICKS = [
    lambda rng, x: rng.choice(7),
    lambda rng, x: rng.choice(len(x), 3),
    lambda rng, x: rng.choice([-1, 1]),
    lambda rng, x: rng.choice(x, size=(2, 3), replace=True),
    lambda rng, x: rng.choice(5, p=P),
    lambda rng, x: rng.choice(x, p=x / x.sum()),
    lambda rng, x: rng.choice(range(5), 4, p=[0.5, 0.25, 0.25, 0.0, 0.0]),
    lambda rng, x: rng.permutation(x),
    lambda rng, x: rng.permutation(np.outer(x, x)),
    shuffled,
    lambda rng, x: shuffled(rng, np.outer(x, x[:2])),
]


@pytest.mark.parametrize("pick", PICKS)
@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize("count", [2, 30])
def test_picks_and_shuffles(pick, make, count):
    def f(rng, x):
        return [pick(rng, x) for _ in range(count)], rng.random()

    g, ours, theirs = jit(f, strict=True), make(3), make(3)
    for _ in range(2):
        assert described(g(ours, X), []) == described(f(theirs, X), [])
    assert g.stats.fallbacks == 0 and "call_python" not in g.explain(ours, X)


@pytest.mark.parametrize("p", [2 * P, P - [0.2, 0, 0, -0.2, 0], P * np.nan, P[:4] / P[:4].sum()])
@pytest.mark.parametrize("count", [1, 30])
def test_wrong_probabilities_raise_numpys_error(p, count):
    def f(rng, p):
        return [rng.choice(5, p=p) for _ in range(count)]

    g = jit(f)
    for given in ((np.random.default_rng(0), x) for x in (P, p, P)):
        assert outcome(g, given) == outcome(f, given)


def test_code_after_a_loop_of_draws_decides_by_its_results():
    def f(rng, x):
        means = [rng.choice(x, len(x), replace=False)[:2].mean() + rng.normal() for _ in range(99)]
        low = np.percentile(means, 10)
        return (low, rng.random()) if low + rng.normal() > 0 else rng.normal()

    g = jit(f, strict=True)
    for seed in range(6):
        given = np.random.default_rng(seed), X
        assert outcome(g, given) == outcome(f, given)
    assert g.stats.fallbacks == 0 and all(known.has_structure for known in g._traces.kept)


def test_a_list_of_draws_outgrows_its_first_room():
    def f(rng):
        t, times = 0.0, []
        while t < 5000:
            t += rng.exponential()
            times.append(t)
        return np.array(times)

    g, given = jit(f, strict=True), (np.random.default_rng(0),)
    assert outcome(g, given) == outcome(f, given) == outcome(g, given)
    assert (g.stats.traces, g.stats.fallbacks) == (1, 0)
