"""Times whole programs: changing sizes, writes, long loops and long traces.

usage: python timings/programs.py
"""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import workloads
from answers import check
from jitinterp import jit, scan
from tables import print_table
from timer import Call, interleave

ROUNDS = 7
Row = tuple[str, str]


def compare(calls: dict[str, Call], sample: float = 0.05) -> dict[str, float]:
    return interleave(calls, rounds=ROUNDS, sample=sample)


def sweep(name: str, function: Callable[..., Any], calls: list[tuple[Any, ...]]) -> Iterator[Row]:
    def run(f: Callable[..., Any]) -> list[Any]:
        return [f(*arguments) for arguments in calls]

    wrapped = jit(function, strict=True)
    check(np.array(run(wrapped)), np.array(run(function)), same_types=True)
    seconds = compare({"plain": Call(run, (function,)), "jit": Call(run, (wrapped,))})
    yield f"{name}: traces", str(wrapped.stats.traces)
    yield f"{name}: speed-up", f"{seconds['plain'] / seconds['jit']:.1f}x"
    # Tracing and linking once more, with the kernels in the cache.
    fresh = statistics.median(once(run, jit(function, strict=True)) for _ in range(ROUNDS))
    yield f"{name}: the same, with tracing and linking", f"{seconds['plain'] / fresh:.1f}x"


def once(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def changing_arguments() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    lengths = [(rng.uniform(size=length),) for length in range(3, 2003)]
    yield from sweep("rosenbrock on 2,000 lengths", workloads.rosenbrock, lengths)

    def adam_step(w: Any, mean: Any, square: Any, step: int) -> Any:
        return w - 0.01 * (mean / (1 - 0.9**step)) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)

    state = rng.uniform(size=(3, 50))
    yield from sweep("A step counter up to 2,000", adam_step, [(*state, k) for k in range(1, 2001)])


def one_element() -> Iterator[Row]:
    def bump(x: Any, i: int) -> None:
        x[i] += 1
        if x[i] < 0:  # a branch after the write, which must therefore be logged
            x[i] = 0

    wrapped, arrays = jit(bump, strict=True), {n: np.zeros(n) for n in (10, 10**4, 10**7)}
    for x in arrays.values():
        wrapped(x, 1), wrapped(x, 2)
    assert all(x.sum() == x[1:3].sum() == 2 for x in arrays.values())
    # The first trace is for one size and position. These calls all take the general one.
    seconds = compare({f"{n:,}": Call(wrapped, (x, 3)) for n, x in arrays.items()})
    for size, each in seconds.items():
        yield f"Updating one element of {size}", f"{each * 1e6:.2f} µs"


def kalman_scan() -> Iterator[Row]:
    x, p, _, *model = workloads.kalman_arguments()
    zs = np.random.default_rng(0).uniform(size=(50_000, 2))

    def looped(x: Any, p: Any, zs: Any) -> Any:
        path = np.empty((len(zs), len(x)))
        for step, z in enumerate(zs):
            x, p = workloads.kalman_step(x, p, z, *model)
            path[step] = x
        return path

    def step(state: Any, z: Any) -> Any:
        state = workloads.kalman_step(*state, z, *model)
        return state, state[0]

    scanned = jit(lambda x, p, zs: scan(step, (x, p), zs)[1], strict=True)
    check(scanned(x, p, zs), looped(x, p, zs), same_types=True)
    ratios = [once(looped, x, p, zs) / once(scanned, x, p, zs) for _ in range(3)]
    yield "A scan of 50,000 Kalman steps, over the Python loop", f"{statistics.median(ratios):.1f}x"


def long_traces() -> Iterator[Row]:
    def unrolled(x: Any, a: Any, steps: int) -> Any:
        for _ in range(steps):
            x = np.tanh(a @ x) * x + x  # four ops
        return x

    def first_call(ops: int) -> float:
        return once(jit(unrolled, strict=True), np.full(4, 0.1), -np.eye(4), ops // 4)

    first_call(100)  # compiles the kernel
    rounds = [[first_call(ops) for ops in (2_000, 20_000)] for _ in range(3)]
    for ops, seconds in zip((2_000, 20_000), np.median(rounds, axis=0), strict=True):
        yield f"Tracing and compiling {ops:,} ops", f"{seconds / ops * 1e6:.0f} µs an op"


if __name__ == "__main__":
    measures = (changing_arguments, one_element, kalman_scan, long_traces)
    rows = [row for measure in measures for row in measure()]
    print_table("Programs", [("Measure", "Result"), *rows])
