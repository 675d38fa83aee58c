"""What a segment hands on has NumPy's bits, since the code after it may decide by them."""

import numpy as np

from jitinterp import jit


def test_a_rounding_after_an_unknown_call_is_numpys():
    def f(image, notes):
        linear = (image / 255) ** 2.2
        notes.add(1)
        return (255 * linear ** (1 / 2.2)).astype(np.uint8)

    image, g = np.arange(256).repeat(40).astype(np.uint8), jit(f)
    for _ in range(3):
        np.testing.assert_array_equal(g(image, set()), f(image, set()))
    assert g.stats.traces == 2 and not g.stats.fallbacks


def test_an_unknown_call_sees_numpys_bits():
    def helper(x, seen):
        seen.add(0)
        return np.exp(x) * np.sin(x) + 1

    def f(x, seen):
        seen.add(helper(x, seen).tobytes())
        seen.add((np.log(x) * np.cos(x) + 1).tobytes())

    x, mine, theirs, g = np.linspace(1, 9, 5000), set(), set(), jit(f)
    for _ in range(3):
        g(x, mine), f(x, theirs)
    assert mine == theirs and g.stats.traces
