"""Gradients through views, writes, branches and loops, to second order."""

import numpy as np
import pytest

from differences import check_gradient
from jitinterp import cond, grad, jit, scan, while_loop
from oracle import assert_same, normal


def weigh(y):
    y = np.ravel(y)
    return np.sum(np.sin(y + np.arange(len(y))))


def fills(x):
    out = np.zeros(len(x) + 1)
    out[0] = 1
    for i in range(3):
        out[i + 1] = out[i] * x[i] + np.sin(out[i])
    return out


def updates_its_argument(x):
    x[1:] *= x[:-1].copy()
    x += np.sin(x)
    view = x[::2]
    view[0] = view[1] * view[1]
    return x


def assigns_with_repeats(x):
    y = x * 2
    y[[0, 2, 0]] = x[:3] ** 2
    np.add.at(y, [1, 1, 3], np.sin(x[1:4]))
    np.maximum.at(y, [1, 1, 0], x[:3] * 3)
    return y


def masks(x):
    y = np.cos(x)
    y[x > 0] = x[x > 0] ** 2
    y[x < -1] = x[0]
    return np.concatenate([y, x[x < 0.5] ** 2])


def writes_through_reshapes(x):
    y = np.outer(x[:2], x[:3])
    y.T[1] = x[2:4]
    y.reshape(-1)[::2] *= x[:3]
    y.T[...] = y.T * y.T
    return y


def branches(x):
    return x * x if x[0] > 0 else np.exp(x)


def with_cond(x):
    return cond(x[0] > 0, lambda a: a * a * x[1], lambda a: np.exp(a), np.sin(x))


def with_scan(x):
    def step(carry, row):
        level, count = carry
        return (np.tanh(level * x[0] + row), count + 1), level * row + x[count]

    (level, _), levels = scan(step, (np.ones(2), np.int64(0)), x)
    return levels * level


def with_writing_scan(x):
    def step(carry, row):
        carry[1] = carry[0] * row
        carry[0] += np.sin(carry[1])
        return carry, cond(row > 0, np.sin, np.square, carry)

    return scan(step, x[:2], x)[1]


def with_nested_scans(x):
    return scan(lambda c, a: (scan(lambda d, b: (np.sin(d * a + b), None), c, x)[0], c), x[0], x)[1]


def with_while(x):
    return while_loop(lambda c: np.sum(c * c) < 30, lambda c: c * 1.5 + np.sin(x) * c / 4, x)


PROGRAMS = [
    lambda x: x[1:] * x[:-1] + x[1:-1].sum(),
    lambda x: np.array([x[0] * x[1], x[3] - x[0], 2.0]),
    lambda x: x[::-1] * x + x[::2].sum() * x[None, :, None][0, :, 0],
    lambda x: np.multiply(*np.split(x[:4], 2)),
    lambda x: x[[0, 0, -1, 2]] * x[:4],
    lambda x: np.outer(x, x)[1:, :-1].T * np.diag(np.outer(x, x))[1:],
    lambda x: np.roll(x, 1) * np.pad(x, 1)[2:],
    lambda x: np.where(x > 0, x * x, np.exp(x)),
    fills,
    updates_its_argument,
    assigns_with_repeats,
    masks,
    writes_through_reshapes,
    branches,
    with_cond,
    with_scan,
    with_writing_scan,
    with_nested_scans,
    with_while,
]


@pytest.mark.parametrize("f", PROGRAMS, ids=lambda f: f.__name__)
@pytest.mark.parametrize("fuse", [False, True])
def test_against_differences(f, fuse):
    calls = [(normal(5),), (-normal(5),), (normal(6, seed=1),), (normal(7, seed=2),)]
    check_gradient(
        lambda x: weigh(f(x)), *calls[: 2 if fuse else 4], order=1 if fuse else 2, fuse=fuse
    )


def test_a_large_stencil():
    def energy(u):
        return np.sum((u[1:, 1:] - u[:-1, 1:] * u[1:, :-1]) ** 2)

    u = normal(200, 150)
    twice, expected = 2 * (u[1:, 1:] - u[:-1, 1:] * u[1:, :-1]), np.zeros_like(u)
    expected[1:, 1:] += twice
    expected[:-1, 1:] -= twice * u[1:, :-1]
    expected[1:, :-1] -= twice * u[:-1, 1:]
    assert_same(jit(grad(energy), strict=True)(u), expected)


def test_one_trace_serves_a_loop_of_any_length():
    g = jit(grad(lambda x: while_loop(lambda c: c < 100, lambda c: c * 2, x)), strict=True)
    assert [g(x) for x in (1.0, 30.0, 0.01, 200.0)] == [128, 4, 16384, 1]
    assert g.stats.traces == 1
