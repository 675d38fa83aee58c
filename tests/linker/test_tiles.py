"""A long expression is several kernels, which one launch runs tile by tile."""

import re

import numpy as np
import pytest

from jitinterp import jit

rng = np.random.default_rng(0)


def surface(s, t):
    powers = [s * t]
    for _ in range(12):
        powers.append(powers[-1] * t + s)
    return sum((k + 0.5) * a * b for k, a in enumerate(powers) for b in powers[k:])


def launches(g, *args):
    return re.findall(r"KERNEL +(.*)", g.explain(*args))


@pytest.mark.parametrize(
    "make",
    [
        lambda: (rng.random(20_011), rng.random(20_011)),
        lambda: (rng.random(60_000)[::-3], rng.random(20_000).astype(np.float32)),
        lambda: (rng.random((301, 70)), rng.random(70)),
        lambda: (rng.random((17, 1500)), rng.random((17, 1))),
        lambda: (rng.random((30, 40, 24)).T, rng.random((30, 40, 24)).T),
        lambda: (rng.random((40, 600))[:, 1:], 0.5),
    ],
)
def test_a_long_expression_is_one_launch(make):
    g, args = jit(surface, strict=True), make()
    np.testing.assert_array_equal(g(*args), surface(*args), strict=True)
    assert sum("in tiles" in note for note in launches(g, *args)) == 1


def test_one_program_serves_every_length_with_little_scratch():
    g = jit(surface, strict=True)
    for size in (30_000, 30_001, 9_000, 100, 500_003):
        s, t = rng.random((2, size))
        np.testing.assert_array_equal(g(s, t), surface(s, t))
    assert len(launches(g, s, t)) == 1 and g.stats.traces <= 2


def test_outputs_writes_and_row_reductions_on_the_way():
    def f(x, y):
        first = surface(x, y)
        x += first * 1e-3
        second = surface(y, x) - first.max(axis=1, keepdims=True)
        y[1:] = second[:-1]
        return first, second > 0

    mine = list(rng.random((2, 200, 90)) / 2)
    theirs = [x.copy() for x in mine]
    g = jit(f, strict=True)
    np.testing.assert_equal((g(*mine), mine), (f(*theirs), theirs))
    assert any("in tiles" in note for note in launches(g, *mine))


def test_a_shifted_read_waits_for_the_whole_array():
    def f(s, t):
        a = surface(s, t) / 1e3
        return surface(a[::-1], t) + np.roll(a, 1)

    s, t = rng.random((2, 20_000))
    np.testing.assert_array_equal(jit(f, strict=True)(s, t), f(s, t))
