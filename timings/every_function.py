"""Each row of the table of functions, alone against NumPy, at three sizes and in five dtypes.

usage: python every_function.py [--sizes 10,10000] [--dtypes float64,bool] [PART OF A NAME ...]

It lists the rows that take over 1.15 times NumPy's time plus 1 µs. Such a row is measured again
before it is listed, for longer and with the other side's threads idle. The table is that of the
tests, so pytest's extras are needed.
"""

import argparse
import math
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jitinterp import FallbackWarning, jit
from jitinterp.dispatch import sharing
from jitinterp.kernels import build
from timer import Call, interleave

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from function_cases import CASES, Case, Source

SIZES = (10, 10_000, 3_000_000)
DTYPES = ("float64", "float32", "int64", "uint8", "bool")
RATIO, EXTRA_SECONDS = 1.15, 1e-6
LONGEST_SECONDS = 0.25  # of a plain call, beyond which its row is run at a smaller size


def elements(items: Any) -> int:
    if isinstance(items, list | tuple):
        return max(map(elements, items), default=0)
    return int(getattr(items, "size", 1))


def seconds(function: Callable[..., Any], arguments: tuple[Any, ...], calls: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        function(*arguments)
    return (time.perf_counter() - start) / calls


def arguments_for(case: Case, size: int, dtype: str) -> tuple[Any, ...] | None:
    """With about `size` elements in the largest operand or result, if the row applies."""
    kind, n = np.dtype(dtype).type, 4
    while True:
        arguments = case.arguments(Source(n, dtype=kind))
        if dtype != "float64" and not any(getattr(x, "dtype", None) == dtype for x in arguments):
            return None
        took, found = (
            seconds(case.function, arguments),
            elements([arguments, case.function(*arguments)]),
        )
        if found >= 0.7 * size:
            return arguments
        larger = elements([x := case.arguments(Source(2 * n, dtype=kind)), case.function(*x)])
        if larger < 1.2 * found and n > 64:
            return arguments if size == SIZES[0] else None
        if took > LONGEST_SECONDS / 8:
            return arguments
        power = max(math.log2(larger / found), 1)
        most = min((LONGEST_SECONDS / took) ** (1 / 3), 8)  # the time may be cubic
        n = math.ceil(n * min((size / found) ** (1 / power), most))


def compare(case: Case, arguments: tuple[Any, ...]) -> tuple[float, float]:
    """NumPy's time and ours: the best of two samples each, or else the medians of longer ones."""
    jitted = jit(lambda *args: case.function(*args))
    plain = jitted.__wrapped__
    for _ in range(3):
        jitted(*arguments)
    calls = max(1, min(int(3e-4 / seconds(plain, arguments)), 200))
    best = np.min([[seconds(f, arguments, calls) for f in (plain, jitted)] for _ in range(2)], 0)
    if not is_over(*best):
        return best[0], best[1]
    calm = {f: Call(f, arguments) for f in (plain, jitted)}
    found = interleave(calm, rounds=7, sample=0.02)
    return found[plain], found[jitted]


def is_over(plain: float, ours: float) -> bool:
    return ours > RATIO * plain + EXTRA_SECONDS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", default=",".join(map(str, SIZES)))
    parser.add_argument("--dtypes", default=",".join(DTYPES))
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    # Each row is timed as it would be in a process of its own.
    sharing.OWN_WRAPPERS = build.MAX_KERNELS_IN_PROCESS = sys.maxsize
    warnings.simplefilter("ignore")
    warnings.simplefilter("always", FallbackWarning)
    cases = [x for x in CASES if not options.names or any(y in x.name for y in options.names)]
    total = 0
    for size in map(int, options.sizes.split(",")):
        ratios, over = [], 0
        for case, dtype in ((x, y) for x in cases for y in options.dtypes.split(",")):
            try:
                arguments = arguments_for(case, size, dtype)
            except Exception:  # NumPy has no such call
                continue
            if arguments is not None:
                plain, ours = compare(case, arguments)
                ratios.append(plain / ours)
                if is_over(plain, ours):
                    over += 1
                    row = f"{case.name} #{CASES.index(case)}"
                    times = f"{plain * 1e6:10.1f} µs, ours {ours * 1e6:10.1f} µs"
                    print(f"{row:32}{dtype:8}{size:9,}{times}{ours / plain:6.2f}x", flush=True)
        mean = np.exp(np.mean(np.log(ratios or [1])))
        print(
            f"{size:,} elements: {over} of {len(ratios)} rows are over; {mean:.2f}x NumPy",
            flush=True,
        )
        total += over
    return bool(total)


if __name__ == "__main__":
    sys.exit(main())
