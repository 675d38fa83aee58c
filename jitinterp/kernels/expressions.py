"""The scalar expression of each op that a kernel can hold. Nothing here knows about loops.

An (op, dtype) pair is listed only if a test compares it with NumPy. Every other pair runs NumPy's
own inner loop, which beats a kernel that calls libm and so cannot vectorise.
"""

import platform

import numpy as np

from jitinterp_ir import DType, Node

from ..ops import OPS, Kind
from ..ops.libraries import c_function, function_name

_COMPARISONS = {
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "copy": "{0}",
}

_BOOL = _COMPARISONS | {
    **dict.fromkeys(["add", "maximum", "logical_or", "bitwise_or"], "{0} | {1}"),
    **dict.fromkeys(["multiply", "minimum", "logical_and", "bitwise_and"], "{0} & {1}"),
    **dict.fromkeys(["logical_xor", "bitwise_xor"], "{0} ^ {1}"),
    **dict.fromkeys(["logical_not", "invert"], "not {0}"),
    "absolute": "{0}",
}

_NUMBER = _COMPARISONS | {
    "positive": "{0}",
    "conjugate": "{0}",
    "logical_not": "{0} == {T}(0)",
    "logical_and": "({0} != {T}(0)) & ({1} != {T}(0))",
    "logical_or": "({0} != {T}(0)) | ({1} != {T}(0))",
    "logical_xor": "({0} != {T}(0)) ^ ({1} != {T}(0))",
}

# numba widens small integers, and takes signed overflow for impossible: hence the wrapping ops.
_INTEGER = _NUMBER | {
    "add": "wrapping_add({0}, {1})",
    "subtract": "wrapping_subtract({0}, {1})",
    "multiply": "wrapping_multiply({0}, {1})",
    "square": "wrapping_multiply({0}, {0})",
    "negative": "wrapping_subtract({T}(0), {0})",
    "absolute": "wrapping_subtract({T}(0), {0}) if {0} < {T}(0) else {0}",
    "sign": "{T}(-1) if {0} < {T}(0) else {T}({0} != {T}(0))",
    "maximum": "{0} if {0} > {1} else {1}",
    "minimum": "{0} if {0} < {1} else {1}",
    "clip": "min(max({0}, {1}), {2})",
    "bitwise_and": "{T}({0} & {1})",
    "bitwise_or": "{T}({0} | {1})",
    "bitwise_xor": "{T}({0} ^ {1})",
    "invert": "{T}(~{0})",
    "left_shift": "shift_left({0}, {1})",
    "right_shift": "shift_right({0}, {1})",
    "floor_divide": "floor_divide({0}, {1})",
    "remainder": "remainder({0}, {1})",
}

# The functions in `elementary`, each with its `cost`, estimated from its instructions.
ELEMENTARY = {
    **{"exp": 8, "exp2": 8, "expm1": 9, "expit": 13, "erf": 16},
    **{"log": 12, "log2": 12, "log10": 13, "log1p": 14, "logaddexp": 20, "logaddexp2": 20},
    **{"power": 40, "cbrt": 14, "hypot": 10},
    **{"sin": 8, "cos": 9, "tan": 11, "arcsin": 12, "arccos": 12, "arctan": 14, "arctan2": 17},
    **{"sinh": 12, "cosh": 11, "tanh": 9, "arcsinh": 26, "arccosh": 22, "arctanh": 20},
}
_BINARY = ("logaddexp", "logaddexp2", "power", "hypot", "arctan2")

_FLOAT = _NUMBER | {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "chain": "choose(({0} == {T}(0)) | ({1} == {T}(0)), {T}(0), {0} * {1})",
    "square": "{0} * {0}",
    "reciprocal": "{T}(1) / {0}",
    "negative": "-{0}",
    "absolute": "fabs({0})",
    "sign": "{T}(0) if {0} == 0 else copysign({T}(1), {0}) if {0} == {0} else {0}",
    "maximum": "{0} if ({0} > {1}) | ({0} != {0}) else {1}",
    "minimum": "{0} if ({0} < {1}) | ({0} != {0}) else {1}",
    "copysign": "copysign({0}, {1})",
    "signbit": "copysign({T}(1), {0}) < 0",
    "isnan": "{0} != {0}",
    "isinf": "fabs({0}) == inf",
    "isfinite": "fabs({0}) < inf",
    **dict.fromkeys(["deg2rad", "radians"], "{0} * ({T}(pi) / {T}(180))"),
    **dict.fromkeys(["rad2deg", "degrees"], "{0} * ({T}(180) / {T}(pi))"),
    **{name: name + "({0})" for name in ("fabs", "sqrt", "floor", "ceil", "trunc", "rint")},
    **{name: name + ("({0}, {1})" if name in _BINARY else "({0})") for name in ELEMENTARY},
    "float_power": "power({0}, {1})",
}

# NumPy's loops compute otherwise where the operands after the first are scalars.
_FLOAT_WITH_SCALARS = {
    "power": (
        "{0} * {0} if {1} == 2 else sqrt({0}) if {1} == 0.5 else {T}(1) / {0} if {1} == -1"
        " else power({0}, {1})"
    ),
    "clip": (
        "{1} if {1} != {1} else {2} if ({2} != {2}) | ({0} > {2}) | (({0} == {0}) & ({1} > {2}))"
        " else {1} if {0} < {1} else {0}"
    ),
}

_BY_KIND = {"b": _BOOL, "i": _INTEGER, "u": _INTEGER, "f": _FLOAT}
_COSTS = ELEMENTARY | {"float_power": ELEMENTARY["power"], "divide": 5, "sqrt": 5}
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


def type_name(dtype: DType) -> str:
    """The name of `dtype` in generated source."""
    return "boolean" if dtype.kind == "b" else dtype.name


def is_native(dtype: DType) -> bool:
    return dtype.kind in _BY_KIND and dtype != np.float16


def template(node: Node) -> str | None:
    """The expression of a pointwise node, with `{0}`, `{1}`, ... for its operands."""
    dtype = node.inputs[-1].dtype
    if node.op == "where":
        return "{1} if {0} else {2}"
    if node.op == "cast":
        return cast_template(dtype, node.outputs[0].dtype)
    if any(value.dtype != dtype for value in node.inputs):
        return None
    text = _float_template(node) if dtype.kind == "f" else _BY_KIND[dtype.kind].get(node.op)
    return text and text.replace("{T}", type_name(dtype))


def _float_template(node: Node) -> str | None:
    shape = node.outputs[0].shape
    if name := c_function(node):
        return f"libm_{name}" + ("({0}, {1})" if len(node.inputs) == 2 else "({0})")
    if keeps := node.attrs.get("keeps"):
        hides = " | (({1} == {T}(0)) & ({0} == {0}))" if keeps == "nan" else ""
        return "choose(({0} == {T}(0))" + hides + ", {T}(0), {0} * {1})"
    if node.attrs.get("library"):
        return None  # Only that library's own code gives its bits.
    if node.op in _FLOAT_WITH_SCALARS:
        if not any(value.shape for value in node.inputs[1:]):
            return _FLOAT_WITH_SCALARS[node.op]
        # Whether NumPy takes an operand that it broadcasts for a scalar depends on its buffering.
        if node.inputs[-1].shape != shape or all(size == 1 for size in shape):
            return None
    return _FLOAT.get(function_name(node))


def cast_template(before: DType, after: DType) -> str | None:
    if before == after:
        return "{0}"
    if after.kind == "b":
        return f"{{0}} != {type_name(before)}(0)"
    if before.kind != "f" or after.kind == "f":
        return f"{type_name(after)}({{0}})"
    # Out of range, NumPy gives what the CPU does. On x86 that is simple for all but two types.
    if not _IS_X86 or after in (np.uint32, np.uint64):
        return None
    through = "int64" if after.itemsize == 8 else "int32"
    limit = f"2.0**{8 * np.dtype(through).itemsize - 1}"
    return f"{type_name(after)}({through}({{0}} if fabs({{0}}) < {limit} else -({limit})))"


def fusable(node: Node) -> bool:
    """Whether a kernel can hold `node`."""
    op = OPS[node.op]
    if len(node.outputs) != 1 or not all(
        is_native(value.dtype) for value in node.inputs + node.outputs
    ):
        return False
    if node.op in ("gather", "argmax", "argmin"):
        return True
    if op.kind is Kind.REDUCTION:
        return cast_template(node.inputs[0].dtype, node.outputs[0].dtype) is not None
    return op.kind is Kind.JOIN or (op.kind is Kind.POINTWISE and template(node) is not None)


def cost(node: Node) -> int:
    """Roughly, the tenths of a nanosecond that `node` takes for each element."""
    return _COSTS.get(function_name(node), 1)
