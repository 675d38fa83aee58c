"""Dtypes and arrays, as files hold them."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from jitinterp_ir import Array, DType
from jitinterp_ir.types import DTYPE_NAMES, MAX_RANK

from . import limits
from .schema import container_pb2, graph_pb2

CHUNK_BYTES = 1 << 24

_NUMBERS: dict[DType, graph_pb2.DType] = {
    dtype: getattr(graph_pb2, f"DTYPE_{dtype.name.upper()}") for dtype in DTYPE_NAMES
}
_DTYPES: dict[int, DType] = {number: dtype for dtype, number in _NUMBERS.items()}


def dtype_number(dtype: DType) -> graph_pb2.DType:
    limits.require(dtype in _NUMBERS, f"the dtype {dtype} is not supported")
    return _NUMBERS[dtype]


def dtype_of(number: int) -> DType:
    limits.require(number in _DTYPES, f"it has an unknown dtype, number {number}")
    return _DTYPES[number]


def check_extent(dtype: DType, sizes: Iterable[int]) -> None:
    extent = math.prod(size for size in sizes if size) * dtype.itemsize
    limits.within(extent, limits.ARRAY_BYTES, "bytes in an array")


def byte_count(tensor: container_pb2.Tensor) -> int:
    dtype = dtype_of(tensor.dtype)
    limits.within(len(tensor.shape), MAX_RANK, "axes")
    check_extent(dtype, tensor.shape)
    return math.prod(tensor.shape) * dtype.itemsize


def chunks(array: Array) -> Iterator[Array]:
    """Flat views of a C-ordered array, which together cover it."""
    flat, step = array.reshape(-1), max(CHUNK_BYTES // array.itemsize, 1)
    return (flat[start : start + step] for start in range(0, flat.size, step))


def stored_bytes(array: Array) -> Iterator[memoryview]:
    """Copies, so that a thread that writes to the array cannot put the checksum out of step."""
    for chunk in chunks(np.asarray(array, order="C")):
        plain = chunk.view(np.uint8) != 0 if chunk.dtype == bool else chunk
        yield plain.astype(plain.dtype.newbyteorder("<")).view(np.uint8).data
