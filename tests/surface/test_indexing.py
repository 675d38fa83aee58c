"""Reading and writing with every kind of key, and sizes that change or depend on values."""

import itertools

import numpy as np
import pytest

from jitinterp import Code, jit, parse, trace
from oracle import assert_same, check, normal, python_calls
from workloads import rosenbrock

A = normal(3, 3, 3)
ITEMS = [1, slice(None, None, -2), None, ..., [2, 0], np.array([[1], [-1]]), A[0, 0] > 0, A[0] > 0]


def outcome(f, *args):
    try:
        return f(*args)
    except (IndexError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize("first", range(len(ITEMS)))
def test_every_mix_of_key_items(first):
    def f(a, key):
        chosen, b = a[key], a.copy()
        b[key] = chosen * 2 + 1
        return chosen, b

    for rest in itertools.chain(*(itertools.product(ITEMS, repeat=n) for n in range(3))):
        key = (ITEMS[first], *rest)
        assert_same(outcome(jit(f, strict=True, fuse=False), A, key), outcome(f, A, key))


def test_a_mask_may_keep_any_number():
    def f(x, y):
        kept = x[x > 0]
        pairs = np.stack([kept, y[x > 0]], axis=1)
        return np.exp(kept) + len(kept), pairs.reshape(-1).sum(), pairs.T @ pairs, kept[::2]

    calls = [(np.arange(6.0) - k + 0.5, normal(6)) for k in (3, 0, 5, 6, 1)]
    g = check(f, *calls)
    assert g.stats.traces == 1
    assert python_calls(g, *calls[3]) == []
    for native in (False, True):
        code = Code(parse(str(trace(f, *calls[0]))), native=native)
        assert_same(code(*calls[2])[2], f(*calls[2])[2])


def test_an_empty_selection_raises_where_numpy_does():
    for f in (lambda x: x[x > 0].max(), lambda x: x[x > 0][1], lambda x: x[x > 0] + x[x < 9]):
        g = jit(f, strict=True)
        for x in ([1.0, 2, 3], [-1.0, -2, -3], [1.0, -2, -3], [1.0, 2, -3], [4.0, 5, 6]):
            assert_same(outcome(g, np.array(x)), outcome(f, np.array(x)))


def test_one_trace_serves_all_lengths():
    g = check(rosenbrock, *((normal(n),) for n in range(3, 200)))
    assert g.stats.traces == 2
    assert python_calls(g, normal(1234)) == []
    assert check(rosenbrock, *((normal(n),) for n in (5, 6, 2, 1, 0, 7))).stats.traces <= 3


def test_a_step_counter_becomes_an_input():
    def f(x, table, step):
        return x * 0.9**step + table[step % 4] + np.zeros(step % 3 + 1).size

    assert check(f, *((normal(3), normal(4), step) for step in range(40))).stats.traces <= 3


def test_a_position_out_of_range_raises_and_costs_no_trace():
    g = check(lambda x, i: x[i], *((A, i) for i in (0, 1, -1)))
    for i in (3, -4, 2**40, 2**70):
        with pytest.raises(IndexError):
            g(A, i)
    assert g.stats.traces == 3


@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.pad(a, 1),
        lambda a: np.delete(a, 1, axis=0),
        lambda a: np.gradient(a, axis=1),
        lambda a: np.einsum("ijk,k->ji", a, a[0, 0]),
        lambda a: a[[2, 0]],
    ],
)
def test_a_results_memory_order_shows_as_in_numpy(f):
    layouts = [A, np.asfortranarray(A), A.transpose(1, 0, 2)]
    g = jit(lambda a: f(a).ravel(order="K"), strict=True, fuse=False)
    for a in layouts * 2:
        assert_same(g(a), f(a).ravel(order="K"))
