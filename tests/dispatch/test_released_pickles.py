"""Pickles that were made with the release 60064d6 still load."""

import pickle
from pathlib import Path

import numpy as np
import pytest

X = np.array([1.0, 2.0])
EXPECTED = {
    "jit": 9,
    "decorated": 9,
    "grad": [3, 12],
    "jit_of_grad": [3, 12],
    "jacobian": [3, 12],
    "hessian": [[6, 0], [0, 12]],
    "value_and_grad": (9, [3, 12]),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_it_loads_and_compiles(name):
    function = pickle.loads((Path(__file__).with_name("pickles") / f"{name}.pickle").read_bytes())
    np.testing.assert_equal(function(X), EXPECTED[name])
    assert function.stats.fallbacks == 0
