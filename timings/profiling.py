"""Times the profiler: its cost when off and when on, and whether its ops add up to a call.

usage: python timings/profiling.py
"""

import statistics
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from jitinterp import jit, profile
from programs import Row, compare
from tables import figure, print_table
from timer import Call
from workloads import LARGE, SMALL

ROUNDS, RUNS = 15, 20


def when_off() -> Iterator[Row]:
    function, make_arguments = SMALL["lstm_cell"]
    never, once, arguments = jit(function), jit(function), make_arguments()
    once(*arguments), never(*arguments), profile(once, *arguments)
    seconds = compare({"never": Call(never, arguments), "once": Call(once, arguments)}, sample=0.1)
    ratio = seconds["once"] / seconds["never"]
    yield "lstm_cell after it was profiled, over one that never was", f"{ratio:.2f}x"


def when_on() -> Iterator[Row]:
    def chain(x: Any, w: Any) -> Any:
        for _ in range(200):
            x = (x + 1) @ w
        return x

    g, arguments, extra = jit(chain, strict=True), (np.ones(4), np.eye(4)), []
    for _ in range(ROUNDS):
        report = profile(g, *arguments, runs=20)
        plain = compare({"plain": Call(g, arguments)}, sample=0.005)["plain"]
        extra.append((report.total.mean - plain) / len(report.ops))
    yield f"Time added to each of {len(report.ops)} ops", f"{statistics.median(extra) * 1e9:.0f} ns"
    yield "The timer's own cost, as a report states it", f"{report.timer_cost * 1e9:.0f} ns"


def sums() -> Iterator[Row]:
    for name, (function, make_arguments) in LARGE.items():
        g, arguments, ratios = jit(function, strict=True), make_arguments(), []
        for _ in range(ROUNDS):
            ops = sum(op.time.mean for op in profile(g, *arguments, runs=RUNS, warmup=3).ops)
            for _ in range(3):
                g(*arguments)
            start = time.perf_counter()
            for _ in range(RUNS):
                g(*arguments)
            ratios.append(ops * RUNS / (time.perf_counter() - start))
        yield f"{name}: its ops' times over a plain call", f"{figure(statistics.median(ratios))}x"


if __name__ == "__main__":
    print_table("Profiler", [("Measure", "Result"), *when_off(), *when_on(), *sums()])
