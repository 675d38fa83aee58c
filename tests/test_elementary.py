"""The kernels' exp, log and tanh, against mpmath."""

import functools
import math
import os
import re
import subprocess
import sys

import mpmath
import numba
import numpy as np
import pytest

from jitinterp.kernels import elementary

NAMES = ["exp", "log", "tanh"]
# The contract allows 4. A tighter bound notices a regression from only a few thousand samples.
MAX_ULP = {"exp": 1.5, "log": 1.5, "tanh": 3.0}
SAMPLES = 600

each_name = pytest.mark.parametrize("name", NAMES)
each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@functools.cache
def kernel(name):
    function = getattr(elementary, name)

    @numba.njit
    def loop(x, out):
        for i in range(x.size):
            out[i] = function(x[i])

    return loop


def apply(name, x):
    out = np.empty_like(x)
    kernel(name)(x, out)
    return out


def arguments(name, dtype):
    """Finite, non-zero points of every size, and more of them where the algorithms change step."""
    rng = np.random.default_rng(0)
    info = np.finfo(dtype)
    lowest, highest = info.minexp - info.nmant, info.maxexp
    jitter = 1 + rng.integers(-20, 21, SAMPLES) * float(info.eps)
    sign = rng.choice([-1, 1], SAMPLES)
    every_size = np.ldexp(rng.uniform(1, 1.99, SAMPLES), rng.integers(lowest, highest, SAMPLES))
    small = sign * 2 ** rng.uniform(-info.nmant, -1, SAMPLES)
    ends = [info.smallest_subnormal, info.smallest_normal, info.max]
    if name == "exp":
        exponents = [
            rng.uniform(lowest - 3, highest + 2, SAMPLES),
            rng.uniform(lowest - 3, info.minexp + 1, SAMPLES),  # subnormal results
            (rng.integers(lowest, highest, SAMPLES) + 0.5) * jitter,
            rng.choice([lowest - 1, info.minexp, highest], SAMPLES) * jitter,
        ]
        parts = [sign * every_size, small, np.concatenate(exponents) * math.log(2)]
    elif name == "log":
        parts = [
            every_size,
            1 + small,
            rng.uniform(0.3, 3, SAMPLES),
            np.ldexp(math.sqrt(2) * jitter, rng.integers(-3, 3, SAMPLES)),
            2 ** rng.uniform(lowest, info.minexp + 1, SAMPLES),  # subnormal arguments
        ]
    else:
        parts = [
            sign * every_size,
            small,
            rng.uniform(-1, 1, SAMPLES),
            rng.uniform(-22, 22, SAMPLES),
            (rng.integers(0, 8, SAMPLES) + 0.5) * math.log(2) / 2 * jitter,
        ]
    return np.concatenate([*parts, ends]).astype(dtype)


def ulp_error(name, x, result, info):
    if name != "log":
        x = min(max(x, -1e4), 1e4)  # The rounded answer is the same, and mpmath finds it sooner.
    true = getattr(mpmath, name)(x)
    # Count infinity as the number after the largest finite one.
    overflow = mpmath.ldexp(1, info.maxexp)
    true, result = min(true, overflow), min(mpmath.mpf(result), overflow)
    exponent = max(mpmath.frexp(true)[1] - 1, info.minexp) if true else info.minexp
    return float(mpmath.ldexp(abs(result - true), info.nmant - exponent))


@each_name
@each_dtype
def test_accuracy(name, dtype):
    x = arguments(name, dtype)
    pairs = zip(x.tolist(), apply(name, x).tolist(), strict=True)
    info = np.finfo(dtype)
    with mpmath.workprec(100):
        errors = np.array([ulp_error(name, *pair, info) for pair in pairs])
    assert errors.max() <= MAX_ULP[name], f"at {x[errors.argmax()]!r}"


@each_name
@each_dtype
def test_special_values(name, dtype):
    info = np.finfo(dtype)
    inf, nan, tiny, huge = math.inf, math.nan, info.smallest_subnormal, info.max
    cases = {
        "exp": [(0.0, 1), (-0.0, 1), (tiny, 1), (-tiny, 1), (inf, inf), (-inf, 0), (huge, inf)],
        "log": [(1, 0), (0.0, -inf), (-0.0, -inf), (inf, inf), (-inf, nan), (-1, nan)],
        "tanh": [(0.0, 0.0), (-0.0, -0.0), (tiny, tiny), (-tiny, -tiny), (inf, 1), (-inf, -1)],
    }[name]
    cases += {
        "exp": [(-huge, 0), (710, inf), (-746, 0)],
        "log": [(-tiny, nan), (-huge, nan)],
        "tanh": [(huge, 1), (-huge, -1), (20, 1), (-20, -1)],
    }[name]
    # Enough copies that the vector loop sees each case, and not only the scalar remainder.
    x, expected = (np.array(column * 20, dtype) for column in zip(*cases, strict=True))
    result = apply(name, x)
    np.testing.assert_array_equal(result, expected)
    zero = expected == 0
    np.testing.assert_array_equal(np.signbit(result[zero]), np.signbit(expected[zero]))


@each_name
@each_dtype
def test_every_nan_gives_nan(name, dtype):
    # The functions do integer arithmetic on bits, so a NaN's sign and payload could matter.
    bits = np.dtype(f"u{np.dtype(dtype).itemsize}")
    noise = np.frombuffer(np.random.default_rng(0).bytes(8000), bits)
    x = (noise | np.array(np.inf, dtype).view(bits) | 1).view(dtype)
    assert np.isnan(apply(name, x)).all()


@each_dtype
def test_tanh_is_odd_and_within_one(dtype):
    x = np.linspace(0, 25, 200_000, dtype=dtype)
    result = apply("tanh", x)
    assert result.max() == 1
    np.testing.assert_array_equal(apply("tanh", -x), -result)


@each_name
@each_dtype
def test_vector_and_scalar_code_agree(name, dtype):
    # Threads split a range anywhere, so an element may meet either.
    x = arguments(name, dtype)
    one_at_a_time = np.concatenate([apply(name, x[i : i + 1]) for i in range(x.size)])
    assert apply(name, x).tobytes() == one_at_a_time.tobytes()


@each_name
@each_dtype
def test_loop_is_vectorised_and_calls_no_library(name, dtype):
    x = np.ones(1, dtype)
    apply(name, x)
    module = kernel(name).inspect_llvm((numba.typeof(x),) * 2)
    # The first function is the loop, and the others are numba's wrappers.
    loop = re.search(r"^define .*?^}", module, re.MULTILINE | re.DOTALL)[0]
    callees = re.findall(r"\bcall [^@\n]*@([\w.]+)", loop)
    assert all(callee.startswith("llvm.") for callee in callees)
    assert any(callee.startswith("llvm.fmuladd.v") for callee in callees)


def test_result_has_the_argument_type_and_others_are_refused():
    exp = elementary.exp
    scalar = numba.njit(lambda x: exp(x))
    scalar(np.float32(1))
    assert scalar.nopython_signatures[0].return_type == numba.float32
    with pytest.raises(numba.TypingError, match="exp"):
        scalar(1j)


def test_on_a_cpu_without_fma():
    # numba chooses its CPU once, at import, so this takes a new process.
    script = (
        "import test_elementary as t\n"
        "for name in t.NAMES:\n"
        "    for dtype in (t.np.float32, t.np.float64):\n"
        "        t.test_accuracy(name, dtype)\n"
        "        t.test_special_values(name, dtype)\n"
    )
    path = os.pathsep.join([os.path.dirname(__file__), *sys.path])
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic", "PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
