"""Photograph the profiler's page for an LSTM cell.

`OPENBLAS_NUM_THREADS=1 python tools/picture_profile.py` rewrites docs/profile.png.
It needs Chromium.
"""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import jitinterp
from jitinterp.profiler.html import page

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "timings"))
from workloads import LARGE  # noqa: E402


def main() -> None:
    function, arguments = LARGE["lstm_batch"]
    report = jitinterp.profile(jitinterp.jit(function), *arguments())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(ROOT):
        file = Path(folder) / "profile.html"
        file.write_text(page(report))
        options = ["--headless", "--no-sandbox", "--disable-gpu", "--hide-scrollbars"]
        picture = [f"--screenshot={ROOT / 'docs' / 'profile.png'}", "--window-size=1200,940"]
        subprocess.run(["chromium", *options, *picture, file.as_uri()], check=True)


if __name__ == "__main__":
    main()
