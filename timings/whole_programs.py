"""Times `mixed_programs.py` beside the plain functions.

usage: python whole_programs.py
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from answers import check
from jitinterp import jit
from mixed_programs import BULK, MIXED, STATE
from tables import figure, print_table
from timer import wait_until_idle

ROUNDS = 7


def run(function: Callable[..., Any], make: Callable[[], Any], calls: int) -> tuple[float, Any]:
    """The seconds of all the calls, and the last result."""
    arguments, result = make(), None
    wait_until_idle()
    start = time.perf_counter()
    for _ in range(calls):
        result = function(*arguments)
    return time.perf_counter() - start, result


def measure(function: Callable[..., Any], make: Callable[[], Any], calls: int) -> list[float]:
    engines = function, jit(function)
    want, got = (run(engine, make, calls)[1] for engine in engines)
    check(got, want, same_types=True)
    times = [[run(engine, make, calls)[0] for engine in engines] for _ in range(ROUNDS)]
    plain, ours = np.median(times, axis=0)
    return [1e6 * ours / calls, plain / ours]


def main() -> None:
    groups = {"Methods that change their object": STATE, "Code around libraries": MIXED}
    for title, programs in (groups | {"Long array expressions": BULK}).items():
        rows = {name: measure(*program) for name, program in programs.items()}
        means = map(statistics.geometric_mean, zip(*rows.values(), strict=True))
        rows["**Geometric mean**"] = list(means)
        cells = ([name, *map(figure, row)] for name, row in rows.items())
        print_table(title, [["Program", "jitinterp µs", "Over plain"], *cells])


if __name__ == "__main__":
    main()
