"""What unknown code can reach from its arguments, and which code is unknown."""

import gc
import io
import logging
import os
import random
import sys
import sysconfig
import threading
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import partial
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    TracebackType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from ..python.interpreter import LIBRARY_FOLDERS

CONTAINERS = (list, dict, set, deque, OrderedDict, defaultdict)

_STATE_DEPTH = 4
_STANDARD_FILES = (sysconfig.get_path("stdlib"), "<frozen ")
_HELPERS = ("collections", "collections.abc", "_collections_abc", "functools")
_WRAPPERS = ("replace", "ContextDecorator.__call__.<locals>.inner")
_IGNORED = (
    *(int, type(None), ModuleType, CodeType, FrameType, TracebackType, Enum, range),
    *(np.dtype, np.ufunc, type(np.sum), np.integer, np.bool_),
    *(MethodDescriptorType, WrapperDescriptorType, GetSetDescriptorType, MemberDescriptorType),
    # What these give next depends on no float that they were given before.
    *(np.random.Generator, np.random.RandomState, random.Random),
)
_STATELESS = (
    *(float, complex, str, bytes, np.generic, tuple, frozenset, slice, *CONTAINERS),
    *(FunctionType, BuiltinFunctionType, MethodType, partial, CellType, type),
    *(property, staticmethod, classmethod, logging.Logger),
)


def is_standard(function: FunctionType) -> bool:
    module = str(function.__globals__.get("__name__")).partition(".")[0]
    is_there = function.__code__.co_filename.startswith(_STANDARD_FILES)
    return is_there and module in sys.stdlib_module_names


def is_followed(function: FunctionType) -> bool:
    """Of the standard library, only what passes values on or calls the user's code."""
    if not is_standard(function):
        return True
    name, module = function.__code__.co_qualname, function.__globals__["__name__"]
    if module in _HELPERS:
        return "." in name and not name.startswith(("lru_cache.", "singledispatch.<locals>.reg"))
    return module in ("dataclasses", "contextlib") and name in _WRAPPERS


def may_hide_values(item: Any) -> bool:
    """Whether it could keep a number in a form that `reachable` does not find."""
    return not issubclass(type(item), _STATELESS)


def runs_concurrently(item: Any) -> bool:
    """A thread, an executor or a pool."""
    modules = (str(cls.__module__) for cls in type(item).__mro__)
    is_pool = any(name.startswith(("concurrent.", "multiprocessing.")) for name in modules)
    return is_pool or issubclass(type(item), threading.Thread)


def reachable(roots: Iterable[Any], own: Mapping[int, Any]) -> dict[int, Any]:
    """The objects, by id, that could hold floats. It does not look into those in `own`."""
    found: dict[int, Any] = {}
    waiting = list(roots)
    while waiting:
        item = waiting.pop()
        is_ignored = issubclass(type(item), _IGNORED) or (
            issubclass(type(item), type) and not _is_users(item.__module__)
        )
        if id(item) not in found and not is_ignored:
            found[id(item)] = item
            waiting += [own[id(item)]] if id(item) in own else _parts(item)
    return found


def _names(code: CodeType) -> list[str]:
    inner = (part for part in code.co_consts if type(part) is CodeType)
    return [*code.co_names, *(name for part in inner for name in _names(part))]


def _is_users(module: Any) -> bool:
    """A library's classes and modules are left out, as they lead to all the rest of it."""
    package = str(module).partition(".")[0]
    if package in sys.stdlib_module_names or package.startswith("jitinterp"):
        return False
    file = getattr(sys.modules.get(package), "__dict__", {}).get("__file__")
    return not str(file).startswith(LIBRARY_FOLDERS)


def _named_by(function: FunctionType) -> list[Any]:
    """The globals that its code names, and what it names in the user's modules among them."""
    names = _names(function.__code__)
    found = [function.__globals__.get(name) for name in names]
    found += [part for cell in function.__closure__ or () for part in gc.get_referents(cell)]
    opened = set[int]()
    for item in found:  # which grows
        if type(item) is ModuleType and id(item) not in opened:
            opened.add(id(item))
            if _is_users(vars(item).get("__name__")):
                found += map(vars(item).get, names)
    return found


def _log_streams(logger: logging.Logger | None) -> list[Any]:
    if logger is None:
        return []
    parts = vars(logger)  # which it lacks while it is being made
    streams = [vars(handler).get("stream") for handler in parts.get("handlers", ())]
    return _readable(*streams) + _log_streams(parts.get("parent"))


def _readable(*streams: Any) -> list[Any]:
    """Another kind of stream, such as a notebook's, may lead to everything."""
    return [x for x in streams if type(x) in (io.StringIO, io.TextIOWrapper)]


def _parts(item: Any) -> list[Any]:
    kind = type(item)
    if item is print:
        return _readable(sys.stdout)
    if item is os.getenv:
        return [os.environ]
    if kind is FunctionType:
        if item.__module__ == "logging":
            return _log_streams(logging.root)
        if is_standard(item) or str(item.__module__).startswith("numpy"):
            return []
        own = [item.__closure__, item.__defaults__, item.__kwdefaults__, *vars(item).values()]
        return own + _named_by(item)
    if issubclass(kind, type):
        return [*vars(item).values(), *item.__bases__]
    if issubclass(kind, np.ndarray):
        items = list(np.asarray(item).flat) if item.dtype == object else []
        return items if kind is np.ndarray and not items else [item.base, *items]
    if kind is np.flatiter:
        return [item.base]
    if issubclass(kind, logging.Logger):
        return _log_streams(item)  # its other parts lead to every logger
    if str(kind.__module__).startswith(("logging", "jitinterp")):
        return []
    return gc.get_referents(item)


def is_library(item: Any) -> bool:
    """A module or a class that is not the user's."""
    if issubclass(type(item), ModuleType):
        return not _is_users(item.__name__)
    return issubclass(type(item), type) and not _is_users(item.__module__)


def library_state(function: Any) -> dict[int, Any]:
    """By id, the floats, arrays and text that the function's module holds, or a class in it."""
    module = sys.modules.get(str(getattr(function, "__module__", None)))
    level: list[Any] = [vars(module)] if is_library(module) else []
    found: dict[int, Any] = {}
    for _ in range(_STATE_DEPTH):
        parts = [part for item in level for part in gc.get_referents(item)]
        found |= {id(x): x for x in parts if type(x) in (float, str, np.ndarray, np.float64)}
        level = [x for x in parts if type(x) in (*CONTAINERS, tuple)]
        level += [x for x in parts if type(x) is type and sys.modules.get(x.__module__) is module]
    return found
