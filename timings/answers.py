"""Checks that an engine's answer is NumPy's, since the speed of a wrong one means nothing."""

from typing import Any

import numpy as np

# Relative to the largest element. These leave room for a reordered sum, but not for float32
# arithmetic on float64 data.
TOLERANCE = {np.dtype(np.float32): 1e-4, np.dtype(np.float64): 1e-10, np.dtype(complex): 1e-10}


class WrongAnswer(Exception):
    pass


def check(answer: Any, expected: Any, *, same_types: bool) -> None:
    """Raise WrongAnswer on a difference. Peers have their own arrays and promotion rules, so only
    jitinterp is held to `same_types`."""
    if same_types and type(answer) is not type(expected):
        raise WrongAnswer(f"got a {type(answer).__name__}, not a {type(expected).__name__}")
    if isinstance(expected, tuple):
        if not isinstance(answer, tuple | list) or len(answer) != len(expected):
            raise WrongAnswer(f"did not get {len(expected)} results")
        for part, expected_part in zip(answer, expected, strict=True):
            check(part, expected_part, same_types=same_types)
        return
    answer, expected = np.asarray(answer), np.asarray(expected)
    if answer.shape != expected.shape:
        raise WrongAnswer(f"got shape {answer.shape}, not {expected.shape}")
    if same_types and answer.dtype != expected.dtype:
        raise WrongAnswer(f"got {answer.dtype}, not {expected.dtype}")
    if expected.dtype not in TOLERANCE:
        if not np.array_equal(answer, expected):
            raise WrongAnswer("its elements differ")
        return
    if np.array_equal(answer, expected, equal_nan=True):
        return
    error = np.max(np.abs(answer - expected)) / np.max(np.abs(expected))
    if not error <= TOLERANCE[expected.dtype]:  # written so that NaN fails
        raise WrongAnswer(f"off by {error:.1e} of the largest element")
