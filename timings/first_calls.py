"""Time each workload's first call: with an empty kernel cache, with a full one, and from nothing.

Each figure comes from a new process, so that no workload is helped by another's kernels.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import groups
from overheads import compile_as_installed
from tables import figure, note, print_table

PROBE = Path(__file__).with_name("first_call_probe.py")
HEADING = ["Empty cache ms", "JAX ms", "Over JAX", "Full, less steady ms", "New process s"]


def probe(cache: Path, *arguments: str) -> dict[str, float]:
    environment = {**os.environ, "JITINTERP_CACHE_DIR": str(cache)}
    command, started = [sys.executable, str(PROBE), *arguments], time.time()
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return {"started": started, **json.loads(done.stdout)}


def measure(runtime: Path, workload: list[str], *, with_jax: bool) -> list[float | None]:
    with tempfile.TemporaryDirectory() as folder:
        cache = shutil.copytree(runtime, Path(folder) / "cache")
        empty = probe(cache, "warm with jax" if with_jax else "warm", *workload)
        full, new = probe(cache, "warm", *workload), probe(cache, "cold", *workload)
    jax = empty.get("jax")
    return [
        1e3 * empty["first"],
        jax and 1e3 * jax,
        jax and empty["first"] / jax,
        1e3 * (full["first"] - full["steady"]),
        new["answered"] - new["started"] - new["preparing"],
    ]


def summary(title: str, rows: list[list[Any]], reduce: Callable[[list[float]], float]) -> list[Any]:
    columns = [[x for x in column if x and x > 0] for column in list(zip(*rows, strict=True))[1:]]
    return [f"**{title}**", *(reduce(column) if column else None for column in columns)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=["workloads"])
    parser.add_argument("--no-peers", action="store_true", help="leave JAX out")
    options = parser.parse_args()
    chosen, rows = groups.choose(parser, options.names), list[list[Any]]()
    compile_as_installed()
    with_jax = not options.no_peers and find_spec("jax") is not None
    with tempfile.TemporaryDirectory() as runtime:
        note("compiling the runtime")
        probe(Path(runtime), "runtime")
        for group in chosen:
            for name in group.members:
                note(f"timing {name}")
                workload = [group.module, group.size.upper(), name]
                rows.append([name, *measure(Path(runtime), workload, with_jax=with_jax)])
    rows += [
        summary("Geometric mean", rows, statistics.geometric_mean),
        summary("Worst", rows, max),
    ]
    cells = [[name, *("none" if x is None else figure(x) for x in row)] for name, *row in rows]
    print_table("First calls", [["Workload", *HEADING], *cells])


if __name__ == "__main__":
    main()
