"""Compares jitted functions with the plain ones."""

import copy
import dataclasses
import sys

import numpy as np

from jitinterp import jit

TOLERANCE = {2: 2e-3, 4: 1e-5, 8: 1e-10}  # by the bytes in a real component


def normal(*shape, seed=0, dtype=float):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def assert_same(got, want, *, exact=False):
    """Equal types, dtypes, shapes and values. Unless `exact`, floats may differ in last digits."""
    assert type(got) is type(want), f"{got!r} for {want!r}"
    if dataclasses.is_dataclass(want):
        got, want = ([getattr(x, f.name) for f in dataclasses.fields(x)] for x in (got, want))
    elif isinstance(want, dict):
        got, want = list(got.items()), list(want.items())
    if isinstance(want, list | tuple):
        assert len(got) == len(want)
        for mine, theirs in zip(got, want, strict=True):
            assert_same(mine, theirs, exact=exact)
    elif isinstance(want, np.ndarray | np.generic | float | complex):
        got, want = np.asarray(got), np.asarray(want)
        assert (got.dtype, got.shape) == (want.dtype, want.shape), f"{got!r} for {want!r}"
        if want.dtype.kind in "fc" and not exact:
            tolerance = TOLERANCE[want.real.dtype.itemsize]
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance / 10)
        else:
            np.testing.assert_array_equal(got, want)
    else:
        assert got == want


def check(f, *calls, exact=False, **options):
    """Compile `f` strictly, and compare results and arguments after each call, made twice."""
    g = jit(f, strict=True, **options)
    for args in calls:
        for _ in range(2):
            mine, theirs = copy.deepcopy(args), copy.deepcopy(args)
            with np.errstate(all="ignore"):
                assert_same(g(*mine), f(*theirs), exact=exact)
            for a, b in zip(mine, theirs, strict=True):
                if isinstance(b, np.ndarray):
                    assert_same(a, b, exact=exact)
    assert g.stats.fallbacks == 0
    return g


def python_calls(g, *args):
    """The names of the Python functions that run during `g(*args)`."""
    names = []

    def profile(frame, event, _):
        if event == "call":
            names.append(frame.f_code.co_name)

    sys.setprofile(profile)
    try:
        g(*args)
    finally:
        sys.setprofile(None)
    return names
