"""A kernel's operands: `source(address, dtype)`, `target(address, dtype, number)` and `local`.

They index like flat arrays, with no bounds check. The sources together, and the targets of
each number, are a class in LLVM's alias analysis, so loops vectorise with no run-time test of
overlap. No target may therefore share an element with an operand of another class.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from .memory import WORD

_CACHE_LINE = 64


class _Elements(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, alias_class: str) -> None:
        self.dtype, self.alias_class = dtype, alias_class
        super().__init__(f"elements({dtype}, {alias_class})")


class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Elements) -> None:
        super().__init__(manager, kind, manager[kind.dtype].get_data_type().as_pointer())


register_model(_Elements)(_Model)


def _operand(dtype: Any, alias_class: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

    return _Elements(dtype.instance_type, alias_class), generate


def _source(_: Any, address: Any, dtype: Any) -> Any:
    result, generate = _operand(dtype, "source")
    return result(address, dtype), generate


def _target(_: Any, address: Any, dtype: Any, number: Any) -> Any:
    result, generate = _operand(dtype, f"target {number.literal_value}")
    return result(address, dtype, number), generate


def _local(_: Any, dtype: Any, count: Any) -> Any:
    """Room for a fixed number of elements on the stack."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_data_type(dtype.instance_type)
        return cgutils.alloca_once(builder, kind, count.literal_value)

    return _Elements(dtype.instance_type, "local")(dtype, count), generate


def _c_function(builder: Any, name: str, result: Any, argument: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [argument])


def _borrow(_: Any, size: Any) -> Any:
    """A block of the heap for `local_in`, or 0. It must be given back."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        padded = builder.add(values[0], WORD(_CACHE_LINE))
        return builder.ptrtoint(_c_function(builder, "malloc", cgutils.voidptr_t, padded), WORD)

    return types.int64(types.int64), generate


def _give_back(_: Any, block: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _c_function(builder, "free", ir.VoidType(), builder.inttoptr(values[0], cgutils.voidptr_t))
        return context.get_dummy_value()

    return types.none(types.int64), generate


def _local_in(_: Any, block: Any, dtype: Any, count: Any) -> Any:
    """As `local`, for more than a thread's stack may have room for. Not for use in a loop.

    A kernel has no way to raise MemoryError, so without a block it takes the stack after all.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_data_type(dtype.instance_type)
        start = builder.and_(builder.add(values[0], WORD(_CACHE_LINE - 1)), WORD(-_CACHE_LINE))
        place = cgutils.alloca_once_value(builder, builder.inttoptr(start, kind.as_pointer()))
        with builder.if_then(cgutils.is_null(builder, values[0]), likely=False):
            builder.store(builder.alloca(kind, WORD(count.literal_value)), place)
        return builder.load(place)

    return _Elements(dtype.instance_type, "local")(types.int64, dtype, count), generate


def _prefetch(_: Any, x: Any, index: Any) -> Any:
    """Start loading an element's cache line. It may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        byte, flag = cgutils.voidptr_t, cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [byte, flag, flag, flag])
        callee = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        place = builder.bitcast(builder.gep(values[0], [values[1]]), byte)
        builder.call(callee, [place, flag(0), flag(2), flag(1)])
        return context.get_dummy_value()

    return types.none(x, types.int64), generate


prefetch = intrinsic(_prefetch)
local = intrinsic(prefer_literal=True)(_local)
borrow = intrinsic(_borrow)
give_back = intrinsic(_give_back)
local_in = intrinsic(prefer_literal=True)(_local_in)
source = intrinsic(_source)
target = intrinsic(prefer_literal=True)(_target)


class _Indexing(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, keywords: Any) -> Any:
        if not isinstance(args[0], _Elements):
            return None
        dtype = args[0].dtype
        return (
            dtype(args[0], types.int64)
            if len(args) == 2
            else types.none(args[0], types.int64, dtype)
        )


def element(builder: Any, start: Any, index: Any) -> Any:
    return builder.gep(start, [index], inbounds=True)


def tag(access: Any, builder: Any, kind: _Elements) -> None:
    add = builder.module.add_metadata
    alias_class = add([kind.alias_class, add(["jitinterp"]), WORD(0)])
    access.set_metadata("tbaa", add([alias_class, alias_class, WORD(0)]))


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    value = builder.load(element(builder, *values))
    tag(value, builder, kind)
    return (
        builder.icmp_unsigned("!=", value, value.type(0)) if kind.dtype == types.boolean else value
    )


def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, (address, index, value) = signature.args[0], values
    value = context.get_value_as_data(builder, kind.dtype, value)
    tag(builder.store(value, element(builder, address, index)), builder, kind)
    return context.get_dummy_value()


infer_global(operator.getitem)(_Indexing)
infer_global(operator.setitem)(_Indexing)
lower_builtin(operator.getitem, _Elements, types.Integer)(_load)
lower_builtin(operator.setitem, _Elements, types.Integer, types.Any)(_store)
