"""After IPython's %autoreload, an imported jitted name runs the new code."""

import os
import subprocess
import sys

import pytest

MODULE = """
from jitinterp import jit

@jit
def scaled(x, by=NUMBER):
    return x * by + NUMBER

class Model:
    @jit(strict=True)
    def shifted(self, x):
        return x + NUMBER
"""
SESSION = """
import os, pathlib, sys
from IPython.core.interactiveshell import InteractiveShell

def save(number):
    pathlib.Path("model.py").write_text(sys.argv[2].replace("NUMBER", str(number)))
    os.utime("model.py", (number * 1000, number * 1000))

def run(cell):
    shell.run_cell(cell).raise_error()

shell = InteractiveShell.instance()
save(1)
run("%load_ext autoreload")
run(f"%autoreload {sys.argv[1]}")
run("from model import scaled, Model; import numpy as np; x = np.ones(2); method = Model().shifted")
for number in (1, 2, 3):
    save(number)
    run(f"assert (scaled(x)[0], method(x)[0]) == ({2 * number}, {1 + number})")
    run("assert scaled.stats.fallbacks == 0")
"""


@pytest.mark.parametrize("mode", ["2", "3"])
def test_an_imported_name_follows_the_file(mode, tmp_path):
    pytest.importorskip("IPython")
    environment = os.environ | {"IPYTHONDIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", SESSION, mode, MODULE]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
