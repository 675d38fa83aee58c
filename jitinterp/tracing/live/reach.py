"""What unknown code can reach from its arguments, and which code is unknown."""

import gc
import io
import os
import random
import sys
import sysconfig
import threading
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    TracebackType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

CONTAINERS = (list, dict, set, deque, OrderedDict, defaultdict)

_STANDARD_FILES = (sysconfig.get_path("stdlib"), "<frozen ")
_HELPERS = ("collections", "collections.abc", "_collections_abc", "functools")
_WRAPPERS = ("replace", "ContextDecorator.__call__.<locals>.inner")
_IGNORED = (
    *(int, type(None), type, ModuleType, CodeType, FrameType, TracebackType, Enum, range),
    *(np.dtype, np.ufunc, type(np.sum), np.integer, np.bool_),
    *(MethodDescriptorType, WrapperDescriptorType),
    # What these give next depends on no float that they were given before.
    *(np.random.Generator, np.random.RandomState, random.Random),
)
_STATELESS = (
    *(float, complex, str, bytes, np.generic, tuple, frozenset, slice, *CONTAINERS),
    *(FunctionType, BuiltinFunctionType, MethodType, partial, CellType),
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
        if id(item) not in found and not issubclass(type(item), _IGNORED):
            found[id(item)] = item
            waiting += [own[id(item)]] if id(item) in own else _parts(item)
    return found


def files_among(items: Iterable[Any]) -> set[str]:
    """The files that these name or have open. `np.save` adds a suffix to its argument."""
    names = (getattr(x, "name", None) if issubclass(type(x), io.IOBase) else x for x in items)
    paths = [str(name) for name in names if issubclass(type(name), str | PurePath)]
    paths = [path + suffix for path in paths for suffix in ("", ".npy", ".npz")]
    return set(map(os.path.abspath, filter(os.path.isfile, paths)))


def _names(code: CodeType) -> list[str]:
    inner = (part for part in code.co_consts if type(part) is CodeType)
    return [*code.co_names, *(name for part in inner for name in _names(part))]


def _parts(item: Any) -> list[Any]:
    kind = type(item)
    if kind is FunctionType:
        if is_standard(item) or str(item.__module__).startswith("numpy"):
            return []
        named = [item.__globals__.get(name) for name in _names(item.__code__)]
        return [item.__closure__, item.__defaults__, item.__kwdefaults__, *named]
    if issubclass(kind, np.ndarray):
        items = list(np.asarray(item).flat) if item.dtype == object else []
        return items if kind is np.ndarray and not items else [item.base, *items]
    if kind is np.flatiter:
        return [item.base]
    if str(kind.__module__).startswith(("logging", "jitinterp")):
        return []  # a logger leads to every other
    return gc.get_referents(item)
