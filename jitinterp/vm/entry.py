"""Loads the native loop, and makes Python callables of its entry point."""

import ctypes
import importlib
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

from .. import signals
from ..calls import filters
from ..calls.guards import MISSING
from ..errors import FallbackWarning
from ..machine import loader
from ..machine.lock import LOCK
from . import abi
from .opcodes import Pool
from .threads import POOL

# What the native loop refers to by name.
_OBJECTS = {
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
        for name in ("run_part", "run_launch"):
            loader.export({name: _load("workers", name, arity=2)})
        POOL[Pool.WORKER_CODE] = _load("workers", "work", arity=1)
        start = _load("loop", "entry", arity=4)
    except MemoryError:
        raise
    except Exception as error:
        message = f"the native loop cannot run here, so the slower reference loop does: {error}"
        warnings.warn(message, FallbackWarning, stacklevel=2)
        return None
    return _method(start)


@cache
def method_binder() -> Callable[..., Any]:
    """A `__get__` that runs no Python. The native loop must be available."""
    definition = _method(_load("loop", "bind_method", arity=4))
    binder: Callable[..., Any] = _new_function(ctypes.addressof(definition), None, None)
    return binder


def _method(address: int) -> _MethodDefinition:
    definition = _MethodDefinition(b"jitted", address, abi.FASTCALL_WITH_KEYWORDS, None)
    _keep_for_good((definition, POOL, tuple(_OBJECTS.values())))  # calls may outlive this module
    return definition


def _load(module: str, name: str, arity: int) -> int:
    def define() -> Any:
        return getattr(importlib.import_module(f"{__package__}.{module}"), name)

    return loader.load(f"{module}.{name}", define, arity)
