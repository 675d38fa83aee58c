"""Write LLVM IR as ordinary arithmetic.

A `Float` or an `Int` stands for one scalar in the code being compiled: one lane, once LLVM has
vectorised the loop around it. Each operator appends an instruction, and a Python number beside a
lane becomes a constant of the lane's type. `as_intrinsic` hands such a function to numba:

    def _ramp(x: Float) -> Float:
        return select(x < 0, 0, x * x)

    ramp = as_intrinsic(_ramp)

Nothing here branches, calls a library or has an undefined result, so whatever is written with it
vectorises and is safe for every input. There is no float-to-int conversion for that reason: LLVM's
is poison out of range, and AVX2 has none for 64 bits.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


@dataclass(frozen=True)
class Format:
    """The layout of an IEEE 754 float."""

    width: int
    fraction_bits: int
    bias: int
    struct_code: str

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

    def __and__(self, other: Int | int) -> Int:
        return self._emit(self.builder.and_, other)

    def __or__(self, other: Int | int) -> Int:
        return self._emit(self.builder.or_, other)

    def __lshift__(self, count: int) -> Int:
        return self._shift(self.builder.shl, count)

    def __rshift__(self, count: int) -> Int:
        return self._shift(self.builder.lshr, count)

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
    """Call an LLVM intrinsic. Use only those that every CPU does inline, unlike `llvm.fma`."""
    lane = _first_float(*operands)
    kind = lane.value.type
    signature = ir.FunctionType(kind, [kind] * len(operands))
    function = lane.builder.module.declare_intrinsic(name, [kind], signature)
    return Float(lane.builder, lane.builder.call(function, [lane.operand(x) for x in operands]))


def fma(a: Float | float, b: Float | float, c: Float | float) -> Float:
    """`a * b + c`, rounded once where the CPU can and twice elsewhere: be right with either."""
    return _call("llvm.fmuladd", a, b, c)


def copysign(magnitude: Float, sign: Float) -> Float:
    return _call("llvm.copysign", magnitude, sign)


def select(mask: Mask, then: Float | float, otherwise: Float | float) -> Float:
    lane = _first_float(then, otherwise)
    chosen = lane.builder.select(mask.value, lane.operand(then), lane.operand(otherwise))
    return Float(lane.builder, chosen)


def at_most(x: Float, limit: float) -> Float:
    """The smaller of the two. NaN stays NaN."""
    return select(x > limit, limit, x)


def at_least(x: Float, limit: float) -> Float:
    """The larger of the two. NaN stays NaN."""
    return select(x < limit, limit, x)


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
    square = x * x
    return fma(horner(square, coefficients[1::2]), x, horner(square, coefficients[::2]))


def as_intrinsic(function: Callable[[Float], Float]) -> Any:
    """Make `function` callable from nopython code, on a float32 or a float64.

    Its instructions go straight into the caller, so numba has no second function to compile. The
    caller must not use `fastmath`, which would rewrite them too.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
        return function(Float(builder, arguments[0])).value

    def resolve(typing_context: Any, x: Any) -> Any:
        return (x(x), generate) if x in (types.float32, types.float64) else None

    # numba's typing errors and `help` show these.
    resolve.__name__ = resolve.__qualname__ = function.__name__.lstrip("_")
    resolve.__doc__ = function.__doc__
    return intrinsic(resolve)
