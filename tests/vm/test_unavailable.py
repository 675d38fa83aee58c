"""Where the native loop cannot run, as on free-threaded Python, every answer is still right."""

import subprocess
import sys

import pytest

OBSTACLES = {
    "another layout": "from jitinterp.vm import abi; abi.ARRAY_RANK = abi.ARRAY_FLAGS",
    "no code": "from jitinterp.vm import entry; entry._addresses = lambda: 1 / 0",
}

SCRIPT = """
import warnings
from concurrent.futures import ThreadPoolExecutor
import numpy as np, pytest, jitinterp
{obstacle}

def f(x):
    return np.sum(x * x)

class Model:
    apply = jitinterp.jit(lambda self, x: x + 1)

x = np.arange(3.0)
with pytest.warns(jitinterp.FallbackWarning, match="reference loop"):
    assert jitinterp.Code(jitinterp.trace(f, x))(x) == 5

g = jitinterp.jit(f)
with pytest.warns(jitinterp.FallbackWarning, match="runs under NumPy.*cannot run here") as caught:
    assert [g(x), g(x + 1), g(x=x)] == [5, 14, 5]
assert len(caught) == 1 and (g.stats.calls, g.stats.traces, g.stats.fallbacks) == (3, 0, 3)
assert "cannot run here" in g.explain(x)
with pytest.warns(jitinterp.FallbackWarning):
    assert Model().apply(1) == Model().apply(1) == 2
for _ in range(2):
    with pytest.raises(jitinterp.TraceError, match="cannot run here"):
        jitinterp.jit(f, strict=True)(x)

warnings.simplefilter("error")
slope = jitinterp.grad(f)
with ThreadPoolExecutor(4) as pool:
    results = pool.map(lambda k: (g(x * k), slope(x * k).tolist()), range(200))
assert list(results) == [(5 * k * k, [0, 2 * k, 4 * k]) for k in range(200)]
assert slope.stats.fallbacks == 0
"""


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_jit_runs_the_plain_function_and_the_rest_the_reference_loop(obstacle):
    command = [sys.executable, "-c", SCRIPT.format(obstacle=OBSTACLES[obstacle])]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
