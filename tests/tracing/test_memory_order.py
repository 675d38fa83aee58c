"""A result has NumPy's order in memory, which decides whether the caller's `ravel` is a view."""

import itertools

import numpy as np
import pytest

from jitinterp import jit
from oracle import assert_same, normal


def doubled(x):
    return x * 2


def named(x, y):
    t = x * 2
    return t + y


def stencil(x, y):
    t = np.multiply(x, y)
    return t[1:, :1] - t[:-1, 1:]


def of_pieces(x, y):
    t = np.concatenate([x[:1], y])
    return t[1:] + t[1:]


def layouts(n):
    x = normal(n, n)
    return [x, x.T, np.broadcast_to(x[0], (n, n)), normal(2 * n, n).T[:, ::2]]


def order(x):
    return sorted((axis for axis in range(x.ndim) if x.shape[axis] > 1), key=x.strides.__getitem__)


def compare(g, f, *args):
    got, want = g(*args), f(*args)
    assert_same(got, want)
    assert order(got) == order(want), [x.strides for x in args]


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: x * 2 + y,
        lambda x, y: y + x * 2,
        lambda x, y: y - x * 2,
        lambda x, y: np.exp(x) * y + y,
        lambda x, y: (x * 2 + y)[1:],
        lambda x, y: np.add(x * 2, y),
        lambda x, y: x.astype(np.float32) + y,
        lambda x, y: (x > 0) & (y > 0),
        lambda x, y: doubled(x) / y,
        named,
        stencil,
        of_pieces,
    ],
)
def test_operands_that_differ_in_order(f):
    for sizes in ([200], [20, 21, 200, 600]):
        g = jit(f, strict=True)
        for n in sizes:
            for x, y in itertools.product(layouts(n)[:2], repeat=2):
                compare(g, f, x, y)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.tile(x, 2),
        lambda x: np.roll(x, 1, axis=0),
        lambda x: np.roll(x, 1, axis=1),
        lambda x: np.pad(x, 1),
        lambda x: np.pad(x, 1, mode="edge"),
        lambda x: np.diff(x, prepend=0),
        lambda x: np.repeat(x, 2, axis=1),
        lambda x: np.triu(x),
    ],
)
def test_one_composite_for_many_layouts_and_sizes(f):
    g = jit(f, strict=True)
    for n in (5, 6, 2, 3):
        for x in layouts(n):
            compare(g, f, x)
