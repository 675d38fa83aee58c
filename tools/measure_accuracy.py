"""Measure the error of the kernels' elementary functions.

`python tools/measure_accuracy.py` rewrites the table in docs/accuracy.md. It needs mpmath, SciPy
and a long double that is wider than a double.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests" / "support"))
import elementary_cases as cases  # noqa: E402

PAGE = ROOT / "docs" / "accuracy.md"
HEADER = "| Function | float32 | float32, no FMA | float64 | float64, no FMA |\n"
COUNT = 100_000  # points of each kind that `cases.arguments` draws
CANDIDATES = 50
ERF_CANDIDATES = 20_000  # SciPy has no long double erf, so its float64 one is a poor guide


def largest_error(name: str, dtype: Any) -> float:
    """A wider float finds the worst points, and mpmath measures the error at those."""
    operands = cases.arguments(name, dtype, COUNT)
    results = cases.apply(name, *operands)
    wide = np.float64 if dtype is np.float32 or name == "erf" else np.longdouble
    with np.errstate(all="ignore"):
        true = cases.UFUNCS[name](*(x.astype(wide) for x in operands))
        size = np.maximum(abs(true), 1 if name.startswith("logaddexp") else 0).astype(dtype)
        rough = np.where(results == true.astype(dtype), 0, abs(results - true) / np.spacing(size))
    worst = np.argsort(rough)[-(ERF_CANDIDATES if name == "erf" else CANDIDATES) :]
    return float(cases.ulp_errors(name, [x[worst] for x in operands], results[worst]).max())


def measure() -> dict[str, list[float]]:
    return {
        name: [largest_error(name, t) for t in (np.float32, np.float64)] for name in cases.NAMES
    }


def main() -> None:
    # numba chooses its CPU once, at import, so the one without FMA takes a new process.
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic"}
    plain = json.loads(subprocess.check_output([sys.executable, __file__, "-"], env=environment))
    table = HEADER + "|---|---|---|---|---|\n"
    for name, (single, double) in measure().items():
        errors = single, plain[name][0], double, plain[name][1]
        table += f"| `{name}` | {' | '.join(f'{error:.2f}' for error in errors)} |\n"
    print(table)
    PAGE.write_text(PAGE.read_text("utf-8").partition(HEADER)[0] + table, "utf-8")


if __name__ == "__main__":
    if sys.argv[1:] == ["-"]:
        print(json.dumps(measure()))
    else:
        main()
