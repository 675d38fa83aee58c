"""Write LLVM IR as ordinary arithmetic.

A `Float` or an `Int` stands for one scalar in the code being compiled: one lane, once LLVM has
vectorised the loop around it. Each operator appends an instruction, and a Python number beside a
lane becomes a constant of the lane's type. For example:

    def ramp(x: Float) -> Float:
        return select(x < 0, 0, x * x)

Only `rarely` branches or calls a library, and nothing has an undefined result, so whatever is
written here vectorises and is safe for every input. There is no float-to-int conversion for that
reason: LLVM's is poison out of range, and AVX2 has none for 64 bits.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from llvmlite import ir

from ...machine.target import has_fma
from ..cpu.rare import rare_call


@dataclass(frozen=True)
class Format:
    """The layout of an IEEE 754 float."""

    width: int
    fraction_bits: int
    bias: int
    struct_code: str

    @property
    def rounder(self) -> float:
        """Adding this rounds to an integer, and leaves that at the bottom of the fraction."""
        return 1.5 * 2.0**self.fraction_bits

    def bits_of(self, number: float) -> int:
        return int.from_bytes(struct.pack("<" + self.struct_code, number), "little")


FORMATS = {32: Format(32, 23, 127, "f"), 64: Format(64, 52, 1023, "d")}


class Lane:
    """An LLVM value, and the builder that operations on it are appended to."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder = builder
        self.value = value

    def operand(self, other: Lane | float) -> Any:
        """The LLVM value of `other`; a Python number takes this lane's type."""
        return other.value if isinstance(other, Lane) else self.value.type(other)

    def __bool__(self) -> NoReturn:
        raise TypeError("a lane has no value until the kernel runs: use select()")


class Mask(Lane):
    """The result of a comparison, for `select`."""

    def __and__(self, other: Mask) -> Mask:
        return Mask(self.builder, self.builder.and_(self.value, other.value))

    def __or__(self, other: Mask) -> Mask:
        return Mask(self.builder, self.builder.or_(self.value, other.value))

    def __invert__(self) -> Mask:
        return Mask(self.builder, self.builder.not_(self.value))


class Int(Lane):
    """An unsigned integer as wide as the float that it came from. Arithmetic wraps."""

    def _emit(self, instruction: Callable[[Any, Any], Any], other: Int | int) -> Int:
        return Int(self.builder, instruction(self.value, self.operand(other)))

    def _shift(self, instruction: Callable[[Any, Any], Any], count: int) -> Int:
        if not 0 <= count < self.value.type.width:
            raise ValueError(f"a shift by {count} is undefined for {self.value.type}")
        return self._emit(instruction, count)

    def __add__(self, other: Int | int) -> Int:
        return self._emit(self.builder.add, other)

    def __sub__(self, other: Int | int) -> Int:
        return self._emit(self.builder.sub, other)

    def __rsub__(self, other: int) -> Int:
        return Int(self.builder, self.operand(other)) - self

    def __xor__(self, other: Int | int) -> Int:
        return self._emit(self.builder.xor, other)

    def __and__(self, other: Int | int) -> Int:
        return self._emit(self.builder.and_, other)

    def __or__(self, other: Int | int) -> Int:
        return self._emit(self.builder.or_, other)

    def __lshift__(self, count: int) -> Int:
        return self._shift(self.builder.shl, count)

    def __rshift__(self, count: int) -> Int:
        return self._shift(self.builder.lshr, count)

    def top_bit(self) -> Mask:
        return Mask(self.builder, self.builder.icmp_signed("<", self.value, self.operand(0)))

    def as_float(self) -> Float:
        """The float with these bits."""
        kind = ir.FloatType() if self.value.type.width == 32 else ir.DoubleType()
        return Float(self.builder, self.builder.bitcast(self.value, kind))


class Float(Lane):
    """A float32 or a float64. As in Python, every comparison with NaN is false."""

    @property
    def format(self) -> Format:
        return FORMATS[32 if isinstance(self.value.type, ir.FloatType) else 64]

    def constant(self, number: float) -> Float:
        return Float(self.builder, self.operand(number))

    def bits(self) -> Int:
        return Int(self.builder, self.builder.bitcast(self.value, ir.IntType(self.format.width)))

    def widened(self) -> Float:
        return Float(self.builder, self.builder.fpext(self.value, ir.DoubleType()))

    def narrowed(self) -> Float:
        return Float(self.builder, self.builder.fptrunc(self.value, ir.FloatType()))

    def _emit(self, instruction: Callable[[Any, Any], Any], other: Float | float) -> Float:
        return Float(self.builder, instruction(self.value, self.operand(other)))

    def _compare(self, relation: str, other: Float | float) -> Mask:
        result = self.builder.fcmp_ordered(relation, self.value, self.operand(other))
        return Mask(self.builder, result)

    def __add__(self, other: Float | float) -> Float:
        return self._emit(self.builder.fadd, other)

    def __sub__(self, other: Float | float) -> Float:
        return self._emit(self.builder.fsub, other)

    def __mul__(self, other: Float | float) -> Float:
        return self._emit(self.builder.fmul, other)

    def __truediv__(self, other: Float | float) -> Float:
        return self._emit(self.builder.fdiv, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Float:
        return self.constant(other) - self

    def __rtruediv__(self, other: float) -> Float:
        return self.constant(other) / self

    def __neg__(self) -> Float:
        return Float(self.builder, self.builder.fneg(self.value))

    def __abs__(self) -> Float:
        return _call("llvm.fabs", self)

    def __lt__(self, other: Float | float) -> Mask:
        return self._compare("<", other)

    def __gt__(self, other: Float | float) -> Mask:
        return self._compare(">", other)

    def equals(self, other: Float | float) -> Mask:
        return self._compare("==", other)


def _first_float(*operands: Float | float) -> Float:
    for operand in operands:
        if isinstance(operand, Float):
            return operand
    raise TypeError("one operand must be a Float, to give the others a type: use Float.constant()")


def _call(name: str, *operands: Float | float) -> Float:
    """Call an LLVM intrinsic. Use only those that the CPU does inline."""
    lane = _first_float(*operands)
    kind = lane.value.type
    signature = ir.FunctionType(kind, [kind] * len(operands))
    function = lane.builder.module.declare_intrinsic(name, [kind], signature)
    return Float(lane.builder, lane.builder.call(function, [lane.operand(x) for x in operands]))


def fma(a: Float | float, b: Float | float, c: Float | float) -> Float:
    """`a * b + c`, rounded once where the CPU can and twice elsewhere: be right with either."""
    return _call("llvm.fma", a, b, c) if has_fma() else _first_float(a * b) + c


def copysign(magnitude: Float, sign: Float) -> Float:
    return _call("llvm.copysign", magnitude, sign)


def sqrt(x: Float) -> Float:
    return _call("llvm.sqrt", x)


def trunc(x: Float) -> Float:
    return _call("llvm.trunc", x)


def ldexp(x: Float, n: Int) -> Float:
    """x * 2**n, for a signed n. This is one instruction with AVX-512, and otherwise a call."""
    kinds = [x.value.type, n.value.type]
    signature = ir.FunctionType(kinds[0], kinds)
    function = x.builder.module.declare_intrinsic("llvm.ldexp", kinds, signature)
    return Float(x.builder, x.builder.call(function, [x.value, n.value]))


def exact_product(a: Float, b: Float) -> tuple[Float, Float]:
    """`a * b`, and what that lost to rounding."""
    product = a * b
    if has_fma():
        return product, fma(a, b, -product)
    # Dekker's method: the products of halves are exact, or too small for it to matter.
    dropped = a.format.fraction_bits // 2 + 1
    a_high, b_high = ((x.bits() >> dropped << dropped).as_float() for x in (a, b))
    a_low, b_low = a - a_high, b - b_high
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def exact_sum(larger: Float | float, smaller: Float) -> tuple[Float, Float]:
    """The sum, and what it lost to rounding. `larger` may also be 0."""
    total = larger + smaller
    return total, (larger - total) + smaller


def nearest_integer(x: Float, factor: float, offset: int = 0) -> tuple[Float, Int]:
    """n = round(x * factor), and an Int whose low bits hold n + offset."""
    shift = x.format.rounder + offset
    shifted = fma(x, factor, shift)
    return shifted - shift, shifted.bits()


def rarely(mask: Mask, name: str, usual: Float, *arguments: Float) -> Float:
    """The C library's `name(*arguments)` where `mask` is set, and `usual` elsewhere."""
    values = [x.value for x in arguments]
    return Float(usual.builder, rare_call(usual.builder, name, mask.value, usual.value, *values))


def select(mask: Mask, then: Float | float, otherwise: Float | float) -> Float:
    lane = _first_float(then, otherwise)
    chosen = lane.builder.select(mask.value, lane.operand(then), lane.operand(otherwise))
    return Float(lane.builder, chosen)


def at_most(x: Float, limit: Float | float) -> Float:
    """The smaller of the two. NaN stays NaN."""
    return select(x > limit, limit, x)


def at_least(x: Float, limit: Float | float) -> Float:
    """The larger of the two. NaN stays NaN."""
    return select(x < limit, limit, x)


def clamp(x: Float, low: float, high: float) -> Float:
    return at_most(at_least(x, low), high)


def horner(x: Float, coefficients: Sequence[float]) -> Float:
    """The polynomial with these coefficients, the constant term first."""
    total = x.constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def polynomial(x: Float, coefficients: Sequence[float]) -> Float:
    """As `horner`, but a long one is two chains that the CPU can overlap: even terms and odd."""
    if len(coefficients) < 8:  # too short to win back the extra multiplication
        return horner(x, coefficients)
    # The largest terms stay in one chain, where each rounding shrinks the errors before it.
    square = x * x
    tail = fma(horner(square, coefficients[3::2]), x, horner(square, coefficients[2::2]))
    return fma(fma(tail, x, coefficients[1]), x, coefficients[0])
