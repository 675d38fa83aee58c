"""Compares generated Python programs under `jit` with NumPy, and prints each that differs.

python tools/run_programs.py --count 20000
"""

import argparse
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "timings"))

from random_programs import check_program

# A process compiles a bounded number of kernels, so each batch has a new one.
BATCH = 250


def memory_for(seed: int, guard_pages: bool) -> AbstractContextManager[None]:
    if not guard_pages:
        return nullcontext()
    from guarded_memory import guarded_memory

    return guarded_memory(at_end=seed % 4 > 0)


def run_batch(seeds: range, options: argparse.Namespace) -> tuple[Counter[str], Counter[str]]:
    programs, calls = Counter[str](), Counter[str]()
    periods = options.fuse_every, options.large_every
    for seed in seeds:
        fuse, large = (every > 0 and seed % every == 0 for every in periods)
        programs[("fused" if fuse else "unfused") + " large" * large] += 1
        try:
            with memory_for(seed, options.guard_pages):
                calls += check_program(seed, fuse=fuse, large=large)
        except AssertionError as error:
            programs["failed"] += 1
            print(error, end="\n\n", flush=True)
    return programs, calls


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=20_000, help="how many programs to run")
    parser.add_argument("--seed", type=int, default=0, help="the number of the first program")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes at a time")
    for name, every, action in (("fuse", 19, "fuse"), ("large", 11, "give large arrays to")):
        text = f"{action} the programs whose numbers are multiples of N, or none for 0"
        parser.add_argument(f"--{name}-every", type=int, default=every, metavar="N", help=text)
    parser.add_argument(
        "--guard-pages", action="store_true", help="end at any access outside an array (Linux)"
    )
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.count)
    batches = [seeds[start : start + BATCH] for start in range(0, len(seeds), BATCH)]
    run = partial(run_batch, options=options)
    programs, calls = Counter[str](), Counter[str]()
    with ProcessPoolExecutor(options.jobs, max_tasks_per_child=1) as pool:
        for batch, counts in zip(batches, pool.map(run, batches), strict=True):
            programs, calls = programs + counts[0], calls + counts[1]
            print(f"To program {batch[-1]}: {dict(programs)}; calls: {dict(calls)}", flush=True)
    if len(batches) > 1 and calls["compiled"] <= calls["fell back"] + calls["refused"]:
        print("Too few calls were compiled for this run to show anything.")
        return 1
    return int(programs["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
