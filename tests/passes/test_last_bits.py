"""The last bit of an elementary function decides nothing, and `math` keeps Python's bits."""

import math

import numpy as np
import pytest
import scipy.special

from jitinterp import Code, cond, jit, load, parse, save, scan, trace, while_loop
from oracle import check

POINTS = np.random.default_rng(0).uniform(0.05, 0.95, 2000)
UNARY = "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh cbrt".split()  # noqa: SIM905
UNARY += ["arcsin", "arccos", "arctan", "arcsinh", "arctanh"]
FUNCTIONS = {name: getattr(np, name) for name in UNARY} | {
    "erf": scipy.special.erf,
    "expit": scipy.special.expit,
    "power": lambda x: x**1.7,
    "cube": lambda x: x**3,
    "hypot": lambda x: np.hypot(x, 0.3),
    "arctan2": lambda x: np.arctan2(x, 0.3),
    "logaddexp": lambda x: np.logaddexp(x, 0.3),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_comparison_with_numpys_own_value(name, dtype):
    function, x = FUNCTIONS[name], POINTS.astype(dtype)
    for points in (x, x[::-1], x[7]):
        assert np.all(jit(lambda x, y: function(x) == y, strict=True)(points, function(points)))


LOGS = np.log(POINTS)
KNOTS = np.sort(LOGS)


def after_a_loop(x):
    return (
        while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, c[2], np.log(x)), (0, x, x))[1] < LOGS
    )


def through_a_write(x):
    y = np.full((2, len(x)), -9.0)
    y[1] = np.log(x)
    return y.max(axis=0) >= LOGS


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.floor(np.log(x) / LOGS),
        lambda x: (np.log(x) / LOGS).astype(int),
        lambda x: np.log(x) // LOGS,
        lambda x: np.sign(np.log(x) - LOGS),
        lambda x: np.searchsorted(KNOTS, np.log(x)),
        lambda x: np.digitize(np.log(x), KNOTS),
        lambda x: np.isnan(np.interp(np.log(x), KNOTS, KNOTS, left=np.nan, right=np.nan)),
        lambda x: np.stack([np.log(x), LOGS]).argmax(axis=0),
        lambda x: np.isin(np.log(x), LOGS),
        lambda x: np.isnan(np.sqrt(np.log(x) - LOGS)),
        lambda x: cond(x[0] > 0, np.log, np.exp, x) > LOGS,
        lambda x: scan(lambda c, v: (c, np.log(v)), 0.0, x)[1] > LOGS,
        after_a_loop,
        through_a_write,
    ],
)
def test_decisions(f):
    check(f, (POINTS,), exact=True)


def test_digits_of_a_power_of_ten():
    check(lambda n: np.floor(np.log(n) / np.log(10)).astype(int), (10 ** np.arange(1, 16),))
    check(lambda v: int(math.log(v, 10)), (100.0,), (1000.0,), (1e15,))


@pytest.mark.parametrize("f", [lambda x: np.exp(x) * 2, lambda x: np.tanh(x) * (np.tanh(x) > 0)])
def test_a_function_that_decides_nothing_stays_fused(f):
    assert "LOOP" not in check(f, (POINTS,)).explain(POINTS)


IN_MATH = [getattr(math, name.replace("arc", "a")) for name in UNARY]
IN_MATH += [lambda v: math.hypot(v, 0.3), lambda v: math.atan2(v, 0.3), lambda v: math.pow(v, 0.5)]
IN_MATH += [lambda v: v**3, lambda v: math.log(v, 7), lambda v: math.acosh(v + 1)]
IN_MATH += [math.degrees, math.radians, lambda v: np.float32(v) ** 1.7]


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("function", IN_MATH)
def test_math_gives_pythons_bits(function, fuse):
    g = jit(lambda v: function(v) * 3, strict=True, fuse=fuse)
    assert [g(v) for v in POINTS.tolist()] == [function(v) * 3 for v in POINTS.tolist()]


def test_a_saved_graph_keeps_those_bits(tmp_path):
    save(trace(lambda v: math.exp(v) + math.hypot(v, 2), 0.5), tmp_path / "f.jit")
    graph = parse(str(load(tmp_path / "f.jit")))
    for code in (Code(graph), Code(graph, native=False)):
        assert all(code(v) == math.exp(v) + math.hypot(v, 2) for v in POINTS[:300].tolist())
