"""Compiles rendered kernels with numba-cuda. Importing this starts no driver."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import cuda
from numba.cuda import libdevice, types
from numba.cuda.extending import intrinsic

from .renderer import Source

_GLOBAL = 1  # NVVM's address space of device memory


def _pointer(typing: Any, address: Any, example: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = context.get_data_type(example)
        in_global = builder.inttoptr(arguments[0], element.as_pointer(_GLOBAL))
        return builder.addrspacecast(in_global, element.as_pointer())

    return types.CPointer(example)(types.int64, example), emit


def _vector_at(context: Any, builder: Any, arguments: Any, row: Any) -> tuple[Any, Any, int]:
    """The address of a vector, its LLVM type, and its size, to which it is aligned."""
    vector = ir.VectorType(context.get_data_type(row.dtype), row.count)
    address = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), vector.as_pointer())
    return address, vector, row.count * row.dtype.bitwidth // 8


def _loader(lanes: int) -> Any:
    def load_vector(typing: Any, pointer: Any, index: Any) -> Any:
        row = types.UniTuple(pointer.dtype, lanes)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address, _, size = _vector_at(context, builder, arguments, row)
            loaded = builder.load(address, align=size)
            items = [builder.extract_element(loaded, ir.IntType(32)(k)) for k in range(lanes)]
            return context.make_tuple(builder, row, items)

        return row(pointer, types.int64), emit

    return intrinsic(load_vector)


def _store_vector(typing: Any, pointer: Any, index: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, vector, size = _vector_at(context, builder, arguments, row)
        packed = vector(ir.Undefined)
        for k in range(row.count):
            item = builder.extract_value(arguments[2], k)
            packed = builder.insert_element(packed, item, ir.IntType(32)(k))
        builder.store(packed, address, align=size)
        return context.get_dummy_value()

    return types.void(pointer, types.int64, row), emit


_NAMES = {"cuda": cuda, "libdevice": libdevice, "load2": _loader(2), "load4": _loader(4)}
_NAMES |= {"pointer": intrinsic(_pointer), "store_vector": intrinsic(_store_vector)}


def _prepared(source: Source) -> tuple[Callable[..., None], Any]:
    signature = types.void(*(getattr(types, name) for name in source.argument_types))
    return source.define(_NAMES), signature


def compile_for_device(source: Source) -> Any:
    function, signature = _prepared(source)
    return cuda.jit(signature)(function)


def compile_to_ptx(source: Source, capability: tuple[int, int]) -> str:
    """This needs no GPU."""
    return str(cuda.compile_ptx(*_prepared(source), cc=capability)[0])
