"""Sets up a virtual environment in .venv, and runs one of the project's tasks in it.

usage: python3 tasks.py example | test | lint | timings [ARGUMENT...]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# Each task's extra, and its commands. Further arguments go to the last command.
TASKS = {
    "example": ("", ["examples/lstm.py"]),
    "test": ("test", ["-m pytest --numprocesses=auto --maxprocesses=4"]),
    "lint": ("lint", ["-m ruff check .", "-m ruff format --check .", "-m mypy"]),
    "timings": ("", ["timings/run.py"]),
}


def run(*arguments: str) -> None:
    if status := subprocess.run([PYTHON, *arguments], cwd=ROOT, check=False).returncode:
        sys.exit(status)


def install(extra: str) -> None:
    """Installs again only if pyproject.toml has changed."""
    stamp = ENVIRONMENT / f"installed-{extra or 'core'}"
    wanted = (ROOT / "pyproject.toml").read_bytes()
    if PYTHON.exists() and stamp.exists() and stamp.read_bytes() == wanted:
        return
    print("Installing into .venv ...", flush=True)
    venv.create(ENVIRONMENT, with_pip=True, clear=not PYTHON.exists())
    run("-m", "pip", "install", "--quiet", "--editable", f".[{extra}]" if extra else ".")
    stamp.write_bytes(wanted)


def main(arguments: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("jitinterp needs Python 3.11 or later")
    if not arguments or arguments[0] not in TASKS:
        sys.exit(__doc__)
    extra, commands = TASKS[arguments[0]]
    install(extra)
    for command in commands:
        run(*command.split(), *(arguments[1:] if command is commands[-1] else []))


if __name__ == "__main__":
    main(sys.argv[1:])
