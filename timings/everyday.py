"""Loops with queues, objects, picks and progress messages, beside plain Python.

usage: python everyday.py
"""

import contextlib
import heapq
import io
import math
from collections import deque
from typing import Any

import numpy as np

from answers import check
from jitinterp import jit
from tables import figure, print_table
from timer import Call, interleave

MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]


def heat_with_progress(start: Any) -> Any:
    u = start.copy()
    for step in range(20_000):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
        if step % 5000 == 0:
            print(step, u.max())
    return u


def chain_with_progress() -> Any:
    rng, x, chain = np.random.default_rng(0), 0.0, []
    for step in range(50_000):
        proposal = x + rng.normal()
        if math.log(rng.random()) < 0.5 * (x * x - proposal * proposal):
            x = proposal
        chain.append(x)
        if (step + 1) % 5000 == 0:
            print(f"{step}: {x:.2f}")
    return np.array(chain)


def breadth_first(free: Any) -> Any:
    steps, queue = np.full(free.shape, -1), deque([(0, 0)])
    while queue:
        i, j = queue.popleft()
        for di, dj in MOVES:
            a, b = i + di, j + dj
            if 0 <= a < len(free) and 0 <= b < len(free) and free[a, b] and steps[a, b] < 0:
                steps[a, b] = steps[i, j] + 1
                queue.append((a, b))
    return steps


def shortest_paths(cost: Any) -> Any:
    best, heap = np.full(cost.shape, np.inf), [(0.0, 0, 0)]
    while heap:
        so_far, i, j = heapq.heappop(heap)
        for di, dj in MOVES:
            a, b = i + di, j + dj
            if 0 <= a < len(cost) and 0 <= b < len(cost) and so_far + cost[a, b] < best[a, b]:
                best[a, b] = so_far + cost[a, b]
                heapq.heappush(heap, (best[a, b], a, b))
    return best


def epidemic_in_lists(steps: int) -> Any:
    state = [0.99, 0.01, 0.0]
    for _ in range(steps):
        infected, recovered = 0.3 * state[0] * state[1], 0.1 * state[1]
        slopes = [-infected, infected - recovered, recovered]
        state = [x + 0.01 * slope for x, slope in zip(state, slopes, strict=True)]
    return np.array(state)


def bootstrap(x: Any) -> Any:
    rng = np.random.default_rng(0)
    means = [rng.choice(x, len(x)).mean() for _ in range(2000)]
    return np.percentile(means, [2.5, 97.5])


def rolling_median(x: Any) -> Any:
    return np.array([np.median(x[k : k + 50]) for k in range(len(x) - 50)])


def histogram(x: Any) -> Any:
    return np.histogram(2 * np.sqrt(x), 50, (0, 2))


def main() -> None:
    x = np.random.default_rng(0).random(1_000_000)
    grid = x[:6400].reshape(80, 80)
    rows = [["Program", "jitinterp ms", "Over plain"]]
    cases: dict[Any, tuple[Any, ...]] = {
        heat_with_progress: (x[:100],),
        chain_with_progress: (),
        breadth_first: (grid < 0.85,),
        shortest_paths: (grid + 0.1,),
        epidemic_in_lists: (20_000,),
        bootstrap: (x[:200],),
        rolling_median: (x[:5000],),
        histogram: (x,),
    }
    with contextlib.redirect_stdout(io.StringIO()):
        for function, arguments in cases.items():
            jitted = jit(function)
            check(jitted(*arguments), function(*arguments), same_types=True)
            calls = {f: Call(f, arguments) for f in (function, jitted)}
            plain, ours = interleave(calls, rounds=5, sample=0.05).values()
            rows.append([function.__name__, *map(figure, (1e3 * ours, plain / ours))])
    print_table("Everyday loops", rows)


if __name__ == "__main__":
    main()
