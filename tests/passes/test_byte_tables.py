"""A costly function of an 8-bit array is computed for 256 values, and looked up."""

import numpy as np
import pytest

from jitinterp import jit


def graded(image, gamma):
    size = np.abs(image / 255)
    linear = size**gamma
    return (255 * linear ** (1 / gamma)).astype(np.int16), np.floor(linear * 1e15) + size[::-1]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("f", [graded, lambda image, gamma: (np.sin(image), np.cos(image) > 0)])
@pytest.mark.parametrize("view", [lambda x: x, np.transpose, lambda x: x[::-1, ::2]])
def test_a_lookup_has_numpys_values_and_layout(dtype, f, view):
    image = view(np.random.default_rng(0).integers(0, 256, (150, 300)).astype(dtype))
    g = jit(f, strict=True)
    for gamma in (2.2, 0.5):
        for mine, theirs in zip(g(image, gamma), f(image, gamma), strict=True):
            np.testing.assert_array_equal(mine, theirs, strict=True)
            assert mine.strides == theirs.strides
    assert "gather" in g.explain(image, 2.2)


def test_a_small_array_needs_no_table():
    assert "gather" not in jit(graded).explain(np.ones((9, 9), np.uint8), 2.2)
