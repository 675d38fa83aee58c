"""Arrays that are not inputs as they are: `np.memmap`, structured arrays and unaligned ones.

A call's guards take a plain view of each, or of a field. Only operations whose results are plain
arrays in NumPy too are compiled.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitinterp_ir.types import DTYPE_NAMES

from ...calls.guards import MISSING, Read
from ...tracing.python.attributes import class_of
from ...tracing.python.emulation import EMULATORS, Emulator
from ...tracing.python.host import Host
from ...tracing.python.protocols import IN_PLACE
from ...tracing.recording.proxies import Bound, Emulated, Outside
from ...tracing.recording.rules import ATTRIBUTES, METHODS
from ...tracing.recording.traced import Form, Traced
from ...tracing.recording.world import World
from ...tracing.stops import Unknown
from .pointwise import OPERATORS

_REDUCTIONS = ("sum", "prod", "mean", "min", "max", "any", "all")
_DESCRIPTIONS = ("shape", "ndim", "size", "dtype")


@dataclass(eq=False, repr=False)
class _Slice(Emulated):
    """`parent[key]`, which is of the parent's kind."""

    cls: type
    parent: Outside | _Slice
    key: Any
    values: Traced

    def recipe(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return operator.getitem, (self.parent, self.key)


def _is_special(item: Any) -> bool:
    is_array = isinstance(item, Outside) and type(item.object) in (np.memmap, np.ndarray)
    return is_array or isinstance(item, _Slice)


def _base(world: World, item: Outside) -> Any:
    is_mapped = type(item.object) is np.memmap
    return world.called(np.asarray, item.guard, label=item.label) if is_mapped else item


def _values(world: World, item: Outside | _Slice, *, is_written: bool = False) -> Any:
    """An unaligned field is read through a copy, which would miss every write."""
    if isinstance(item, _Slice) and item.cls is np.memmap:
        return item.values
    if isinstance(item, Outside) and isinstance(base := _base(world, item), Traced):
        return base
    if isinstance(item, Outside):
        is_field = world.guards[item.guard].action is Read.CALL and type(item.object) is np.ndarray
        if not is_field or item.object.dtype not in DTYPE_NAMES:
            return MISSING
    if is_written or world.written:
        raise Unknown("it uses an unaligned field, and writes to an array from outside")
    if isinstance(item, _Slice):
        return item.values
    return world.called(np.copy, item.guard, label=item.label)


def _field(world: World, item: Outside, name: str) -> Any:
    """Its dtype is guarded already, so it has the field in every call."""
    if type(item.object) is not np.ndarray or name not in (item.object.dtype.names or ()):
        return MISSING
    key = world.shared(repr(name), name, repr(name))
    return world.called(operator.getitem, item.guard, key.guard, label=f"{item.label}[{name!r}]")


def _call(host: Host, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    world, first = host.world, args[0]
    is_get, is_set = function is operator.getitem, function is operator.setitem
    if (is_get or is_set) and _is_special(first) and type(args[1]) is str:
        field = _field(world, first, args[1]) if isinstance(first, Outside) else MISSING
        if is_get or field is MISSING:
            return field
        return None if field is args[2] else host.call(function, field, ..., args[2])
    if function is len and isinstance(first, Outside) and first.object.dtype.names:
        if type(first.object) is np.ndarray and first.object.ndim:
            shape = world.get(Read.ATTRIBUTE, first, "shape", f"{first.label}.shape")
            return shape[0]
    real = function.object if isinstance(function, Outside) else function
    is_in_place = any(real is f for f in IN_PLACE)
    is_item = (is_get or is_set) and (_is_special(first) or isinstance(first, Traced))
    is_plain = isinstance(real, np.ufunc) or any(real is f for f in _plain_results(first))
    if not (is_item or is_in_place or is_plain) or not kwargs.keys().isdisjoint(["out", "subok"]):
        return MISSING
    if isinstance(real, np.ufunc) and len(args) > real.nin:
        return MISSING
    writes = is_set or is_in_place
    operands = [
        _values(world, x, is_written=writes and place == 0) if _is_special(x) else x
        for place, x in enumerate(args)
    ]
    if any(x is MISSING for x in operands):
        return MISSING
    result = host.call(function, *operands, **kwargs)
    if is_in_place and _is_special(first):
        return first
    if is_get and _is_special(first) and result.form is Form.ARRAY:
        if result.root is operands[0].root:
            return _Slice(class_of(first), first, args[1], result)
    return result


def _plain_results(first: Any) -> list[Any]:
    """`np.asarray` of anything but a memmap is the object itself."""
    reductions = [f for name in _REDUCTIONS for f in (getattr(np, name), METHODS[name])]
    is_mapped = _is_special(first) and class_of(first) is np.memmap
    return [*OPERATORS, operator.matmul, len, np.array, *reductions, *[np.asarray] * is_mapped]


def _attribute(world: World, item: Any, name: str) -> Any:
    if name not in (*_DESCRIPTIONS, *_REDUCTIONS) or (values := _values(world, item)) is MISSING:
        return MISSING
    return ATTRIBUTES[name](values) if name in _DESCRIPTIONS else Bound(METHODS[name], (item,))


EMULATORS["numpy", "memmap"] = EMULATORS["numpy", "ndarray"] = Emulator(_call, _attribute)
