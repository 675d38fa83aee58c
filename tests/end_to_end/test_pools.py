"""Jitted functions in Dask arrays, joblib and process pools."""

import subprocess
import sys

import numpy as np
import pytest

from jitinterp import grad, jit

SCRIPT = """
import copy, multiprocessing, pickle
import numpy as np
from jitinterp import grad, jit, python_op

@python_op
def opaque(x):
    return np.frombuffer(bytes(memoryview(x))).copy()

@jit(strict=True)
def outer(x):
    return opaque(x) + 1

@jit
def power(x, n=2):
    return x * power(x, n - 1) if n > 1 else x

@jit
def total(x):
    return power(x).sum()

def plain(x):
    return x + x

def scaled(k):
    return jit(lambda x: x * k)

def call(f):
    return f(np.array([3.0])).tolist()

if __name__ == "__main__":
    named = [power, grad(total), jit(plain)]
    assert pickle.loads(pickle.dumps(power)) is copy.deepcopy(power) is power
    assert call(power) == [9]
"""
POOLS = """
    for method in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.map_async(call, named).get(60) == [[9], [6], [6]]
"""
JOBLIB = """
    from joblib import Parallel, delayed
    found = Parallel(2)(delayed(call)(f) for f in [*named, scaled(5), outer])
    assert found == [[9], [6], [6], [15], [4]]
"""


@pytest.mark.parametrize("module, use", [("multiprocessing", POOLS), ("joblib", JOBLIB)], ids="mj")
def test_functions_of_a_script(module, use, tmp_path):
    pytest.importorskip(module)
    (script := tmp_path / "script.py").write_text(SCRIPT + use)
    subprocess.check_call([sys.executable, script], timeout=120)


def scaled(k):
    return jit(lambda x: x * k)


def test_map_blocks_tells_functions_apart():
    array = pytest.importorskip("dask.array")
    from dask.base import compute, tokenize

    def total(x):
        return (x * x).sum()

    x = np.arange(4.0)
    functions = [scaled(2), scaled(3), jit(lambda x: x + 1), jit(lambda x: x - 1), grad(total)]
    tokens = list(map(tokenize, functions))
    blocks = [array.from_array(x, 2).map_blocks(f, meta=x[:0]) for f in functions]
    found = compute(*blocks, scheduler="threads")
    np.testing.assert_array_equal(found, [2 * x, 3 * x, x + 1, x - 1, 2 * x])
    assert list(map(tokenize, functions)) == tokens
    assert len({*tokens, tokenize(jit(total)), tokenize(grad(total, (0,)))}) == 7
