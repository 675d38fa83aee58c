"""The scalar expression of each op that a kernel can hold. Nothing here knows about loops.

An (op, dtype) pair is listed only if a test compares it with NumPy. Every other pair runs NumPy's
own inner loop, which beats a kernel that calls libm and so cannot vectorise.
"""

import platform

import numpy as np

from jitinterp_ir import DType, Node

from ..ops import OPS, Kind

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

_FLOAT = _NUMBER | {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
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
    **{
        name: name + "({0})"
        for name in ("fabs", "sqrt", "floor", "ceil", "trunc", "rint", "exp", "log", "tanh")
    },
}

# On scalars there is nothing to vectorise, so libm keeps a run of scalar code in one kernel.
LIBM = {
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "expm1", "log1p", "hypot")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2")},
    "float_power": "pow",
}

_BY_KIND = {"b": _BOOL, "i": _INTEGER, "u": _INTEGER, "f": _FLOAT}
_ELEMENTARY = {"exp", "log", "tanh"}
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
    if node.op in LIBM and dtype.kind == "f" and not node.outputs[0].shape:
        return f"libm_{LIBM[node.op]}({', '.join(['{0}', '{1}'][: len(node.inputs)])})"
    text = _BY_KIND[dtype.kind].get(node.op)
    return text and text.replace("{T}", type_name(dtype))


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
    if op.multiple or not all(is_native(value.dtype) for value in node.inputs + node.outputs):
        return False
    if node.op in ("gather", "argmax", "argmin"):
        return True
    if op.kind is Kind.REDUCTION:
        return cast_template(node.inputs[0].dtype, node.outputs[0].dtype) is not None
    return op.kind is Kind.JOIN or (op.kind is Kind.POINTWISE and template(node) is not None)


def cost(node: Node) -> int:
    """Roughly, the tenths of a nanosecond that `node` takes for each element."""
    return 12 if node.op in _ELEMENTARY else 5 if node.op in ("divide", "sqrt") else 1
