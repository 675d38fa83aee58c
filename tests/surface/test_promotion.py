"""NumPy 2's promotion, for every pair of dtypes and every kind of scalar."""

import itertools
import operator

import numpy as np
import pytest

from jitinterp import jit
from jitinterp.ops import UFUNCS
from oracle import assert_same

DTYPES = ["?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "c8"]
ARRAYS = [np.array([0, 1, 2, 100]).astype(dtype) for dtype in DTYPES]
SCALARS = [
    True,
    2,
    -3,
    300,
    0.5,
    2.0,
    1j,
    np.int8(3),
    np.float32(0.1),
    np.float64(2),
    np.array(2.5),
]
OPERATORS = "add sub mul truediv floordiv mod pow and_ lshift lt eq".split()  # noqa: SIM905


def compare(f, *args, exact=True):
    with np.errstate(all="ignore"):
        try:
            want = f(*args)
        except (TypeError, ValueError, OverflowError) as error:
            with pytest.raises(type(error)):
                jit(f, strict=True, fuse=False)(*args)
        else:
            assert_same(jit(f, strict=True, fuse=False)(*args), want, exact=exact)


@pytest.mark.parametrize("name", OPERATORS)
def test_operators(name):
    f = getattr(operator, name)
    for a, b in itertools.product(ARRAYS, ARRAYS + SCALARS):
        compare(f, a, b)
    for a, b in itertools.product(SCALARS, ARRAYS):
        compare(f, a, b)


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_on_numpy_scalars(name):
    for a, b in itertools.product(ARRAYS[:-1], SCALARS):
        compare(getattr(operator, name), a[2], b, exact=False)


@pytest.mark.parametrize("name", UFUNCS)
def test_every_ufunc_is_exact_without_fusion(name):
    ufunc = UFUNCS[name]
    for array in ARRAYS:
        compare(ufunc, *[array, array[::-1], array][: ufunc.nin])
    compare(ufunc, *[0.5, ARRAYS[7], 2][: ufunc.nin])


def test_where():
    for a, b in itertools.product(ARRAYS, [ARRAYS[1], ARRAYS[7], True, 2, 0.5, np.float64(2)]):
        compare(np.where, ARRAYS[0], a, b)


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "any", "all", "mean", "var", "std"])
def test_reductions(name):
    for array in ARRAYS[:-1]:
        for axis, keepdims in ((None, False), (0, True), (-1, False), ((0, 1), True)):
            compare(lambda x: getattr(x, name)(axis, keepdims=keepdims), array.reshape(2, 2))  # noqa: B023


@pytest.mark.parametrize("f", [operator.floordiv, operator.add, operator.pow, divmod, np.add])
def test_equal_dtypes_keep_their_scalar_classes(f):
    """C's `long` is as wide as `long long` on Linux, and as `int` on Windows."""
    for codes in itertools.product("bHilq", repeat=2):
        a, b = (np.array([3, 2], code) for code in codes)
        compare(lambda a, b: f(a, b), a[0], b[1])
        compare(lambda a, b: np.ravel(f(a, b))[0] if f is not divmod else f(a, b)[1][0], a, b)
