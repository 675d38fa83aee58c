"""Prefetches. In a loop that must vectorise, one rides on a value that the loop uses."""

from typing import Any

from llvmlite import ir

from .late_bodies import lanes_of, late_call

_BYTES, _INT = ir.IntType(8).as_pointer(), ir.IntType(32)


def prefetch(builder: Any, pointer: Any, index: Any) -> Any:
    """To read, into the second cache, as data."""
    kind = ir.FunctionType(ir.VoidType(), [_BYTES, _INT, _INT, _INT])
    function = builder.module.declare_intrinsic("llvm.prefetch.p0", (), kind)
    place = builder.bitcast(builder.gep(pointer, [index]), _BYTES)
    return builder.call(function, [place, _INT(0), _INT(2), _INT(1)])


def with_prefetch(builder: Any, value: Any, pointer: Any, counter: Any) -> Any:
    name = f"prefetch.{pointer.type.pointee}"
    return late_call(builder, name, _once_a_vector, [value, pointer, counter], "vul")


def _once_a_vector(builder: Any, value: Any, pointer: Any, counter: Any) -> Any:
    if lanes_of(value):
        prefetch(builder, pointer, counter)
    return value
