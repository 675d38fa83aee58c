"""LLVM IR for the types, the casts and the primitives of the kernel IR."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TypeAlias

from llvmlite import ir

from ..elementary import FUNCTIONS
from ..elementary.emit import Float
from ..elementary.remainders import fmod
from ..ir import BOOLEAN, FLOAT32, VOID, Pointer, Scalar, Type, Vector
from ..ir.primitives import IN_LIBM
from . import vectors
from .prefetches import prefetch, with_prefetch

WORD, BYTE = ir.IntType(64), ir.IntType(8)

# Its arguments are the builder, the type of the first operand, and the operands.
Emit: TypeAlias = Callable[..., ir.Value]


@cache
def value_type(kind: Type) -> ir.Type:
    if isinstance(kind, Pointer):
        return memory_type(kind.element).as_pointer()
    if isinstance(kind, Vector):
        return ir.VectorType(value_type(kind.element), kind.lanes)
    if kind.kind == "f":
        return ir.FloatType() if kind is FLOAT32 else ir.DoubleType()
    return ir.VoidType() if kind is VOID else ir.IntType(1 if kind is BOOLEAN else 8 * kind.bytes)


def memory_type(kind: Type) -> ir.Type:
    return BYTE if kind is BOOLEAN else value_type(kind)


def _letter(kind: Type) -> str:
    return kind.kind if isinstance(kind, Scalar) else "f" if isinstance(kind, Vector) else "u"


def convert(builder: ir.IRBuilder, value: ir.Value, before: Type, after: Type) -> ir.Value:
    kind = value_type(after)
    if isinstance(after, Vector):
        return vectors.spread(builder, value, kind)
    if isinstance(after, Pointer):
        return builder.inttoptr(value, kind)
    if not isinstance(before, Scalar):
        return builder.ptrtoint(value, kind)
    if after is BOOLEAN:
        return EMITTERS["not_equal"](builder, before, value, value.type(0))
    if before.kind == after.kind == "f":
        return (builder.fptrunc if after is FLOAT32 else builder.fpext)(value, kind)
    if before.kind == "f":
        return (builder.fptosi if after.kind == "i" else builder.fptoui)(value, kind)
    if after.kind == "f":
        return (builder.sitofp if before.kind == "i" else builder.uitofp)(value, kind)
    if kind.width < value.type.width:
        return builder.trunc(value, kind)
    return (builder.sext if before.kind == "i" else builder.zext)(value, kind)


def declared(module: ir.Module, name: str, result: ir.Type, values: Sequence[ir.Value]) -> ir.Value:
    """The function of this name, which takes values like these."""
    if name not in module.globals:
        ir.Function(module, ir.FunctionType(result, [value.type for value in values]), name)
    return module.globals[name]


def _suffix(kind: ir.Type) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return str(kind.intrinsic_name)


def _intrinsic(name: str, flags: Sequence[str] = ()) -> Emit:
    def emit(builder: ir.IRBuilder, _: Type, *values: ir.Value) -> ir.Value:
        kind = values[0].type
        callee = declared(builder.module, f"llvm.{name}.{_suffix(kind)}", kind, values)
        return builder.call(callee, values, fastmath=flags)

    return emit


def _instruction(name: str, *flags: str) -> Emit:
    options = {"flags": flags} if flags else {}
    return lambda builder, _, *values: getattr(builder, name)(*values, **options)


def _by_kind(floats: Emit, signed: Emit, unsigned: Emit) -> Emit:
    table = {"f": floats, "i": signed}
    return lambda builder, kind, *values: table.get(_letter(kind), unsigned)(builder, kind, *values)


def _arithmetic(name: str) -> Emit:
    return _by_kind(_instruction(f"f{name}"), _instruction(name, "nsw"), _instruction(name))


def _extreme(name: str) -> Emit:
    floats = _intrinsic(f"{name}num", ("nnan", "nsz"))
    return _by_kind(floats, _intrinsic(f"s{name}"), _intrinsic(f"u{name}"))


def _compare(sign: str, builder: ir.IRBuilder, kind: Type, a: ir.Value, b: ir.Value) -> ir.Value:
    if _letter(kind) == "f":
        return (builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered)(sign, a, b)
    return (builder.icmp_signed if _letter(kind) == "i" else builder.icmp_unsigned)(sign, a, b)


def _divmod(builder: ir.IRBuilder, kind: Scalar, a: ir.Value, b: ir.Value) -> list[ir.Value]:
    """NumPy's integer division: it floors, gives 0 for a zero divisor, and never traps."""
    zero, one = a.type(0), a.type(1)
    by_zero = builder.icmp_unsigned("==", b, zero)
    if kind.kind == "u":
        divisor = builder.select(by_zero, one, b)
        return [builder.select(by_zero, zero, builder.udiv(a, divisor)), builder.urem(a, divisor)]
    by_minus_one = builder.icmp_signed("==", b, a.type(-1))
    divisor = builder.select(builder.or_(by_zero, by_minus_one), one, b)
    quotient, rest = builder.sdiv(a, divisor), builder.srem(a, divisor)
    signs_differ = builder.icmp_signed("<", builder.xor(rest, b), zero)
    too_high = builder.and_(builder.icmp_signed("!=", rest, zero), signs_differ)
    quotient = builder.select(too_high, builder.sub(quotient, one), quotient)
    quotient = builder.select(by_minus_one, builder.neg(a), quotient)
    rest = builder.select(too_high, builder.add(rest, b), rest)
    return [builder.select(by_zero, zero, quotient), rest]


def _shift(
    is_left: bool, builder: ir.IRBuilder, kind: Scalar, a: ir.Value, count: ir.Value
) -> ir.Value:
    last = a.type(8 * kind.bytes - 1)
    fits = builder.icmp_unsigned("<=", count, last)
    count = builder.select(fits, count, last)
    if kind.kind == "i" and not is_left:
        return builder.ashr(a, count)
    return builder.select(fits, (builder.shl if is_left else builder.lshr)(a, count), a.type(0))


def _elementary(name: str, builder: ir.IRBuilder, _: Type, *values: ir.Value) -> ir.Value:
    return FUNCTIONS[name](*(Float(builder, value) for value in values)).value


def _libm(name: str, builder: ir.IRBuilder, kind: Type, *values: ir.Value) -> ir.Value:
    callee = declared(builder.module, name + "f" * (kind is FLOAT32), values[0].type, values)
    callee.attributes.add("nobuiltin")  # or LLVM would rewrite `pow(x, 0.5)`, with other bits
    return builder.call(callee, values)


def _add_lanes(builder: ir.IRBuilder, _: Type, vector: ir.Value) -> ir.Value:
    name, values = (
        f"llvm.vector.reduce.fadd.{_suffix(vector.type)}",
        [vector.type.element(-0.0), vector],
    )
    callee = declared(builder.module, name, vector.type.element, values)
    return builder.call(callee, values, fastmath=("reassoc",))


def _true_bits(builder: ir.IRBuilder, _: Type, pointer: ir.Value, index: ir.Value) -> ir.Value:
    kind = ir.VectorType(BYTE, WORD.width)
    flags = builder.load(builder.bitcast(builder.gep(pointer, [index]), kind.as_pointer()), align=1)
    return builder.bitcast(builder.icmp_unsigned("!=", flags, kind(None)), WORD)


def _word_at(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.inttoptr(address, WORD.as_pointer())


def _atomic(name: str, builder: ir.IRBuilder, _: Type, at: ir.Value, value: ir.Value) -> ir.Value:
    return builder.atomic_rmw(name, _word_at(builder, at), value, "seq_cst")


def _atomic_replace(builder: ir.IRBuilder, _: Type, at: ir.Value, *values: ir.Value) -> ir.Value:
    return builder.extract_value(builder.cmpxchg(_word_at(builder, at), *values, "seq_cst"), 1)


_SIGNS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
_SIGNS |= {"equal": "==", "not_equal": "!="}
_ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul"}
_AS_IN_LLVM = ("fabs", "sqrt", "floor", "ceil", "trunc", "rint", "copysign", "minimum", "maximum")

EMITTERS: dict[str, Emit] = {
    **{name: _arithmetic(short) for name, short in _ARITHMETIC.items()},
    **{f"wrapping_{name}": _instruction(short) for name, short in _ARITHMETIC.items()},
    **{name: partial(_compare, sign) for name, sign in _SIGNS.items()},
    **{name: _intrinsic(name) for name in _AS_IN_LLVM},
    **{name: partial(_elementary, name) for name in FUNCTIONS},
    **{f"libm_{name}": partial(_libm, name) for name in IN_LIBM},
    "negative": _by_kind(_instruction("fneg"), _instruction("neg"), _instruction("neg")),
    "divide": _instruction("fdiv"),
    "fmod": lambda builder, _, x, y: fmod(Float(builder, x), Float(builder, y)).value,
    "floor_divide": lambda *operands: _divmod(*operands)[0],
    "remainder": lambda *operands: _divmod(*operands)[1],
    "left_shift": partial(_shift, True),
    "right_shift": partial(_shift, False),
    "and": _instruction("and_"),
    "or": _instruction("or_"),
    "xor": _instruction("xor"),
    "invert": _instruction("not_"),
    "select": _instruction("select"),
    "min": _extreme("min"),
    "max": _extreme("max"),
    "add_in_any_order": _instruction("fadd", "reassoc"),
    "multiply_add": _intrinsic("fmuladd"),
    "add_lanes": _add_lanes,
    "offset": lambda builder, _, pointer, index: builder.gep(pointer, [index]),
    "prefetch": lambda builder, _, *values: prefetch(builder, *values),
    "with_prefetch": lambda builder, _, *values: with_prefetch(builder, *values),
    "true_bits": _true_bits,
    "count_ones": _intrinsic("ctpop"),
    "trailing_zeros": lambda builder, _, x: builder.cttz(x, ir.IntType(1)(0)),
    "transpose_block": lambda builder, _, *values: vectors.transpose_block(builder, *values),
    "atomic_load": lambda builder, _, at: builder.load_atomic(_word_at(builder, at), "seq_cst", 8),
    "atomic_swap": partial(_atomic, "xchg"),
    "atomic_add": partial(_atomic, "add"),
    "atomic_replace": _atomic_replace,
}
