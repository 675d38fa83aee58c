"""Queues, heaps, tables, records and small objects in compiled loops."""

import heapq
import itertools
import warnings
from collections import deque, namedtuple
from dataclasses import dataclass

import numpy as np
import pytest

import object_programs
from jitinterp import jit
from loop_programs import outcome

MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]
Point = namedtuple("Point", "x y")
COMPILED, ALIASED = [], []


def data(seed, size=40):
    return np.random.default_rng(seed).integers(-8, 9, size) / 4


@dataclass
class Pair:
    a: float
    b: float

    def __add__(self, other):
        return Pair(self.a + other.a, self.b * 0.5 + other.b)


@dataclass(slots=True)
class Slotted:
    a: float


def compiled(function):
    COMPILED.append(function)
    return function


def aliased(function):
    ALIASED.append(function)
    return function


@compiled
def breadth_first(x):
    free, steps, queue = x[:36].reshape(6, 6) > -1.5, np.full((6, 6), -1), deque([(0, 0)])
    steps[0, 0] = 0
    while queue:
        i, j = queue.popleft()
        for di, dj in MOVES:
            a, b = i + di, j + dj
            if 0 <= a < 6 and 0 <= b < 6 and free[a, b] and steps[a, b] < 0:
                steps[a, b] = steps[i, j] + 1
                queue.append((a, b))
    return steps, queue


@compiled
def window(x):
    recent, other, sums = deque(maxlen=5), [], []
    for value in x:
        recent.append(value)
        other.append(value)
        if len(other) > 3:
            other.pop(0)
        sums.append(np.mean(recent) + sum(other) + recent[0] - other[-1])
        if value == 2:
            other.clear()
    return recent, other, sums


@compiled
def heap_sort(x):
    heap, found = [], []
    for k, value in enumerate(x):
        heapq.heappush(heap, (value, -k))
        if k % 3 == 2:
            found.append(heapq.heappop(heap))
    return heap, found


@compiled
def heap_of_numbers(x):
    heap = [0.25]
    for value in x:
        heapq.heappush(heap, value)
    return [heapq.heappop(heap) for _ in range(30)], heap


@compiled
def tables(x):
    i = j = 0
    for value in x:
        di, dj = MOVES[int(value) % 4]
        i, j = i + di + [1, 2, 4][int(value)], j + dj * ((x[0], 1.0), (x[1], 2.0))[i % 2][0]
    return i, j


@compiled
def orders(x):
    found = []
    for k in range(len(x) - 2):
        a, b, c = sorted(x[[k, k + 1, k + 2]])
        found.append((a, c, (a, k) < (b, 3), (b, k) >= (c,), (a, b) != (b, c), sorted((k, b))[0]))
    return found


@compiled
def step_size(x):
    h = 0.5
    for value in x:
        h = min(2, max(0.25, h * value))
    return h


@compiled
def new_objects(x):
    pair, slotted, state, row = Pair(0.0, 1.0), Slotted(1.0), {"u": x[:3] * 1, "t": 0}, [0.0, 1.0]
    for value in x:
        pair += Pair(value, 1.0)
        state = {"u": state["u"] * 0.5 + value, "t": state["t"] + 1}
        row = [a * 0.5 + b for a, b in zip(row, (value, 1.0), strict=True)]
        if value > 0:
            row[1] -= 1
        else:
            slotted, row = Slotted(slotted.a + 1), [row[1], row[0]]
    return pair, slotted, state["u"], state["t"], row


@compiled
def records(x):
    rows, pairs, points = [], [], []
    for k, value in enumerate(x):
        row = {"k": k, "twice": 2 * value}
        rows.append(row)
        pairs.append([value, -value])
        points.append(Point(k, value))
    return rows, pairs, np.array(pairs), points


@compiled
def history(x):
    states, copies, y = [x[:2] * 1], [], x[:2] * 2
    for value in x:
        y = y * 0.5 + value
        states.append(y)
        copies.append(y.copy())
    return [states, copies]


@compiled
def history_and_state(x):
    states, copies, y = [], [], x[:2]
    for value in x:
        y = y * 0.5 + value
        states.append(y)
        copies.append(y.copy())
    return [y, np.array(states), copies]


@compiled
def grids(x):
    a, total = x.reshape(8, 5), 0.0
    for i, j in itertools.product(range(1, 8), range(4, -1, -2)):
        total = total * 0.5 + a[i, j]
    for index in np.ndindex(a.shape):
        a[index] += index[0]
    for (i, j), value in np.ndenumerate(a):
        a[7 - i, j] = value + 1
    return total, [k for k in np.ndindex(0, 30)]  # noqa: C416


@compiled
def searches(x):
    found, table = [], np.sort(x)
    for k in range(len(x) - 9):
        w = x[k : k + 9]
        found.append(w[w > 0].sum() + np.sort(w)[2] + np.argsort(w)[4] + len(np.nonzero(w)[0]))
        found.append(np.searchsorted(table, w, "right").sum() + np.searchsorted(x, w).sum() + 0.0)
        x[k : k + 4] = x[k : k + 4][::-1]
    return found


@pytest.mark.parametrize("f", COMPILED)
def test_it_is_one_kernel_with_no_python(f):
    g = jit(f, strict=True)
    for seed in range(4):
        assert outcome(g, (data(seed),)) == outcome(f, (data(seed),))
    text = g.explain(data(0))
    assert g.stats.fallbacks == 0 and "while[one kernel]" in text
    assert "call_python" not in text


@pytest.mark.parametrize("f", [heap_sort, heap_of_numbers, orders, searches, window])
def test_nans_are_ordered_as_python_orders_them(f):
    g, x = jit(f), data(0)
    g(x.copy())
    x[[3, 4, 20]] = np.nan
    with warnings.catch_warnings(action="ignore"):
        assert outcome(g, (x,)) == outcome(f, (x,))


@aliased
def one_tuple_by_two_names(x):
    a = b = (x * 1,)
    for k in range(20):
        a[0][0] += 1
        x = x + b[0][0]
        a = b = (x * (k % 2),)
    return x


@aliased
def one_list_by_two_names(x):
    a = b = [0.0]
    for value in x:
        a[0] += 1
        total = b[0]
        a = b = [value + total]
    return a, a is b


@aliased
def changed_after_it_is_appended(x):
    rows = []
    for value in x:
        row = [value]
        rows.append(row)
        row[0] += 1
    return rows


@aliased
def changed_in_the_list(x):
    rows = []
    for value in x:
        rows.append({"v": value})
        rows[0]["v"] += 1
    return rows


@aliased
def kept_by_the_caller(x):
    def advance(row):
        for value in x:
            row[0] += 1
            row = [row[0] + value]
        return row

    first = [0.0]
    return advance(first), first


@aliased
def a_deque_changed_under_its_iterator(x):
    queue = deque()
    for value in x:
        queue.append(value)
    for value in queue:
        if value > 1:
            queue.append(queue.popleft())
    return queue


@aliased
def empty_queue(x):
    queue = deque([1.0])
    for value in x:
        queue.append(value) if value > 1 else queue.popleft()
    return queue


@aliased
def in_a_list_and_in_a_variable(x):
    rows, w = [], x[:2] * 1
    for value in x:
        w = w + value
        rows.append({"w": w})
    print(end="")
    w += 1
    return rows[-1]


@aliased
def twice_in_a_list(x):
    rows, pairs, w = [], [], x[:2] * 1
    for value in x:
        w = w + value if value > 0 else w
        rows.append(w)
        pairs.append((u := w * 2, u))
    return [*rows, *pairs[-1]]


@aliased
def an_argument_on_some_paths(x):
    rows = []
    for value in x:
        rows.append(x * 2 if value > 0 else x)
    print(end="")
    x += 1
    return rows


@aliased
def read_back_from_a_deque(x):
    queue, count = deque([x]), 0
    for _ in range(30):
        count += queue[0] is x
    return [queue.popleft(), count]


@aliased
def extended_by_its_own_items(x):
    items = [0.0]
    for value in x:
        items.append(value)
    items.extend(items[-1] + 1 for _ in range(3))
    return items


@aliased
def cleared_on_the_way_back(x):
    items, count = [], 0
    for value in x:
        items.append(value)
    for _ in reversed(items):
        count += 1
        items.clear()
    return count


@pytest.mark.parametrize("f", ALIASED)
def test_what_cannot_cross_by_value_is_still_right(f):
    g = jit(f)
    with warnings.catch_warnings(action="ignore"):
        for seed in range(3):
            assert outcome(g, (data(seed),)) == outcome(f, (data(seed),))


def test_generated_programs():
    assert sum(map(object_programs.check, range(24))) >= 10
