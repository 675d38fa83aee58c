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

from ..recording.rules import HANDLERS, RULES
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
_FROM_LETTERS |= {"int", "ord"}
_NUMERIC = ("numpy", "scipy")  # where a call that gives a result keeps nothing
_STATELESS_PACKAGES = {"numpy", "scipy", *sys.stdlib_module_names}
# Any other call that is given a traced value may keep it, in this process or another.
_HARMLESS_MODULES = set(
    """builtins logging warnings tqdm pprint textwrap string re json pickle struct math cmath time
    statistics fractions operator itertools functools collections copy contextlib io array random
    datetime pathlib""".split()  # noqa: SIM905
)
# These may rebuild a float from the integers that it was taken apart into.
_ARITHMETIC = set(
    """add sub mul truediv pow iadd isub imul itruediv float float32 float64 astype ldexp sum dot
    multiply divide subtract matmul polyval""".split()  # noqa: SIM905
)


class Channels:
    def __init__(self, world: LiveWorld) -> None:
        self.world = world
        self._held: dict[Hashable, Escape] = {}

    def write(
        self, function: Any, args: Sequence[Any], reached: Sequence[Any], escape: Escape
    ) -> None:
        """`reached` has the result last."""
        name, keys = _name(function, args), list[Hashable](_files(reached))
        text = [type(x) for x in args if type(x) in (str, bytes) and id(x) in self.world.escapes]
        if name in _INTO_BITS or (name in _INTO_LETTERS and bytes in text):
            keys.append("bits")
        if name in _INTO_LETTERS and text:
            keys.append("letters")
        if name in _INTO_RATIO:
            keys.append("ratio")
        if name in ("int", "ord"):
            keys.append("digits")
        if library := _native_library(function):
            keys.append(library)
        if may_keep_state(function) and (_package(function) not in _NUMERIC or reached[-1] is None):
            keys.append("state")
        for key in keys:
            self.hold(key, escape)

    def hold(self, key: Hashable, escape: Escape) -> None:
        self._held[key] = self.world.merged(escape, self._held.get(key))

    def rebuilding(self, function: Any) -> Escape | None:
        """The call that has taken a float apart, if this one could put it together again."""
        found = (self._held.get(key) for key in ("bits", "ratio", "digits"))
        return next(filter(None, found), None) if _name(function, ()) in _ARITHMETIC else None

    def read(self, function: Any, args: Sequence[Any], reached: Iterable[Any]) -> list[Escape]:
        if not self._held:
            return []
        keys = [*_files(reached), _assembled(function, args), _native_library(function)]
        keys += ["state"] * (may_keep_state(function) or _package(function) in ("io", "pathlib"))
        return [self._held[key] for key in keys if key in self._held]

    def feeds(self, function: Any, args: Sequence[Any]) -> bool:
        """Whether a call that the tracer could make by itself must be a real one."""
        is_builtin = any(function is other for other in (float, int, ord, operator.truediv))
        return is_builtin and _assembled(function, args) in self._held


def may_keep_state(function: Any) -> bool:
    is_listed = id(function) in RULES or id(function) in HANDLERS
    return not is_listed and _package(function) not in _HARMLESS_MODULES


def _package(function: Any) -> str:
    owner = getattr(function, "__objclass__", None) or getattr(function, "__self__", None)
    module = getattr(function, "__module__", None)
    module = module or (owner if isinstance(owner, type) else type(owner)).__module__
    return str(module).partition(".")[0].lstrip("_")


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
