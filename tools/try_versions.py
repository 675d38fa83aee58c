"""Runs the test suite in throwaway environments, and prints one row for each.

python tools/try_versions.py python3.15 "python3.11 numpy==2.4.0" -- -n 2

Each argument is an interpreter, with any pins for pip. Those after `--` go to pytest.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("numpy", "numba", "protobuf", "onnx")
VERSIONS = f"""
import importlib.metadata, platform
print(platform.python_version(), *map(importlib.metadata.version, {PACKAGES}))
"""


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    """The output of a command that fails goes to stderr."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in ("PYTHONPATH", "JITINTERP_CACHE_DIR")
    }
    done = subprocess.run(command, cwd=ROOT, env=inherited, capture_output=True, text=True)
    if done.returncode:
        print(done.stdout, done.stderr, file=sys.stderr)
    return done


def try_one(interpreter: str, pins: list[str], options: list[str]) -> tuple[list[str], bool]:
    """The cells of its row, and whether it passed."""
    with tempfile.TemporaryDirectory() as folder:
        python = Path(folder, "Scripts/python.exe" if os.name == "nt" else "bin/python")
        try:
            run(interpreter, "-m", "venv", folder).check_returncode()
            run(python, "-m", "pip", "install", "--editable", ".[test]", *pins).check_returncode()
        except (OSError, subprocess.CalledProcessError):
            return [" ".join([interpreter, *pins]), *[""] * len(PACKAGES), "not installed"], False
        versions = run(python, "-c", VERSIONS).stdout.split()
        tests = run(python, "-m", "pytest", "--quiet", *options)
    summary = tests.stdout.strip().rpartition("\n")[2].partition(" in ")[0]
    return [*versions, summary], tests.returncode == 0


def main(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    setups = [shlex.split(argument) for argument in arguments[:split]]
    if not setups or not all(setup and not setup[0].startswith("-") for setup in setups):
        sys.exit(__doc__)
    print("|", " | ".join(["Python", *PACKAGES, "Result"]), "|")
    print("|---" * (len(PACKAGES) + 2) + "|", flush=True)
    failed = False
    for interpreter, *pins in setups:
        cells, passed = try_one(interpreter, pins, arguments[split + 1 :])
        print("|", " | ".join(cells), "|", flush=True)
        failed |= not passed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
