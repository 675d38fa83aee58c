import os
import subprocess
import sys

import numpy as np
import pytest

import jitinterp
from jitinterp import FallbackWarning, jit

X = np.arange(4.0)


def row_of(function):
    place = function.__code__.co_filename, function.__code__.co_firstlineno
    return next(row for row in jitinterp.report().rows if row.place == place)


def test_it_tells_how_each_function_runs():
    def whole(x):
        return x * 2

    def in_part(x):
        os.getpid()
        return x * 2 + 1

    def limited(x):
        x[x < 9] = x[::-1]

    with pytest.warns(FallbackWarning):
        for function in (whole, in_part, limited) * 2:  # each wrapper is freed, and still counts
            g = jit(function)
            g(X.copy()), g(X.copy())
    rows = list(map(row_of, (whole, in_part, limited)))
    assert [(x.state, x.calls, x.fallbacks) for x in rows] == [
        ("compiled", 4, 0),
        ("partly compiled", 4, 0),
        ("Python", 4, 4),
    ]
    assert all(row.seconds > 0 for row in rows)
    text = " ".join(str(jitinterp.report()).split())
    assert f"test_report.py:{in_part.__code__.co_firstlineno + 1}: it calls os.getpid" in text
    assert rows[2].findings[0].remedy in text


def test_names_stay_text():
    def f(x):
        return x

    f.__qualname__ = "<b>\x1b[31m"
    g = jit(f)
    assert row_of(f).state == "not called" and not g.stats.calls
    assert "<b>" not in jitinterp.report()._repr_html_() and "\x1b" not in str(jitinterp.report())


def test_it_is_printed_at_exit():
    program = "import jitinterp\ndef main(): jitinterp.jit(lambda x: x + 1.0)(1.0)\nmain()"
    environment = os.environ | {"JITINTERP_REPORT": "1"}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    assert done.stderr.splitlines()[1].split()[:4] == ["<lambda>", "(<string>:2)", "compiled", "1"]
