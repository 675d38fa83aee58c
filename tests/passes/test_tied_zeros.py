"""`fmax` and `fmin` fuse, and still take the zero that NumPy does."""

import numpy as np
import pytest

from jitinterp import jit
from oracle import assert_same, normal

BOTH = pytest.mark.parametrize("extreme", [np.fmax, np.fmin])


def awkward(shape, seed, dtype=float, zeros=(0.0,)):
    values = [np.nan, np.inf, -np.inf, 1, -1, 2.5, *zeros]
    return np.random.default_rng(seed).choice(values, shape).astype(dtype)


def assert_same_bits(got, want):
    assert_same(got, want, exact=True)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@BOTH
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(1029,), (301, 1003)])
def test_an_expression_is_one_kernel_unless_zeros_tie(extreme, dtype, shape):
    def f(x, y):
        return extreme(extreme(x * 2, y), 0) * 3

    g = jit(f, strict=True)
    for zeros in [(0.0,), (0.0, -0.0, -0.0, -0.0), ()]:
        x, y = awkward(shape, 0, dtype, zeros), awkward(shape[-1], 1, dtype, zeros)
        assert_same_bits(g(x, y), f(x, y))
    usual = g.explain(x, y).partition("JUMP_UNLESS")[0].rpartition("ADMIT")[2]
    assert "CALL" not in usual
    assert 1 <= usual.count("KERNEL") <= 2  # the second joins the parts' flags
    assert (g.stats.traces, g.stats.fallbacks) == (1, 0)


@BOTH
@pytest.mark.parametrize(
    "ending",
    [
        lambda z: np.copysign(1, z).sum(0),
        lambda z: np.signbit(z).argmax(1),
        lambda z: np.concatenate([z, z[:40] * 2]),
        lambda z: np.roll(z, 1, 0) * np.roll(z, -1, 1),
    ],
)
def test_a_tie_is_seen_whatever_ends_the_group(extreme, ending):
    def f(x, y):
        return ending(extreme(-x, np.roll(y, 1, 0)))

    g = jit(f, strict=True)
    for x in (normal(203, 101), np.zeros((203, 101))):
        assert_same_bits(g(x, abs(x)), f(x, abs(x)))


@BOTH
def test_a_constant_other_than_zero_cannot_tie(extreme):
    def f(x):
        return extreme(x * 2, 1.0) * extreme(float("-inf"), x)

    x, g = awkward(50, 0, zeros=(0.0, -0.0)), jit(f, strict=True)
    with np.errstate(invalid="ignore"):
        assert_same_bits(g(x), f(x))
        assert g.explain(x).count("KERNEL") == 1
        assert "fm" not in g.explain(x).partition("ADMIT")[2]


@BOTH
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64"])
def test_integers_have_no_nan(extreme, dtype):
    x, g = np.arange(-5, 5).astype(dtype), jit(lambda x: extreme(x, x[::-1]) * x, strict=True)
    assert_same(g(x), extreme(x, x[::-1]) * x)
    assert "LOOP" not in g.explain(x)
