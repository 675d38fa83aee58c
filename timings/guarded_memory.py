"""A NumPy allocator that puts each array against an inaccessible page. Linux only.

An access past that end of an input, a result or the arena then ends the process. A mapping is a
page that holds its sizes, a guard page, the array's pages and another guard page.
"""

import ctypes
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_int, c_int64, py_object
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

PAGE = mmap.PAGESIZE
USABLE, PRIVATE = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
SET_HANDLER = 304  # its place in NumPy's C API
CAPSULE_NAME = b"mem_handler"


def _libc(name: str, arity: int) -> Any:
    return ctypes.CFUNCTYPE(c_int64, *[c_int64] * arity)((name, ctypes.CDLL(None)))


@intrinsic
def words(_: Any, address: Any) -> Any:
    """The memory at an address, to index as 64-bit words."""
    return numba.types.CPointer(numba.int64)(
        numba.int64
    ), lambda context, builder, signature, values: builder.inttoptr(
        values[0], context.get_value_type(signature.return_type)
    )


_map, _protect = _libc("mmap", 6), _libc("mprotect", 3)
_unmap, _move = _libc("munmap", 2), _libc("memmove", 3)


@numba.njit
def _allocate(at_end: int, size: int) -> int:
    room = -(-size // PAGE) * PAGE
    start = _map(0, room + 3 * PAGE, USABLE, PRIVATE, -1, 0)
    if start == -1:
        return 0
    words(start)[0], words(start)[1] = room + 3 * PAGE, size
    if _protect(start + PAGE, PAGE, 0) or _protect(start + 2 * PAGE + room, PAGE, 0):
        return 0
    return start + 2 * PAGE + (room - size) * at_end


@numba.njit
def _allocate_zeros(at_end: int, count: int, size: int) -> int:
    return _allocate(at_end, count * size)


@numba.njit
def _free(at_end: int, data: int, size: int) -> int:
    start = data // PAGE * PAGE - 2 * PAGE
    return _unmap(start, words(start)[0]) if data else 0


@numba.njit
def _reallocate(at_end: int, data: int, size: int) -> int:
    new = _allocate(at_end, size)
    if new and data:
        _move(new, data, min(size, words(data // PAGE * PAGE - 2 * PAGE)[1]))
        _free(at_end, data, 0)
    return new


class _Handler(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        ("context", c_int64),
        ("functions", c_int64 * 4),
    )


@cache
def _capsule(at_end: bool) -> Any:
    functions = [
        numba.cfunc(numba.int64(*[numba.int64] * f.py_func.__code__.co_argcount))(f.py_func)
        for f in (_allocate, _allocate_zeros, _reallocate, _free)
    ]
    handler = _Handler(b"guarded", 1, at_end, tuple(function.address for function in functions))
    ctypes.pythonapi.Py_IncRef(py_object((handler, functions)))  # arrays may outlive this module
    new = ctypes.PYFUNCTYPE(py_object, c_int64, ctypes.c_char_p, c_int)
    return new(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(handler), CAPSULE_NAME, 0)


@contextmanager
def guarded_memory(*, at_end: bool) -> Iterator[None]:
    """The last byte of each new array touches a guard page, or else the first."""
    pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(c_int64), py_object, ctypes.c_char_p)
    api = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))
    table = api(np._core._multiarray_umath._ARRAY_API, None)
    set_handler = ctypes.PYFUNCTYPE(py_object, py_object)(table[SET_HANDLER])
    previous = set_handler(_capsule(at_end))
    try:
        yield
    finally:
        set_handler(previous)
