"""Times plans: the cost of an op, concurrent substeps, and memory over a long loop.

usage: python timings/plans.py
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from answers import check
from jitinterp import get_num_threads, jit, set_num_threads
from jitinterp.plan import Net, Plan, Step, Workspace
from programs import Row, compare
from tables import print_table
from timer import Call


def op_overhead() -> Iterator[Row]:
    ops, passes = 100, 100

    def same(x: Any) -> Any:
        return x

    def looped(x: Any) -> None:
        for _ in range(ops * passes):
            x = same(x)

    net, x = Net("chain"), np.ones(8)
    for _ in range(ops):
        net.add(same, ["x"], ["x"])
    plan, empty = Plan(Step(net, num_iter=passes)), Plan()
    seconds = compare(
        {
            "loop": Call(looped, (x,)),
            "plan": Call(plan.run, (Workspace({"x": x}),)),
            "empty": Call(empty.run, (Workspace(),)),
        }
    )
    added = (seconds["plan"] - seconds["loop"]) / (ops * passes)
    yield "Time that a plan adds to each op of a simple net", f"{added * 1e6:.2f} µs"
    yield "Running an empty plan", f"{seconds['empty'] * 1e6:.0f} µs"


def concurrent_substeps(passes: int) -> Iterator[Row]:
    def work(x: Any) -> Any:
        for _ in range(8):
            x = np.tanh(x) + np.sin(x)
        return x

    kernel, x = jit(work, strict=True), np.linspace(0, 1, 100_000)
    steps = [Step(Net(name).add(kernel, ["x"], [name]), num_iter=passes) for name in "ab"]
    calls, threads = {}, get_num_threads()
    set_num_threads(1)
    try:
        for name, is_concurrent in [("sequence", False), ("concurrent", True)]:
            plan = Plan(Step(*steps, concurrent_substeps=is_concurrent))
            plan.run(workspace := Workspace({"x": x}))
            for blob in "ab":
                check(workspace[blob], work(x), same_types=True)
            calls[name] = Call(plan.run, (workspace,))
        seconds = compare(calls, sample=0.1)
    finally:
        set_num_threads(threads)
    yield (
        f"Two concurrent substeps of {seconds['sequence'] * 500:.0f} ms, over both in sequence",
        f"{seconds['sequence'] / seconds['concurrent']:.2f}x",
    )


def long_loop() -> Iterator[Row]:
    statm, passes, warm = Path("/proc/self/statm"), 10**6, 10**4
    if not statm.exists():
        yield "Resident memory over a million passes", "measured only on Linux"
        return
    resident = []

    def count(n: int) -> tuple[int, Any]:
        if n + 1 in (warm, passes):
            resident.append(int(statm.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE"))
        return n + 1, np.empty(16)

    body = Step(Net("count").add(count, ["n"], ["n", "scratch"]), create_workspace=True)
    Plan(Step(body, num_iter=passes)).run(Workspace({"n": 0}))
    first, last = resident
    yield f"Resident memory after {warm:,} passes", f"{first / 2**20:.1f} MiB"
    yield f"Its growth up to {passes:,} passes", f"{(last - first) / 2**10:.0f} KiB"


if __name__ == "__main__":
    rows = [*op_overhead(), *concurrent_substeps(100), *concurrent_substeps(4), *long_loop()]
    print_table("Plans", [("Measure", "Result"), *rows])
