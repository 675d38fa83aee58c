"""The ways in which a value can pass from one real call to another with no object between them.

Once a call that has traced values writes to a channel, every call that reads it depends on them.
"""

import io
import operator
import os
import sys
from collections.abc import Hashable, Iterable, Sequence
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import PurePath
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from .world import Escape, LiveWorld

# Integers and single letters carry no mark, so a float that is taken apart into them is lost.
_INTO_BITS = {"view", "frombuffer", "unpack", "unpack_from", "from_bytes"}
_FROM_BITS = {"frombuffer", "unpack", "unpack_from", "fromhex"}
_INTO_RATIO = {"as_integer_ratio", "numerator"}
_FROM_RATIO = {"Fraction", "truediv"}
_INTO_LETTERS = {
    "iter",
    "getitem",
    "list",
    "tuple",
    "reversed",
    "enumerate",
    "zip",
    "map",
    "filter",
}
_FROM_LETTERS = {"float", "float32", "float64", "Decimal", "loads", "eval", "literal_eval"}
_STATELESS_PACKAGES = {"numpy", "scipy", *sys.stdlib_module_names}


class Channels:
    def __init__(self, world: LiveWorld) -> None:
        self.world = world
        self._held: dict[Hashable, Escape] = {}

    def write(
        self, function: Any, args: Sequence[Any], reached: Iterable[Any], escape: Escape
    ) -> None:
        name, keys = _name(function, args), list[Hashable](_files(reached))
        text = [type(x) for x in args if type(x) in (str, bytes) and id(x) in self.world.escapes]
        if name in _INTO_BITS or (name in _INTO_LETTERS and bytes in text):
            keys.append("bits")
        if name in _INTO_LETTERS and text:
            keys.append("letters")
        if name in _INTO_RATIO:
            keys.append("ratio")
        if library := _native_library(function):
            keys.append(library)
        for key in keys:
            self._held[key] = self.world.merged(escape, self._held.get(key))

    def read(self, function: Any, args: Sequence[Any], reached: Iterable[Any]) -> list[Escape]:
        if not self._held:
            return []
        keys = [*_files(reached), _assembled(function, args), _native_library(function)]
        return [self._held[key] for key in keys if key in self._held]

    def feeds(self, function: Any, args: Sequence[Any]) -> bool:
        """Whether a call that the tracer could make by itself must be a real one."""
        is_builtin = function is float or function is operator.truediv
        return is_builtin and _assembled(function, args) in self._held


def _name(function: Any, args: Sequence[Any]) -> str:
    name = args[1] if function is getattr and len(args) > 1 else getattr(function, "__name__", "")
    return name if type(name) is str else ""


def _assembled(function: Any, args: Sequence[Any]) -> str | None:
    """The pieces from which this call makes floats."""
    name = _name(function, args)
    if name == "view":
        source = getattr(function, "__self__", args[0] if args else None)
        is_raw = isinstance(source, np.ndarray | np.generic) and source.dtype.kind not in "fc"
        return "bits" if is_raw else None
    if name in _FROM_RATIO and all(type(x) is int for x in args):
        return "ratio"
    if name in _FROM_LETTERS and args and type(args[0]) in (str, bytes):
        return "letters"
    return "bits" if name in _FROM_BITS else None


def _native_library(function: Any) -> tuple[str, str] | None:
    """Compiled code may keep a value in a variable that nothing in Python leads to."""
    kinds = {cls.__name__ for cls in type(function).__mro__}
    if found := kinds & {"CFuncPtr", "fortran", "_CDataBase"}:  # of ctypes, f2py and cffi
        return "library", found.pop()
    owner = function.__self__ if type(function) is BuiltinFunctionType else function
    for name in (getattr(function, "__module__", None), type(owner).__module__):
        file = getattr(sys.modules.get(str(name)), "__dict__", {}).get("__file__")
        package = str(name).partition(".")[0]
        if str(file).endswith(tuple(EXTENSION_SUFFIXES)) and package not in _STATELESS_PACKAGES:
            return "library", package
    return None


def _files(items: Iterable[Any]) -> set[tuple[str, str]]:
    """The files that these name or have open. `np.save` adds a suffix to its argument."""
    names = (getattr(x, "name", None) if issubclass(type(x), io.IOBase) else x for x in items)
    paths = [str(name) for name in names if issubclass(type(name), str | PurePath)]
    paths = [path + suffix for path in paths for suffix in ("", ".npy", ".npz")]
    return {("file", os.path.abspath(path)) for path in paths if os.path.isfile(path)}
