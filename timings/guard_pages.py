"""Runs the workloads, and cases of odd sizes, with a guard page against every array. Linux only.

usage: python timings/guard_pages.py
"""

import copy
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import product
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import fields
import workloads
from answers import check
from guarded_memory import guarded_memory
from jitinterp import jit
from jitinterp.linker.encoding.memory_plan import Memory

Function = Callable[..., Any]
Case = tuple[Function, tuple[Any, ...]]

# A kernel that is told of one element more than its input has, or of one before it.
OVERRUN = """
import numpy as np
from guarded_memory import guarded_memory
from jitinterp import jit
with guarded_memory(at_end={at_end}):
    x = np.ones(5)
g = jit(lambda x: x * x + x, strict=True)
g(np.ones(6)), g(np.ones(6)[::-1]), print("compiled", flush=True)
g(np.lib.stride_tricks.as_strided(x if {at_end} else x[::-1], (6,)))
"""


def odd_cases() -> Iterator[Case]:
    def shift(x: Any) -> Any:
        x[1:] += x[:-1]
        x[::-2] *= 2
        return x

    def reductions(a: Any) -> Any:
        return a.sum(axis=0), a.max(axis=1), (a * a).sum(), a.argmax(axis=1)

    def rolls(a: Any) -> Any:
        return np.roll(a, 1, 0) + np.roll(a, -1, 1) + a[::-1, ::-1]

    def gathers(x: Any, at: Any) -> Any:
        return x[at] + 1

    def selections(x: Any) -> Any:
        mask = x > 0.5
        x[mask] = x[mask][::-1].copy()
        return x, np.nonzero(mask), x[x[:, 0] > 0.3]

    def matmul(a: Any, b: Any) -> Any:
        return a @ b

    def solve(a: Any, b: Any) -> Any:
        return np.linalg.solve(a, b)

    for dtype in (np.float32, np.float64):

        def make(*shapes: Any, dtype: Any = dtype) -> tuple[Any, ...]:
            return workloads.uniform(*shapes, dtype=dtype)()

        for n in (3, 7, 17, 65, 1023, 300_007):
            yield from ((f, make(n)) for f in (workloads.gelu, workloads.rosenbrock, shift))
            yield gathers, (*make(n), np.arange(-n, n))
        for m, n in ((3, 5), (17, 9), (67, 131), (1201, 1003)):
            yield workloads.transposed, make((m, n), (n, m))
            yield gathers, (*make((m, n)), np.array([0, m - 1, -m, -1]))
            for f in (workloads.softmax, workloads.diffuse, reductions, rolls, selections):
                yield f, make((m, n))
        for m, k, n in ((1, 3, 1), (3, 5, 7), (2, 9, 17), (101, 301, 125), (101, 301, 128)):
            yield matmul, make((m, k), (k, n))
            yield matmul, tuple(x.T for x in make((k, m), (n, k)))
        yield workloads.diffuse, make((9, 23))
        yield matmul, make((11, 3, 3), (11, 3, 3))
        yield matmul, make((5, 7), 7)
        a, b = make((3, 3), 3)
        yield solve, (a + 3 * np.eye(3, dtype=dtype), b)


def without_an_arena() -> Any:
    """Each temporary becomes an array of its own, since the arena hides an overrun within it."""
    plan = Memory.plan

    def separately(memory: Memory, uses: Any, separate: Any) -> None:
        temporaries = (view for views in uses for view in views if view.buffer.is_temporary)
        plan(memory, uses, dict.fromkeys([*separate, *temporaries]))

    return mock.patch.object(Memory, "plan", separately)


def run(cases: Iterator[Case]) -> int:
    count, wrappers = 0, dict[Any, Function]()
    for f, args in cases:
        expected = f(*copy.deepcopy(args))
        for has_arena, at_end in product((True, False), repeat=2):
            g = wrappers.setdefault((f, has_arena), jit(f, strict=True))
            with guarded_memory(at_end=at_end), nullcontext() if has_arena else without_an_arena():
                g._traces.dispatcher.free_arena()
                check(g(*copy.deepcopy(args)), expected, same_types=True)
        count += 1
    return count


def main() -> None:
    for at_end in (False, True):
        command = [sys.executable, "-c", OVERRUN.format(at_end=at_end)]
        done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, check=False)
        assert (done.stdout, done.returncode) == (b"compiled\n", -signal.SIGSEGV), done.stderr
    print("A deliberate overrun at either end is caught")
    groups = (workloads.SMALL, workloads.LARGE, fields.SMALL, fields.LARGE)
    print(run((f, make()) for group in groups for f, make in group.values()), "workloads: no fault")
    print(run(odd_cases()), "cases of odd sizes: no fault")


if __name__ == "__main__":
    main()
