"""One trace serves a list of numbers at every length."""

from collections import deque

import numpy as np
import pytest

from jitinterp import jit
from oracle import assert_same, python_calls


def running_peak(items):
    peak = items[0]
    for i, value in enumerate(items):
        peak = max(peak, value - items[i - 1])
    return peak, len(items), items[-1]


@pytest.mark.parametrize("kind", [float, int, np.float64])
@pytest.mark.parametrize(
    "f",
    [
        lambda items: np.mean(items) + np.array(items) * 2,
        lambda items: (np.asarray(items), np.asarray(items)),
        lambda items: (sum(items), max(items), [x * 2 for x in items]),
        running_peak,
    ],
)
def test_every_length(f, kind):
    g = jit(f, strict=True)
    for length in (3, 5, 6, 40, 41, 700):
        items = [kind(k * k % 7) for k in range(length)]
        assert_same(g(items), f(items))
    assert g.stats.traces <= 3


def test_other_lists_are_not_taken_for_it():
    def f(items):
        return np.array(items) * 1

    g = jit(f)
    for last in (1, 2, 2**63, 1.5, True, 3):
        for items in ([1] * 40 + [last], [1.0] * 41 + [last], []):
            assert_same(g(items), f(items))
    assert python_calls(g, [1] * 41) == []


def test_a_history_that_grows():
    def step(history, x):
        history.append(x.sum())
        return np.mean(history)

    g, mine, theirs = jit(step, strict=True), [], []
    for k in range(50):
        assert_same(g(mine, np.full(2, k / 2)), step(theirs, np.full(2, k / 2)))
    assert mine == theirs and g.stats.traces <= 3


def test_a_list_that_changes_while_it_is_gone_through():
    def f(items):
        for i, value in enumerate(items):
            items[-1 - i] = value + 1

    mine, theirs = [0.5] * 40, [0.5] * 40
    jit(f)(mine), f(theirs)
    assert mine == theirs


@pytest.mark.parametrize("kind", [float, np.float64])
@pytest.mark.parametrize("limit", [None, 1, 20])
def test_a_window_that_fills_is_not_traced_for_each_length(kind, limit):
    def push(window, x):
        before = np.sum(window)
        window.append(x)
        return before, np.mean(window), sum(window) / len(window), max(window), np.array(window)

    g, ours, theirs = jit(push, strict=True), deque(maxlen=limit), deque(maxlen=limit)
    for k in range(60):
        assert_same(g(ours, kind(k % 7)), push(theirs, kind(k % 7)))
    assert ours == theirs and g.stats.traces <= 5
