"""The names that generated kernels use. Importing this imports numba."""

from collections.abc import Callable
from math import inf, pi
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from ..machine.elements import source, target
from ..machine.memory import words
from ..ops.libraries import IN_MATH
from .elementary import FUNCTIONS

Emit = Callable[..., Any]


def _same_type(arity: int, emit: Emit) -> Any:
    """An intrinsic whose operands and result have one type: `emit(builder, type, *operands)`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, signature.return_type, *values)

    if arity == 1:
        return intrinsic(lambda _, a: (a(a), generate))
    return intrinsic(lambda _, a, b: (a(a, a), generate))


def _llvm(name: str, arity: int = 1) -> Any:
    def emit(builder: Any, kind: Any, *values: Any) -> Any:
        signature = ir.FunctionType(values[0].type, [value.type for value in values])
        callee = builder.module.declare_intrinsic(f"llvm.{name}", [values[0].type], signature)
        return builder.call(callee, values)

    return _same_type(arity, emit)


def _libm(name: str) -> Any:
    """A call of the C library that LLVM may not rewrite, as it would `pow(x, 0.5)`."""

    def emit(builder: Any, kind: Any, *values: Any) -> Any:
        signature = ir.FunctionType(values[0].type, [value.type for value in values])
        callee = cgutils.get_or_insert_function(builder.module, signature, name)
        callee.attributes.add("nobuiltin")
        return builder.call(callee, values)

    return _same_type(2 if name in ("pow", "powf", "atan2", "hypot") else 1, emit)


def _divmod(builder: Any, kind: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """NumPy's integer division: it floors, gives 0 for a zero divisor, and never traps."""
    zero, one = a.type(0), a.type(1)
    by_zero = builder.icmp_unsigned("==", b, zero)
    if not kind.signed:
        divisor = builder.select(by_zero, one, b)
        return builder.select(by_zero, zero, builder.udiv(a, divisor)), builder.urem(a, divisor)
    by_minus_one = builder.icmp_signed("==", b, a.type(-1))
    divisor = builder.select(builder.or_(by_zero, by_minus_one), one, b)
    quotient, rest = builder.sdiv(a, divisor), builder.srem(a, divisor)
    signs_differ = builder.icmp_signed("<", builder.xor(rest, b), zero)
    too_high = builder.and_(builder.icmp_signed("!=", rest, zero), signs_differ)
    quotient = builder.select(too_high, builder.sub(quotient, one), quotient)
    quotient = builder.select(by_minus_one, builder.neg(a), quotient)
    rest = builder.select(too_high, builder.add(rest, b), rest)
    return builder.select(by_zero, zero, quotient), rest


def _shift(left: bool) -> Emit:
    """A count that is negative or too large shifts every bit out."""

    def emit(builder: Any, kind: Any, a: Any, count: Any) -> Any:
        last = a.type(kind.bitwidth - 1)
        fits = builder.icmp_unsigned("<=", count, last)
        count = builder.select(fits, count, last)
        if kind.signed and not left:
            return builder.ashr(a, count)
        return builder.select(fits, (builder.shl if left else builder.lshr)(a, count), a.type(0))

    return emit


def _rounding_error(builder: Any, kind: Any, a: Any, b: Any) -> Any:
    """What `a + b` loses to rounding, exactly (Knuth's two-sum), or 0 if it is not finite."""
    total = builder.fadd(a, b)
    b_part = builder.fsub(total, a)
    a_part = builder.fsub(total, b_part)
    error = builder.fadd(builder.fsub(a, a_part), builder.fsub(b, b_part))
    return builder.select(builder.fcmp_ordered("ord", error, error), error, a.type(0))


_TYPES = ["boolean", "float32", "float64"]
_TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]

NAMES: dict[str, Any] = {
    **{name: getattr(numba, name) for name in _TYPES},
    **{name: _llvm(name) for name in ("fabs", "sqrt", "floor", "ceil", "trunc", "rint")},
    **{name: _llvm(name, 2) for name in ("copysign", "maximum", "minimum")},
    **FUNCTIONS,
    **{f"libm_{name}": _libm(name) for name in (*IN_MATH.values(), "powf")},
    "wrapping_add": _same_type(2, lambda builder, _, a, b: builder.add(a, b)),
    "wrapping_subtract": _same_type(2, lambda builder, _, a, b: builder.sub(a, b)),
    "wrapping_multiply": _same_type(2, lambda builder, _, a, b: builder.mul(a, b)),
    "floor_divide": _same_type(2, lambda *operands: _divmod(*operands)[0]),
    "remainder": _same_type(2, lambda *operands: _divmod(*operands)[1]),
    "shift_left": _same_type(2, _shift(left=True)),
    "shift_right": _same_type(2, _shift(left=False)),
    # The one addition that LLVM may reorder, which is what lets a sum vectorise.
    "add_in_any_order": _same_type(2, lambda b, _, x, y: b.fadd(x, y, flags=["reassoc"])),
    "rounding_error": _same_type(2, _rounding_error),
    "inf": inf,
    "pi": pi,
    "words": words,
    "source": source,
    "target": target,
}
