"""Arguments and true values for the kernels' elementary functions.

tests/test_elementary.py and tools/measure_accuracy.py share them.
"""

import functools
import math

import mpmath
import numpy as np
import pytest

from jitinterp import Code, trace
from jitinterp.kernels.expressions import ELEMENTARY

special = pytest.importorskip("scipy.special")

UFUNCS = {name: getattr(np, name, None) or getattr(special, name) for name in ELEMENTARY}
NAMES = list(UFUNCS)
GROUP = 5  # functions to a kernel, which saves compiling


@functools.cache
def code_of(first, dtype):
    """A kernel that applies a few functions, and takes two operands for each."""
    ufuncs = [(UFUNCS[name], UFUNCS[name].nin) for name in NAMES[first : first + GROUP]]

    def each(x, y):
        return tuple(ufunc(*(x, y)[:arity]) for ufunc, arity in ufuncs)

    axes = {"x": {0: "n"}, "y": {0: "n"}}
    code = Code(trace(each, np.full(3, 0.5, dtype), np.ones(3, dtype), dynamic_axes=axes))
    assert [item.node.op for item in code.instructions].count("fused") == 1
    return code


def apply(name, *operands):
    group, place = divmod(NAMES.index(name), GROUP)
    x, y = (np.ascontiguousarray(operands[k]) for k in (0, -1))
    with np.errstate(all="ignore"):
        results = code_of(group * GROUP, x.dtype)(x, y)
    return results[place] if isinstance(results, tuple) else results


def arguments(name, dtype, count, seed=0):
    """Finite points of every size, and more of them where the algorithms change step."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    lowest, highest = info.minexp - info.nmant, info.maxexp

    def uniform(low, high):
        return rng.uniform(low, high, count)

    def near(points):
        return rng.choice(points, count) * (1 + rng.integers(-9, 10, count) * float(info.eps))

    def signed(x):
        return rng.choice([-1, 1], count) * x

    def any_size():
        return np.ldexp(uniform(1, 1.99), rng.integers(lowest, highest, count))

    small = signed(2 ** uniform(-info.nmant, -1))
    x = [signed(any_size()), small, uniform(-1, 1), uniform(-4, 4), uniform(-22, 22)]
    y = [signed(any_size()), rng.permutation(small), uniform(-1, 1), uniform(-4, 4), uniform(-9, 9)]
    if name in ("exp", "exp2", "expm1", "expit", "sinh", "cosh"):
        steps = [uniform(lowest - 3, highest + 3), uniform(lowest - 3, info.minexp + 1)]
        steps += [near(np.arange(lowest, highest) + 0.5), near([highest, highest + 1])]
        x += [step * (1 if name == "exp2" else math.log(2)) for step in steps]
    elif name in ("sin", "cos", "tan"):
        x += [signed(2 ** uniform(0, 45)), np.rint(2 ** uniform(0, 20)) * (math.pi / 2)]
    elif name == "power":
        x = [any_size(), 1 + small, uniform(0.5, 2), uniform(0, 100)]
        y = [uniform(lowest, highest) / np.log2(base + (base == 1)) for base in x]
        x += [uniform(0, 10), uniform(-10, 0)]
        y += [uniform(-5, 5), np.rint(uniform(-30, 30))]
    elif UFUNCS[name].nin == 2:
        x.append(signed(any_size() / 4))
        y.append(x[-1] * uniform(-3, 3))
    else:
        x += [signed(1 + small), signed(near([0.5, 1, math.sqrt(0.5), math.sqrt(2)]))]
        x += [2 ** uniform(0, 60), 2 ** uniform(lowest, info.minexp + 1)]
    operands = [np.concatenate(parts).astype(dtype) for parts in (x, y)[: UFUNCS[name].nin]]
    with np.errstate(all="ignore"):
        defined = ~np.isnan(UFUNCS[name](*operands)) & (operands[0] != 0) & (operands[-1] != 0)
    return [operand[defined] for operand in operands]


def _limited(function):
    """The rounded answer is the same, and mpmath finds it sooner."""
    return lambda x: function(mpmath.mpf(min(max(x, -1e4), 1e4)))


def _logaddexp(base):
    def function(x, y):
        return max(x, y) + mpmath.log1p(base ** -min(abs(x - y), 10**4)) / mpmath.log(base)

    return function


_TRUE = {name: getattr(mpmath, name.replace("arc", "a"), None) for name in NAMES}
_TRUE |= {"exp2": lambda x: 2**x, "expit": mpmath.sigmoid, "log2": lambda x: mpmath.log(x, 2)}
_TRUE |= {"cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x))}
_TRUE |= {"logaddexp": _logaddexp(mpmath.e), "logaddexp2": _logaddexp(2)}
for _name in ("exp", "exp2", "expm1", "expit", "erf", "sinh", "cosh", "tanh"):
    _TRUE[_name] = _limited(_TRUE[_name])


def ulp_errors(name, operands, results):
    """The distance of each result from mpmath's. Sums of logarithms have a ULP of at least 1's."""
    info = np.finfo(results.dtype)
    least = 0 if name.startswith("logaddexp") else info.minexp
    overflow = mpmath.ldexp(1, info.maxexp)  # infinity counts as the number after the largest
    errors = []
    with mpmath.workprec(100):
        for result, *values in zip(results.tolist(), *(x.tolist() for x in operands), strict=True):
            pair = _TRUE[name](*map(mpmath.mpf, values)), mpmath.mpf(result)
            true, found = (max(min(x, overflow), -overflow) for x in pair)
            exponent = max(mpmath.frexp(true)[1] - 1, least) if true else least
            errors.append(float(mpmath.ldexp(abs(found - true), info.nmant - exponent)))
    return np.where(np.isnan(results), np.inf, errors)
