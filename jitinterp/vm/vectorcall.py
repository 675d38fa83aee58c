"""A base class whose instances Python calls through vectorcall, straight into the native loop.

A class written in Python cannot ask for that: its `__call__` has the arguments packed in a tuple
first, which costs as much as the rest of a small call. While an instance's entry word is 0, or if
types are not laid out as assumed here, Python uses `__call__` as usual.
"""

import ctypes
import sys
from typing import TYPE_CHECKING, Any

from . import abi

# Word offsets into an instance, and into a type.
_ENTRY, _TABLE_ITEMS = 2, abi.LIST_ITEMS
_TYPE_BASIC_SIZE, _TYPE_VECTORCALL_OFFSET, _TYPE_FLAGS = 4, 7, 21

_BASE_TYPE, _HAS_VECTORCALL, _METHOD_DESCRIPTOR = 1 << 10, 1 << 11, 1 << 17

# A free-threaded Python has a longer header.
_IS_USUAL = sys.implementation.name == "cpython" and object.__basicsize__ == 2 * abi.WORD_BYTES


class _TypeSpec(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("basic_size", ctypes.c_int),
        ("item_size", ctypes.c_int),
        ("flags", ctypes.c_uint),
        ("slots", ctypes.c_void_p),
    )


def _word(item: object, index: int) -> ctypes.c_int64:
    return ctypes.c_int64.from_address(abi.word_address(item, index))


def _base_with_two_words() -> type:
    """The words start as 0, and neither Python code nor the garbage collector sees them."""
    if not _IS_USUAL:
        return type("NativeCallable", (), {"__slots__": ()})
    no_slots, size = (ctypes.c_int64 * 2)(), (_TABLE_ITEMS + 1) * abi.WORD_BYTES
    spec = _TypeSpec(b"jitinterp.NativeCallable", size, 0, _BASE_TYPE, ctypes.addressof(no_slots))
    make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p)
    base: type = make(("PyType_FromSpec", ctypes.pythonapi))(ctypes.addressof(spec))
    return base


if TYPE_CHECKING:

    class NativeCallable: ...

else:
    NativeCallable = _base_with_two_words()


def enable(kind: type, *, binds: bool = False) -> bool:
    """Give a subclass of NativeCallable vectorcall, if that is safe, and say whether it was.

    `binds` promises that its `__get__` is a function's, so a method call needs no bound method.
    """
    if not _IS_USUAL or not issubclass(kind, NativeCallable):
        return False
    offset, flags = _word(kind, _TYPE_VECTORCALL_OFFSET), _word(kind, _TYPE_FLAGS)
    as_expected = (
        _word(kind, _TYPE_BASIC_SIZE).value == kind.__basicsize__
        and flags.value == kind.__flags__
        and offset.value in (0, _ENTRY * abi.WORD_BYTES)
        # A builtin function has vectorcall, and keeps its own entry in its last word.
        and type(len).__flags__ & _HAS_VECTORCALL != 0
        and _word(type(len), _TYPE_VECTORCALL_OFFSET).value
        == type(len).__basicsize__ - abi.WORD_BYTES
    )
    if as_expected:
        offset.value = _ENTRY * abi.WORD_BYTES
        flags.value |= _HAS_VECTORCALL | _METHOD_DESCRIPTOR * binds
    return as_expected


def attach(instance: NativeCallable, entry: int, table: list[Any]) -> None:
    """Send calls to `entry`. The instance must keep `table` alive, and its length fixed."""
    if enable(type(instance)):
        _word(instance, _TABLE_ITEMS).value = _word(table, abi.LIST_ITEMS).value
        _word(instance, _ENTRY).value = entry


def detach(instance: NativeCallable) -> None:
    if _IS_USUAL and type(instance).__flags__ & _HAS_VECTORCALL:
        _word(instance, _ENTRY).value = 0
