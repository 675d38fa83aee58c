"""Loads the native loop, and makes Python callables of its entry point."""

import ctypes
import sys
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

from .. import signals
from ..calls import filters
from ..calls.guards import MISSING
from ..errors import FallbackWarning
from ..kernels.build import module_addresses
from ..machine import loader, sources
from ..machine.lock import LOCK
from . import abi, capi, checks, long_loops, loop, workers
from .language import parse_modules
from .opcodes import Pool
from .threads import POOL

_SOURCE = {module: sources.text_of(module) for module in (capi, checks, workers, long_loops, loop)}
_KEY = repr([sources.digest("vm"), sys.version_info[:2]])

_SERVICES = ("poll", "reserve", "call_python")  # which kernels call

_failures: list[str] = []  # of the one attempt to load the native loop

# The large arena while it is idle. It moves to the second place when it has been so for a while.
SHARED_ARENA: list[Any] = [None, None]
# What the native loop refers to by name.
_OBJECTS = {
    "shared_arena": SHARED_ARENA,
    "MISSING": MISSING,
    "came_from_handler": signals.came_from_handler,
    "warnings": vars(warnings),
    "filters": "filters",
    "last_filters": filters.LAST_SEEN,
    "read_filters": filters.raising,
}


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))
_keep_for_good = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))


def is_available() -> bool:
    """Whether the native loop can run here. The first call loads it, or warns that it cannot."""
    with LOCK:
        return _definition() is not None


def obstacle() -> str:
    """Why the native loop cannot run here, as far as that is known without loading it, or ""."""
    return _failures[0] if _failures else _layout_mismatch()


@cache
def _layout_mismatch() -> str:
    try:
        abi.check_layouts()
    except MemoryError:
        raise
    except Exception as error:
        return str(error) or repr(error)
    return ""


def is_loaded() -> bool:
    return bool(POOL[Pool.WORKER_CODE])


def bind(table: list[Any]) -> Callable[..., Any]:
    """A builtin function that runs the programs of `table`."""
    definition = _definition()
    assert definition is not None
    function: Callable[..., Any] = _new_function(ctypes.addressof(definition), table, None)
    return function


def address() -> int:
    """Of the native loop's entry point, which must be available."""
    definition = _definition()
    assert definition is not None
    return int(definition.function)


@cache
def _definition() -> _MethodDefinition | None:
    try:
        abi.check_layouts()
        loader.export(abi.symbols() | {"pool": POOL.ctypes.data})
        loader.export({name: id(item) for name, item in _OBJECTS.items()})
        start, POOL[Pool.WORKER_CODE], _, *services = _addresses()
        loader.export(dict(zip(_SERVICES, services, strict=True)))
    except MemoryError:
        raise
    except Exception as error:
        _failures.append(str(error) or repr(error))
        message = f"the native loop cannot run here, so the slower reference loop does: {error}"
        warnings.warn(message, FallbackWarning, stacklevel=2)
        return None
    return _method(start)


@cache
def method_binder() -> Callable[..., Any]:
    """A `__get__` that runs no Python. The native loop must be available."""
    definition = _method(_addresses()[2])
    binder: Callable[..., Any] = _new_function(ctypes.addressof(definition), None, None)
    return binder


def _method(address: int) -> _MethodDefinition:
    definition = _MethodDefinition(b"jitted", address, abi.FASTCALL_WITH_KEYWORDS, None)
    _keep_for_good((definition, POOL, tuple(_OBJECTS.values())))  # calls may outlive this module
    return definition


def _addresses() -> list[int]:
    return module_addresses(
        _KEY, lambda: parse_modules(_SOURCE), ["entry", "work", "bind_method", *_SERVICES]
    )
