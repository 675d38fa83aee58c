"""Time a script of three small functions in a new process with every cache empty, beside JAX."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from overheads import compile_as_installed
from tables import figure, print_table

ROUNDS = 5
HEADS = {
    "jitinterp": "import numpy as np\nfrom jitinterp import jit\nxp = np",
    "JAX": "import numpy as np, jax, jax.numpy as xp\nfrom jax import jit\n"
    "jax.config.update('jax_enable_x64', True)",
}
SCRIPT = """
@jit
def gaussian(x, mean, width):
    return xp.exp(-0.5 * ((x - mean) / width) ** 2)

@jit
def standardise(table):
    return (table - table.mean(axis=0)) / table.std(axis=0)

@jit
def residual(table, weights, y):
    return xp.sum((table @ weights - y) ** 2)

rng = np.random.default_rng(0)
table, y = rng.normal(size=(200, 5)), rng.normal(size=200)
for result in (gaussian(y, 0.1, 2.0), standardise(table), residual(table, table[0], y)):
    assert np.isfinite(np.asarray(result)).all()
"""


def seconds(head: str) -> float:
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "JITINTERP_CACHE_DIR": cache, "JAX_PLATFORMS": "cpu"}
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", head + SCRIPT], env=environment, check=True)
        return time.perf_counter() - start


def main() -> None:
    compile_as_installed()
    rounds = [[seconds(head) for head in HEADS.values()] for _ in range(ROUNDS)]
    ours, jax = map(statistics.median, zip(*rounds, strict=True))
    rows = [["jitinterp s", "JAX s", "Over JAX"], [figure(x) for x in (ours, jax, ours / jax)]]
    print_table("Three small functions, every cache empty", rows)


if __name__ == "__main__":
    main()
