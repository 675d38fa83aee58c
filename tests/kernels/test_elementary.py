"""The kernels' elementary functions, against mpmath and NumPy."""

import itertools
import math
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from elementary_cases import NAMES, UFUNCS, apply, arguments, special, ulp_errors
from graph_helpers import assert_identical, assert_within_ulp
from jitinterp import Code, jit, trace
from jitinterp.kernels import elementary, expressions
from jitinterp.kernels.build import Kernel, optimised
from jitinterp.kernels.ir import KernelError, parse
from jitinterp.machine.target import has_fma

SAMPLES = 120
DTYPES = [np.float32, np.float64]

each_name = pytest.mark.parametrize("name", NAMES)
each_dtype = pytest.mark.parametrize("dtype", DTYPES)


def special_values(dtype):
    info = np.finfo(dtype)
    values = [0, info.smallest_subnormal, info.smallest_normal, 1e-20, 0.5, 1 - info.epsneg, 1]
    values += [1 + info.eps, 2, 2.5, 3, 20, 1100, 2**info.nmant + 1, 1e20, info.max, np.inf]
    return np.array([*values, *(-value for value in values), np.nan], dtype)


def test_every_function_is_listed():
    assert elementary.FUNCTIONS.keys() == expressions.ELEMENTARY.keys() | expressions.SPECIAL.keys()


@each_name
@each_dtype
def test_accuracy(name, dtype):
    operands = arguments(name, dtype, SAMPLES)
    errors = ulp_errors(name, operands, apply(name, *operands))
    assert errors.max() <= (1 if name == "power" else 4), [x[errors.argmax()] for x in operands]


@each_name
@each_dtype
def test_special_values(name, dtype):
    ufunc, values = UFUNCS[name], special_values(dtype)
    operands = [grid.ravel() for grid in np.meshgrid(values, values)][: ufunc.nin]
    with np.errstate(all="ignore"):
        expected = ufunc(*(x.astype(np.float64) for x in operands)).astype(dtype)
    if name == "arctan2":  # just under half the least float, which Windows's C library rounds up
        expected[(abs(operands[0]) == np.finfo(dtype).smallest_subnormal) & (operands[1] == 2)] *= 0
    result = apply(name, *operands)
    assert_within_ulp(result, expected, name)
    if not name.startswith("logaddexp"):
        np.testing.assert_array_equal(result == 0, expected == 0)


@each_name
@each_dtype
def test_every_nan_gives_nan(name, dtype):
    # The functions do integer arithmetic on bits, so a NaN's sign and payload could matter.
    bits = np.dtype(f"u{np.dtype(dtype).itemsize}")
    noise = np.frombuffer(np.random.default_rng(0).bytes(8000), bits)
    x = (noise | np.array(np.inf, dtype).view(bits) | 1).view(dtype)
    other = np.full_like(x, 2)
    for operands in [(x,)] if UFUNCS[name].nin == 1 else [(x, other), (other, x)]:
        assert np.isnan(apply(name, *operands)).all()


@each_dtype
def test_exact_cases(dtype):
    def check(name, expected, *operands):
        result = apply(name, *(np.array(x, dtype, ndmin=1) for x in operands))
        np.testing.assert_array_equal(result, np.array(expected, dtype), name)

    info = np.finfo(dtype)
    k = np.arange(info.minexp - info.nmant, info.maxexp)
    check("exp2", np.ldexp(1.0, k), k)
    check("log2", k, np.ldexp(1.0, k))
    check("power", np.ldexp(1.0, k), np.full(k.size, 2), k)
    k = range(int(math.log10(info.smallest_normal)), int(math.log10(info.max)) + 1)
    check("log10", k, [float(f"1e{n}") for n in k])
    pairs = itertools.product(range(-300, 301), range(60))
    pairs = [(a, n) for a, n in pairs if abs(a**n) <= 2 ** (info.nmant + 1)]
    check("power", [a**n for a, n in pairs], *zip(*pairs, strict=True))
    whole = np.arange(1, 4000)
    check("power", whole, whole**2, np.full(whole.size, 0.5))
    check("cbrt", -whole[:250], -(whole[:250] ** 3))
    (x,) = arguments("arctan", dtype, 1000)
    check("power", x, x, np.ones_like(x))
    check("hypot", abs(x), x, np.zeros_like(x))
    check("hypot", [5, 13, 17], [3, -5, 8], [4, 12, -15])
    for name in ("exp", "cos", "cosh"):
        check(name, 1, 0)
    for name in ("log", "arccos", "arccosh"):
        check(name, 0, 1)
    check("expit", 0.5, 0)
    k = np.arange(-4, 5)
    check("sin", (-1.0) ** k, (k + 0.5) * math.pi)
    check("cos", (-1.0) ** k, k * math.pi)
    check("arcsin", math.pi / 2, 1)
    check("arccos", [math.pi, math.pi / 2], [-1, 0])
    check("arctan", [math.pi / 4, math.pi / 2], [1, math.inf])
    check("arctan2", np.array([1, 2, 3, 4]) * math.pi / 4, [1, 1, 1, 0], [1, 0, -1, -1])
    if dtype is np.float64 and has_fma():
        check("exp", math.e, 1)
        check("log", 1, math.e)


@each_dtype
def test_results_stay_in_range(dtype):
    x = np.linspace(0, 45, 400_000, dtype=dtype)
    for name in ("tanh", "erf", "expit"):
        assert apply(name, x).max() == 1
    for name in ("tanh", "erf", "sin", "tan", "sinh", "arctan"):
        np.testing.assert_array_equal(apply(name, -x), -apply(name, x))
    assert apply("expm1", -x).min() == -1
    offsets = np.linspace(-4, 4, 100_000) * math.sqrt(np.finfo(dtype).eps)
    peaks = (offsets + np.arange(4)[:, None] * math.pi / 2).astype(dtype).ravel()
    assert abs(apply("sin", peaks)).max() == abs(apply("cos", peaks)).max() == 1
    assert apply("cosh", peaks).min() == 1
    assert apply("exp", -abs(peaks)).max() <= 1


@each_name
@each_dtype
def test_vector_and_scalar_code_agree(name, dtype):
    # Threads split a range anywhere, so an element may meet either.
    operands = arguments(name, dtype, 40)
    alone = [apply(name, *(x[i : i + 1] for x in operands)) for i in range(operands[0].size)]
    assert_identical(apply(name, *operands), np.concatenate(alone))


@each_name
@each_dtype
def test_the_loop_is_vectorised(name, dtype):
    operands = ", ".join(["x[i]", "x[i + part]"][: UFUNCS[name].nin])
    kind = dtype.__name__
    text = f"""
def kernel(
    part: int, begin: int, end: int, x: Pointer[{kind}, "source"], out: Pointer[{kind}, "target"]
) -> int:
    for i in parallel(begin, end):
        out[i] = {name}({operands})
    return 0
"""
    module = optimised(Kernel.of(*parse(text)))
    assert re.search(r"(fmul|fdiv|call) <\d+ x (float|double)>", str(module))


def test_result_has_the_argument_type_and_others_are_refused():
    assert parse("def f(x: float32) -> float32: return exp(x)")
    with pytest.raises(KernelError, match="`exp` does not take"):
        parse("def f(x: int64) -> float64: return exp(x)")


@each_dtype
def test_constant_powers(dtype):
    exponents = [-3, -2, 3, 4, 5, -0.5, 1.5, 2.5] + [-6, 12, 33] * (dtype is np.float32)

    def powers(x):
        return [x**exponent for exponent in exponents]

    (x,) = arguments("arctan", dtype, SAMPLES)
    both = np.concatenate([x, special_values(dtype)])
    fused = jit(powers, strict=True)
    with np.errstate(all="ignore"):
        found = zip(fused(both), jit(powers, fuse=False)(both), powers(both), strict=True)
    assert not re.search(r"power\(x\d", str(fused.explain(both)))
    for exponent, (result, unfused, expected) in zip(exponents, found, strict=True):
        assert_identical(unfused, expected)
        assert_within_ulp(result, expected, str(exponent))
        real = np.flatnonzero(~np.isnan(expected[: x.size]))
        operands = [x[real], np.full(real.size, exponent)]
        assert ulp_errors("power", operands, result[real]).max() <= 4


@pytest.mark.parametrize("native", [True, False])
def test_scipy_functions_fuse_and_others_do_not(native):
    def f(x):
        return special.gamma(special.erf(x) * special.expit(x) + 2)

    x = np.linspace(-3, 3, 50)
    code = Code(trace(f, x), native=native)
    assert [i.node.op for i in code.instructions if i.node.op != "constant"] == ["fused", "ufunc"]
    np.testing.assert_allclose(code(x), f(x), rtol=1e-14)


def test_on_a_cpu_without_fma():
    # The CPU is chosen once, so this takes a new process.
    script = (
        "import test_elementary as t\n"
        "for dtype in t.DTYPES:\n"
        "    t.test_exact_cases(dtype)\n"
        "    t.test_results_stay_in_range(dtype)\n"
        "    for name in t.NAMES:\n"
        "        t.test_accuracy(name, dtype)\n"
        "        t.test_special_values(name, dtype)\n"
    )
    path = os.pathsep.join([os.path.dirname(__file__), *sys.path])
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic", "PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_a_loop_with_a_prefetch_is_vectorised():
    text = """
def kernel(
    part: int, begin: int, end: int, x: Pointer[float64, "source"], out: Pointer[float64, "target"]
) -> int:
    for i in parallel(begin, end):
        out[i] = with_prefetch(x[i], offset(x, 256), i) * 3.0
    return 0
"""
    code = str(optimised(Kernel.of(*parse(text))))
    assert re.search(r"fmul <\d+ x double>", code)
    assert "call void @llvm.prefetch" in code
