"""Compares generated Python programs under `jit` with NumPy, and prints each that differs.

python tools/run_programs.py --count 20000
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from random_programs import check_program


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=20_000, help="how many programs to run")
    parser.add_argument("--seed", type=int, default=0, help="the number of the first program")
    parser.add_argument(
        "--fuse-every",
        type=int,
        default=51,
        metavar="N",
        help="fuse the programs whose numbers are multiples of N, or none for 0",
    )
    options = parser.parse_args()
    programs, calls = Counter[str](), Counter[str]()
    for done, seed in enumerate(range(options.seed, options.seed + options.count), 1):
        fuse = options.fuse_every > 0 and seed % options.fuse_every == 0
        programs["fused" if fuse else "unfused"] += 1
        try:
            calls += check_program(seed, fuse=fuse)
        except AssertionError as error:
            programs["failed"] += 1
            print(error, end="\n\n", flush=True)
        if done % 250 == 0 or done == options.count:
            print(f"{done} programs: {dict(programs)}; calls: {dict(calls)}", flush=True)
    if calls["compiled"] <= calls["fell back"] + calls["refused"]:
        print("Too few calls were compiled for this run to show anything.")
        return 1
    return int(programs["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
