"""The scalar expression of each op that a kernel can hold. Nothing here knows about loops.

An (op, dtype) pair is listed only if a test compares it with NumPy. Every other pair runs NumPy's
own inner loop, which beats a kernel that calls libm and so cannot vectorise.
"""

import operator
import platform
from collections.abc import Callable
from functools import partial
from math import inf, pi
from typing import TypeAlias

import numpy as np

from jitinterp_ir import DType, Node

from ..ops import OPS, Kind
from ..ops.libraries import c_function, function_name
from . import complexes
from .complexes import Element, complex_form, has_element, involves_complex
from .ir import INT32, INT64, Builder, Expr, apply, cast, choice, constant, scalar_of, select

# It builds the result from the operands. It may use each of them more than once.
Form: TypeAlias = Callable[..., Expr]


def _primitives(*names: str) -> dict[str, Form]:
    return {name: partial(apply, name) for name in names}


def _same(x: Expr) -> Expr:
    return x


_COMPARISONS = _primitives("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")

_BOOL: dict[str, Form] = {
    **_COMPARISONS,
    **dict.fromkeys(["add", "maximum", "logical_or", "bitwise_or"], operator.or_),
    **dict.fromkeys(["multiply", "minimum", "logical_and", "bitwise_and"], operator.and_),
    **dict.fromkeys(["logical_xor", "bitwise_xor"], operator.xor),
    **dict.fromkeys(["logical_not", "invert"], operator.invert),
    **dict.fromkeys(["absolute", "copy"], _same),
}

_NUMBER: dict[str, Form] = {
    **_COMPARISONS,
    **dict.fromkeys(["positive", "conjugate", "copy"], _same),
    "logical_not": lambda x: x.equals(0),
    "logical_and": lambda x, y: x.differs(0) & y.differs(0),
    "logical_or": lambda x, y: x.differs(0) | y.differs(0),
    "logical_xor": lambda x, y: x.differs(0) ^ y.differs(0),
}

_UNSIGNED: dict[str, Form] = {
    **_NUMBER,
    **{name: partial(apply, f"wrapping_{name}") for name in ("add", "subtract", "multiply")},
    **{f"bitwise_{name}": partial(apply, name) for name in ("and", "or", "xor")},
    **_primitives("invert", "left_shift", "right_shift", "floor_divide", "remainder"),
    "square": lambda x: apply("wrapping_multiply", x, x),
    "negative": lambda x: apply("wrapping_subtract", 0, x),
    "absolute": _same,
    "sign": lambda x: cast(x.differs(0), x.type),
    "maximum": partial(apply, "max"),
    "minimum": partial(apply, "min"),
    "clip": lambda x, low, high: apply("min", apply("max", x, low), high),
}

_SIGNED: dict[str, Form] = {
    **_UNSIGNED,
    "absolute": lambda x: select(x < 0, apply("wrapping_subtract", 0, x), x),
    "sign": lambda x: select(x < 0, -1, cast(x.differs(0), x.type)),
}

# The functions in `elementary`, each with its `cost`, estimated from its instructions.
ELEMENTARY = {
    **{"exp": 8, "exp2": 8, "expm1": 9, "expit": 13, "erf": 16},
    **{"log": 12, "log2": 12, "log10": 13, "log1p": 14, "logaddexp": 20, "logaddexp2": 20},
    **{"power": 40, "cbrt": 14, "hypot": 10},
    **{"sin": 8, "cos": 9, "tan": 11, "arcsin": 12, "arccos": 12, "arctan": 14, "arctan2": 17},
    **{"sinh": 12, "cosh": 11, "tanh": 9, "arcsinh": 26, "arccosh": 22, "arctanh": 20},
}
SPECIAL = {"erfc": 26, "erfcx": 26, "ndtr": 26, "log_ndtr": 40, "gammaln": 36}
SPECIAL |= {"xlogy": 13, "xlog1py": 15}

# Of 0.0 and -0.0, NumPy takes the second on x86. On Arm it counts -0.0 as the less, as IEEE does.
_EXTREMES: dict[str, Form] = {
    "maximum": lambda x, y: select((x > y) | x.differs(x), x, y),
    "minimum": lambda x, y: select((x < y) | x.differs(x), x, y),
}
if not np.signbit(np.maximum([0.0, -0.0], [-0.0, 0.0])).any():
    _EXTREMES = _primitives(*_EXTREMES)

_FLOAT: dict[str, Form] = {
    **_NUMBER,
    **_primitives("add", "subtract", "multiply", "divide", "negative", "copysign", *ELEMENTARY),
    **_primitives("fabs", "sqrt", "floor", "ceil", "trunc", "rint", "fmod", *SPECIAL),
    "chain": lambda x, y: select(x.equals(0) | y.equals(0), 0, x * y),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "absolute": operator.abs,
    "sign": lambda x: select(x.equals(0), 0, select(x.equals(x), apply("copysign", 1, x), x)),
    **_EXTREMES,
    "heaviside": lambda x, y: select(x.equals(0), y, select(x.equals(x), cast(x > 0, x.type), x)),
    "signbit": lambda x: apply("copysign", 1, x) < 0,
    "isnan": lambda x: x.differs(x),
    "isinf": lambda x: abs(x).equals(inf),
    "isfinite": lambda x: abs(x) < inf,
    **dict.fromkeys(["deg2rad", "radians"], lambda x: x * (constant(pi, x.type) / 180)),
    **dict.fromkeys(["rad2deg", "degrees"], lambda x: x * (180 / constant(pi, x.type))),
    "float_power": partial(apply, "power"),
}

# A `chain` whose `keeps` attribute says what a zero in its second operand must not hide.
_KEEPING_CHAINS: dict[bool, Form] = {
    True: lambda x, y: select(x.equals(0) | y.equals(0) & x.equals(x), 0, x * y),
    False: lambda x, y: select(x.equals(0), 0, x * y),
}


def _power_by_scalar(x: Expr, y: Expr) -> Expr:
    other = choice(y.equals(-1), 1 / x, apply("power", x, y))
    return choice(y.equals(2), x * x, choice(y.equals(0.5), apply("sqrt", x), other))


def _clip_by_scalars(x: Expr, low: Expr, high: Expr) -> Expr:
    is_high = high.differs(high) | (x > high) | x.equals(x) & (low > high)
    return select(low.differs(low), low, select(is_high, high, select(x < low, low, x)))


# NumPy's loops compute otherwise where the operands after the first are scalars.
_FLOAT_WITH_SCALARS: dict[str, Form] = {"power": _power_by_scalar, "clip": _clip_by_scalars}


def _rest(out: Builder, x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """C's remainder, and whether its sign is not the divisor's, as Python's must be."""
    rest = out.let("rest", apply("fmod", x, y))
    return rest, out.let("is_opposed", rest.differs(0) & ((y < 0) ^ (rest < 0)))


def _remainder(out: Builder, x: Expr, y: Expr) -> Expr:
    rest, is_opposed = _rest(out, x, y)
    return select(rest.equals(0), apply("copysign", 0, y), select(is_opposed, rest + y, rest))


def _floor_divide(out: Builder, x: Expr, y: Expr) -> Expr:
    rest, is_opposed = _rest(out, x, y)
    near = out.let("near", (x - rest) / y)
    out.assign(near, select(is_opposed, near - 1, near))
    low = out.let("low", apply("floor", near))
    whole = select(near - low > 0.5, low + 1, low)
    return select(y.equals(0), x / y, select(near.equals(0), apply("copysign", 0, x / y), whole))


# These add statements, and so take the builder first.
_FLOAT_DIVISIONS: dict[str, Form] = {"remainder": _remainder, "floor_divide": _floor_divide}

_BY_KIND = {"b": _BOOL, "i": _SIGNED, "u": _UNSIGNED, "f": _FLOAT}
_COSTS = ELEMENTARY | SPECIAL | {"float_power": ELEMENTARY["power"], "divide": 5, "sqrt": 5}
_COSTS |= {"fmod": 7, "remainder": 8, "floor_divide": 14}
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


def expression(node: Node) -> Form | None:
    """How a kernel computes a pointwise node on real numbers, or None if it cannot."""
    dtype = node.inputs[-1].dtype
    if node.op == "where":
        return select
    if node.op == "cast":
        return conversion(dtype, node.outputs[0].dtype)
    if any(value.dtype != dtype for value in node.inputs):
        return None
    return _float_expression(node) if dtype.kind == "f" else _BY_KIND[dtype.kind].get(node.op)


def _float_expression(node: Node) -> Form | None:
    shape = node.outputs[0].shape
    if name := c_function(node):
        return partial(apply, f"libm_{name}")
    if keeps := node.attrs.get("keeps"):
        return _KEEPING_CHAINS[keeps == "nan"]
    if node.attrs.get("library"):
        return None  # Only that library's own code gives its bits.
    if node.op in _FLOAT_WITH_SCALARS:
        if not any(value.shape for value in node.inputs[1:]):
            return _FLOAT_WITH_SCALARS[node.op]
        # Whether NumPy takes an operand that it broadcasts for a scalar depends on its buffering.
        if node.inputs[-1].shape != shape or all(size == 1 for size in shape):
            return None
    return _FLOAT.get(function_name(node))


def conversion(before: DType, after: DType) -> Form | None:
    """NumPy's cast, or None if a kernel cannot promise its result."""
    kind = scalar_of(after)
    if before.kind != "f" or after.kind in "fb":
        return lambda x: cast(x, kind)
    # Out of range, NumPy gives what the CPU does. On x86 that is simple for all but two types.
    if not _IS_X86 or after in (np.uint32, np.uint64):
        return None
    through = INT64 if after.itemsize == 8 else INT32
    limit = 2.0 ** (8 * through.bytes - 1)
    return lambda x: cast(cast(select(abs(x) < limit, x, -limit), through), kind)


def _is_float_division(node: Node) -> bool:
    return node.op in _FLOAT_DIVISIONS and node.outputs[0].dtype.kind == "f"


def element_form(out: Builder, node: Node) -> Callable[..., Element] | None:
    """As `expression`, for complex numbers too. Their forms add statements to `out`."""
    if _is_float_division(node):
        return partial(_FLOAT_DIVISIONS[node.op], out)
    if not involves_complex(node):
        return expression(node)
    form = complex_form(node)
    return form and partial(form, out)


def fusable(node: Node) -> bool:
    """Whether a kernel can hold `node`."""
    op = OPS[node.op]
    if "room" in node.attrs:
        return False
    if len(node.outputs) != 1 or not all(has_element(v.dtype) for v in node.inputs + node.outputs):
        return False
    if involves_complex(node):
        if op.kind is Kind.POINTWISE:
            return complex_form(node) is not None
        is_sum = node.op == "sum" and node.inputs[0].dtype == node.outputs[0].dtype
        return is_sum or node.op == "gather" or op.kind is Kind.JOIN
    if node.op in ("gather", "argmax", "argmin") or _is_float_division(node):
        return True
    if op.kind is Kind.REDUCTION:
        return conversion(node.inputs[0].dtype, node.outputs[0].dtype) is not None
    return op.kind is Kind.JOIN or (op.kind is Kind.POINTWISE and expression(node) is not None)


def cost(node: Node) -> int:
    """Roughly, the tenths of a nanosecond that `node` takes for each element."""
    return (complexes.COSTS if involves_complex(node) else _COSTS).get(function_name(node), 1)
