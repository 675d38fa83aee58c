"""Ufuncs, `where` and casts.

Small dtypes are widened, and the result is cast back: integers then wrap as in NumPy, which also
computes float16 in float32.
"""

import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from jitinterp_ir import DType, Node

from ..ops import UFUNCS
from . import elementary, floats, integers, short_forms, trigonometric
from .program import BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, OnnxProgram, Tensor, where
from .special import SPECIAL
from .table import form, refusal

Rules = dict[str, Callable[..., Any]]


def _native(name: str, **attrs: Any) -> Callable[..., Tensor]:
    return lambda x, *others: x.op(name, *others, **attrs)


def _same(x: Tensor) -> Tensor:
    return x


def _maximum(a: Tensor, b: Tensor) -> Tensor:
    return a.op("Max", b) if a.dtype.kind == "f" else where(a > b, a, b)


def _minimum(a: Tensor, b: Tensor) -> Tensor:
    return a.op("Min", b) if a.dtype.kind == "f" else where(a < b, a, b)


def _sign(x: Tensor) -> Tensor:
    return (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)


_NO_NAN = "no result depends on the sign of a NaN, which ONNX cannot see"


def _signbit(x: Tensor) -> Tensor:
    x.program.fail_if(x.is_nan().any(), _NO_NAN)
    return floats.signbit(x)


def _copysign(x: Tensor, sign: Tensor) -> Tensor:
    x.program.fail_if((sign.is_nan() & ~x.is_nan()).any(), _NO_NAN)
    return floats.copysign(x, sign)


def _power(x: Tensor, y: Tensor) -> Tensor:
    is_square = y.known is not None and y.known.shape == () and y.known == 2
    return x * x if is_square else x.op("Pow", y)


def _tanh(x: Tensor) -> Tensor:
    """onnxruntime's kernel can pass 1, which would make `sqrt(1 - y * y)` a NaN."""
    return floats.clamp(x.op("Tanh"), -1, 1)


def _times(numerator: float, denominator: float) -> Callable[[Tensor], Tensor]:
    return lambda x: x * (x.dtype.type(numerator) / x.dtype.type(denominator))


_LOGICAL: Rules = {
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_xor": operator.xor,
    "logical_not": operator.invert,
}
_ON_BOOLS: Rules = {
    **dict.fromkeys(["add", "maximum", "fmax", "bitwise_or"], operator.or_),
    **dict.fromkeys(["multiply", "minimum", "fmin", "bitwise_and"], operator.and_),
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
}
_ON_NUMBERS: Rules = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "positive": _same,
    "conjugate": _same,
    "square": lambda x: x * x,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Tensor.equals,
    "not_equal": lambda a, b: ~a.equals(b),
    "maximum": _maximum,
    "minimum": _minimum,
    "clip": lambda x, low, high: _minimum(_maximum(x, low), high),
}
_ON_INTEGERS: Rules = {
    **_ON_NUMBERS,
    **dict.fromkeys(["floor", "ceil", "trunc"], _same),
    **dict.fromkeys(["isnan", "isinf"], lambda x: x < x),
    "isfinite": lambda x: x.equals(x),
    "absolute": integers.magnitude,
    "sign": _sign,
    "fmax": _maximum,
    "fmin": _minimum,
    "reciprocal": lambda x: (1 / x.cast(FLOAT64)).cast(INT64),
    "divmod": integers.floor_divmod,
    "floor_divide": lambda a, b: integers.floor_divmod(a, b)[0],
    "remainder": lambda a, b: integers.floor_divmod(a, b)[1],
    "fmod": lambda a, b: integers.truncated_divmod(a, b)[1],
    "bitwise_and": _native("BitwiseAnd"),
    "bitwise_or": _native("BitwiseOr"),
    "bitwise_xor": _native("BitwiseXor"),
    "invert": _native("BitwiseNot"),
    **{
        name: getattr(integers, name)
        for name in ("power", "left_shift", "right_shift", "bitwise_count", "gcd", "lcm")
    },
}
_ON_FLOATS: Rules = {
    **_ON_NUMBERS,
    **{name: _native(name.title()) for name in ("sqrt", "exp", "log", "floor", "ceil")},
    **{name: getattr(floats, name) for name in ("trunc", "exp2", "frexp", "ldexp", "modf")},
    "signbit": _signbit,
    "copysign": _copysign,
    **dict.fromkeys(["absolute", "fabs"], abs),
    **dict.fromkeys(["power", "float_power"], _power),
    **dict.fromkeys(["degrees", "rad2deg"], _times(180, math.pi)),
    **dict.fromkeys(["radians", "deg2rad"], _times(math.pi, 180)),
    "divide": operator.truediv,
    "reciprocal": _native("Reciprocal"),
    "rint": _native("Round"),
    "isnan": Tensor.is_nan,
    "isinf": floats.is_infinite,
    "isfinite": floats.is_finite,
    "sign": _native("Sign"),
    "tanh": _tanh,
    "expit": elementary.expit,
    "fmax": lambda a, b: where((a > b) | b.is_nan(), a, b),
    "fmin": lambda a, b: where((a < b) | b.is_nan(), a, b),
    "heaviside": lambda x, h: where(x.equals(0), h, where(x.is_nan(), x, (x > 0).cast(x.dtype))),
    "divmod": floats.floor_divmod,
    "floor_divide": lambda a, b: floats.floor_divmod(a, b)[0],
    "remainder": lambda a, b: floats.floor_divmod(a, b)[1],
    "fmod": _native("Mod", fmod=1),
}
# onnxruntime has accurate kernels of these in float32 alone.
_ON_FLOAT32: Rules = {
    name: _native(name.replace("arc", "a").title())
    for name in "sin cos tan arcsin arccos arctan sinh cosh arcsinh arccosh arctanh erf".split()  # noqa: SIM905
}
_STEPS: Rules = {"nextafter": floats.nextafter, "spacing": floats.spacing}
_IN_FLOAT64: Rules = {
    name: getattr(module, name)
    for module, names in [
        (elementary, "expm1 log1p log2 log10 logaddexp logaddexp2 hypot cbrt erf"),
        (elementary, "sinh cosh arcsinh arccosh arctanh"),
        (trigonometric, "sin cos tan arcsin arccos arctan arctan2"),
    ]
    for name in names.split()
}
_FROM_SCIPY = ("erf", "expit", "log1p", "expm1", "cbrt", "exp2")
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")


def apply_ufunc(name: str, *operands: Tensor) -> Any:
    """The result, or a tuple of them, perhaps in a wider dtype than NumPy's."""
    dtype = operands[0].dtype
    if name in _LOGICAL:
        return _LOGICAL[name](*(x.cast(BOOL) for x in operands))
    if dtype == BOOL and name in _ON_BOOLS:
        return _ON_BOOLS[name](*operands)
    if name in _STEPS:
        return _STEPS[name](*operands)
    wide = [x.widen() for x in operands]
    if name in _COMPARISONS and wide[0].dtype != wide[1].dtype:
        return _compare_mixed(name, *wide)
    if dtype.kind != "f":
        return _ON_INTEGERS[name](*wide)
    if wide[0].dtype == FLOAT32 and name in _ON_FLOAT32:
        return _ON_FLOAT32[name](*wide)
    if name in _ON_FLOATS:
        return _ON_FLOATS[name](*wide)
    shorter = short_forms.RULES if wide[0].dtype == FLOAT32 else {}
    return shorter.get(name, _IN_FLOAT64[name])(*(x.cast(FLOAT64) for x in operands))


def _compare_mixed(name: str, a: Tensor, b: Tensor) -> Tensor:
    """An int64 and a uint64, exactly. If one is negative, their signs decide."""
    compare = _ON_NUMBERS[name]
    signs = [-(x < 0).cast(INT64) for x in (a, b)]
    unsigned = compare(a.cast(np.uint64), b.cast(np.uint64))
    return where(signs[0].equals(signs[1]), unsigned, compare(*signs))


def convert(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype == FLOAT64 and dtype == FLOAT16:
        return floats.to_half(x).cast(dtype)
    if x.dtype.kind == "f" and dtype.kind in "iu" and dtype.itemsize < 8 and dtype != np.int32:
        return x.cast(INT64).cast(dtype)  # it wraps, as NumPy's does
    return x.cast(dtype)


@form("chain")
def _chain(program: OnnxProgram, node: Node, *operands: Tensor) -> Tensor:
    (a, b), keeps = (x.widen() for x in operands), node.attrs.get("keeps")
    is_zero = a.equals(0)
    if keeps != "all":
        is_zero |= b.equals(0) & ~a.is_nan() if keeps else b.equals(0)
    return where(is_zero, 0, a * b)


@form(*UFUNCS)
def _ufunc(program: OnnxProgram, node: Node, *operands: Tensor) -> Any:
    result = apply_ufunc(node.op, *operands)
    if node.op == "power" and result.dtype.kind == "f" and node.inputs[1].shape == ():
        base, exponent = (x.widen() for x in operands)
        if exponent.known is None or exponent.known == 0.5:  # NumPy takes a root: mind -inf
            return where(exponent.equals(0.5), base.op("Sqrt"), result)
    return result


@form("ufunc")
def _foreign_ufunc(program: OnnxProgram, node: Node, *operands: Tensor) -> Tensor:
    function = node.attrs["function"].object
    name = function.__name__
    is_known = name in _FROM_SCIPY or name in SPECIAL
    if not is_known or getattr(sys.modules.get("scipy.special"), name, 0) is not function:
        raise refusal(node, f"ONNX has no form of {name}", "Write it with NumPy's own ufuncs")
    if name in SPECIAL:
        return SPECIAL[name](*(x.cast(FLOAT64) for x in operands))
    result: Tensor = apply_ufunc(name, operands[0].cast(node.outputs[0].dtype))
    return result


@form("where")
def _where(program: OnnxProgram, node: Node, mask: Tensor, yes: Tensor, no: Tensor) -> Tensor:
    return where(mask, yes, no, is_nonzero=mask.proves_positive(yes))


@form("cast")
def _cast(program: OnnxProgram, node: Node, x: Tensor) -> Tensor:
    return convert(x, node.attrs["dtype"])
