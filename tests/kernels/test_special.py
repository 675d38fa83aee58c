"""The kernels' versions of scipy.special's functions, against mpmath and SciPy."""

import functools

import mpmath
import numpy as np
import pytest
from scipy import special

from jitinterp import Code, trace
from jitinterp.kernels.expressions import SPECIAL

NAMES = list(SPECIAL)
TRUE = {
    "erfc": mpmath.erfc,
    "erfcx": lambda x: mpmath.exp(x * x) * mpmath.erfc(x),
    "ndtr": mpmath.ncdf,
    "log_ndtr": lambda x: mpmath.log(mpmath.ncdf(x)) if x < 0 else mpmath.log1p(-mpmath.ncdf(-x)),
    "gammaln": lambda x: mpmath.loggamma(x).real,
    "xlogy": lambda x, y: x * mpmath.log(y),
    "xlog1py": lambda x, y: x * mpmath.log1p(y),
}
each_name = pytest.mark.parametrize("name", NAMES)
each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@functools.cache
def code_of(dtype):
    ufuncs = [(getattr(special, name), getattr(special, name).nin) for name in NAMES]

    def each(x, y):
        return [ufunc(*(x, y)[:arity]) for ufunc, arity in ufuncs]

    ones = np.ones(3, dtype)
    code = Code(trace(each, ones, ones + 1, dynamic_axes={"x": {0: "n"}, "y": {0: "n"}}))
    assert [item.node.op for item in code.instructions] == ["fused"]
    return code


def apply(name, x, y):
    return code_of(x.dtype)(x, y)[NAMES.index(name)]


@each_name
@each_dtype
def test_accuracy(name, dtype):
    uniform = functools.partial(np.random.default_rng(0).uniform, size=60)
    parts = [uniform(-38, 38), uniform(-3, 3), uniform(0, 10), 2 ** uniform(-60, 20)]
    parts += [k + uniform(-1, 1) ** 9 for k in (1, 2, 8.5)]
    x = np.concatenate(parts).astype(dtype)
    y, info = abs(x[::-1]), np.finfo(dtype)
    operands = np.transpose([x, y][: getattr(special, name).nin]).tolist()
    with mpmath.workprec(120):
        for found, point in zip(apply(name, x, y).tolist(), operands, strict=True):
            true = TRUE[name](*map(mpmath.mpf, point))
            if float(info.tiny) < abs(true) < float(info.max):
                assert abs(found - true) <= 8 * float(np.spacing(dtype(abs(true)))), point


@each_name
@each_dtype
def test_special_values(name, dtype):
    info, ufunc = np.finfo(dtype), getattr(special, name)
    sizes = [0, info.smallest_normal, 1e-20, 0.5, 1, 2, 2.5, 3, 1100, 1e20, info.max, np.inf]
    values = np.array([*sizes, *(-float(x) for x in sizes), np.nan], dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    with np.errstate(all="ignore"):
        expected = ufunc(*(x, y)[: ufunc.nin])
    np.testing.assert_allclose(apply(name, x, y), expected, 16 * info.eps, info.tiny)
