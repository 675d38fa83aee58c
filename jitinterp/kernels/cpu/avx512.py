"""Instructions of AVX-512 that LLVM never chooses by itself, for one lane of a loop."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir

from ...machine.target import has_feature
from .late_bodies import lanes_of, late_call

TABLE_SIZE = 16
_INT = ir.IntType(32)
_CURRENT_ROUNDING = _INT(4)
_AROUND_ONE_OR_NAN = _INT(0b1111)


def is_available() -> bool:
    return has_feature("avx512dq") and has_feature("avx512vl")


def exponent(builder: Any, x: Any) -> Any:
    """floor(log2(|x|)), also of a subnormal. It is -inf for 0, and |x| for inf and NaN."""
    return late_call(builder, "exponent", partial(_masked, "getexp", ()), [x], "v")


def mantissa(builder: Any, x: Any) -> Any:
    """x scaled to [3/4, 3/2) by a power of two. It is 1 for 0 and for inf, and NaN below 0."""
    body = partial(_masked, "getmant", (_AROUND_ONE_OR_NAN,))
    return late_call(builder, "mantissa", body, [x], "v")


def look_up(builder: Any, name: str, table: Sequence[float], x: Any) -> Any:
    """The entry that the lowest four bits of the float `x` choose. `name` identifies the table."""
    return late_call(builder, f"table.{name}", partial(_permuted, table), [x], "v")


def _width(x: Any) -> int:
    return 32 if isinstance(x.type.element if lanes_of(x) else x.type, ir.FloatType) else 64


def _instruction(builder: Any, name: str, *operands: Any) -> Any:
    kind = ir.FunctionType(operands[0].type, [x.type for x in operands])
    function = builder.module.declare_intrinsic(f"llvm.x86.avx512.{name}", (), kind)
    return builder.call(function, operands)


def _shuffled(builder: Any, a: Any, b: Any, picks: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INT, len(picks))(list(picks)))


def _in_registers(builder: Any, x: Any, least_bits: int, run: Callable[[Any], Any]) -> Any:
    """`run` takes a vector that fills one register, of at least so many bits."""
    lanes, least = lanes_of(x), least_bits // _width(x)
    if not lanes:
        one = builder.insert_element(ir.VectorType(x.type, 1)(None), x, _INT(0))
        return builder.extract_element(_in_registers(builder, one, least_bits, run), _INT(0))
    if lanes < least:
        found = run(_shuffled(builder, x, x, [k % lanes for k in range(least)]))
        return _shuffled(builder, found, found, range(lanes))
    if lanes * _width(x) > 512:
        halves = (_shuffled(builder, x, x, range(k, k + lanes // 2)) for k in (0, lanes // 2))
        low, high = map(run, halves)
        return _shuffled(builder, low, high, range(lanes))
    return run(x)


def _masked(name: str, options: Sequence[Any], builder: Any, x: Any) -> Any:
    def run(vector: Any) -> Any:
        bits, every = lanes_of(vector) * _width(x), ir.IntType(max(lanes_of(vector), 8))(-1)
        rounding = [_CURRENT_ROUNDING] * (bits == 512)
        full = f"mask.{name}.{'ps' if _width(x) == 32 else 'pd'}.{bits}"
        return _instruction(builder, full, vector, *options, vector, every, *rounding)

    return _in_registers(builder, x, 128, run)


def _permuted(table: Sequence[float], builder: Any, x: Any) -> Any:
    integer = ir.IntType(_width(x))
    if not lanes_of(x):
        place = builder.and_(builder.bitcast(x, integer), integer(TABLE_SIZE - 1))
        kind = ir.ArrayType(x.type, TABLE_SIZE)
        entries = ir.GlobalVariable(builder.module, kind, builder.function.name + ".entries")
        entries.initializer, entries.global_constant = kind(list(table)), True
        return builder.load(builder.gep(entries, [integer(0), place]))

    def run(vector: Any) -> Any:
        places = builder.bitcast(vector, ir.VectorType(integer, lanes_of(vector)))
        if _width(x) == 32:
            return _instruction(builder, "permvar.sf.512", vector.type(list(table)), places)
        low, high = vector.type(list(table[:8])), vector.type(list(table[8:]))
        return _instruction(builder, "vpermi2var.pd.512", low, places, high)

    return _in_registers(builder, x, 512, run)
