"""Columns of a DataFrame, and elementwise arithmetic on Series that have equal indexes.

A call's guards ask pandas for each column's array, and the result is wrapped in a Series again.
Anything else that is done with a Series or a DataFrame is an unknown call.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...calls.guards import MISSING
from ...tracing.python.attributes import class_of
from ...tracing.python.emulation import EMULATORS, Emulator
from ...tracing.python.host import Host
from ...tracing.recording.plain import NUMBERS, is_plain
from ...tracing.recording.proxies import Emulated, Internal, Outside
from ...tracing.recording.rules import name_of
from ...tracing.recording.traced import Form, Traced
from ...tracing.recording.world import World
from ...tracing.stops import Unknown, Unsupported
from ..core import op

# pandas has its own results for `//` and `%` by zero, so those are not here.
_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.truediv, operator.pow)
_ARITHMETIC += (np.add, np.subtract, np.multiply, np.divide, np.power)  # type: ignore[assignment]
_ON_NUMBERS = (
    *(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne),
    *(operator.neg, abs, operator.abs, np.maximum, np.minimum, np.hypot, np.arctan2, *_ARITHMETIC),
)
_ON_BOOLS = (operator.and_, operator.or_, operator.xor, operator.invert)


@dataclass(eq=False, repr=False)
class Series(Emulated):
    cls: type
    values: Traced
    source: Outside  # a Series or a DataFrame that has its index
    index: Outside
    name: Any
    key: str | int | None = None  # if it is just this column of `source`

    def recipe(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        if self.key is not None:  # each read of a column gives another Series
            return operator.getitem, (self.source, self.key)
        return self.cls, (self.values, self.index, None, self.name, False)


# What the guards call.


def _column(table: Any, key: str | int) -> Any:
    is_there = table.columns.nlevels == 1 and table.columns.dtype.kind in "Oi"
    return table[key] if is_there and key in table.columns else None


def _values(series: Any) -> Any:
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else None


def _plain_index(series: Any) -> Any:
    """None if it has attributes or flags, which pandas would pass on to a result."""
    return series.index if not series.attrs and series.flags.allows_duplicate_labels else None


def _have_equal_indexes(a: Any, b: Any) -> bool:
    return bool(a.index.equals(b.index))


_name = operator.attrgetter("name")


def _is(item: Any, name: str) -> bool:
    cls = getattr(sys.modules.get("pandas"), name, None)
    return isinstance(item, Outside | Series) and class_of(item) is cls


def _array(world: World, item: Outside | Series) -> Traced:
    """As `to_numpy` gives it."""
    if isinstance(item, Series):
        if item.key is not None or item.cls(np.ones(1)).to_numpy().flags.writeable:
            return item.values
        return op("broadcast", item.values, shape=item.values.shape)
    if not isinstance(values := world.called(_values, item.guard, label=item.label), Traced):
        raise Unknown(f"{item.label} is a Series that does not hold NumPy's numbers")
    return values


def _opened(
    world: World, item: Outside | Series, table: Outside | None = None, key: Any = None
) -> Series:
    if isinstance(item, Series):
        return item
    source, label = item if table is None else table, item.label
    name = key if type(key) is str else world.called(_name, item.guard, label=f"{label}.name")
    index = world.called(_plain_index, source.guard, label=f"{source.label}.index")
    if index is None or not is_plain(name):
        raise Unknown(f"{label} is a Series with attributes, flags or an unusual name")
    return Series(class_of(item), _array(world, item), source, index, name, key)


def _get_column(world: World, table: Outside, key: Any) -> Any:
    if type(key) not in (str, int):
        raise Unknown(f"it indexes the DataFrame {table.label} by something other than a name")
    label, found = f"{table.label}[{key!r}]", world.shared(repr(key), key, repr(key))
    if not _is(column := world.called(_column, table.guard, found.guard, label=label), "Series"):
        raise Unknown(f"{label} is not one column")
    return _opened(world, column, table, key)


def _call(host: Host, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    world, first = host.world, args[0]
    if function is operator.getitem and _is(first, "DataFrame"):
        return _get_column(world, first, args[1])
    if function is len and isinstance(first, Outside):
        return world.called(len, first.guard, label=f"len({first.label})")
    if _is(first, "Series") and any(function is f for f in (len, np.asarray, np.array)):
        return host.call(function, _array(world, first), *args[1:], **kwargs)
    real = function.object if isinstance(function, Outside) else function
    is_unary = isinstance(real, np.ufunc) and real.nin == real.nout == len(args) == 1
    if not kwargs and (is_unary or any(real is f for f in (*_ON_NUMBERS, *_ON_BOOLS))):
        if any(_is(x, "Series") for x in args):
            return _elementwise(host, function, real, args)
    return MISSING


def _elementwise(host: Host, function: Any, real: Any, args: tuple[Any, ...]) -> Series:
    world, refusal = host.world, Unknown(f"it applies {name_of(real)} to a Series in this way")
    items = [_opened(world, x) if _is(x, "Series") else x for x in args]
    first, *others = (x for x in items if isinstance(x, Series))
    for other in (x.source for x in others if x.source.guard != first.source.guard):
        label = f"{first.source.label}.index.equals({other.label}.index)"
        if not world.called(_have_equal_indexes, first.source.guard, other.guard, label=label):
            raise Unknown("it combines Series whose indexes differ")
    operands = [x.values if isinstance(x, Series) else x for x in items]
    for place, x in enumerate(operands):
        if not isinstance(x, Traced) and type(x) not in NUMBERS:
            raise refusal
        kind = x.dtype.kind if isinstance(x, Traced) else np.asarray(x).dtype.kind
        if kind not in ("b" if any(real is f for f in _ON_BOOLS) else "iuf"):
            raise refusal
        if isinstance(x, Traced) and x.form is Form.ARRAY:
            if x.ndim != 1 or not host.recorder.equal(x.shape[0], first.values.shape[0]):
                raise refusal
        elif isinstance(x, Traced) and any(real is f for f in _ARITHMETIC):
            operands[place] = host.call(float if kind == "f" else int, x)  # as pandas does
    result = host.call(function, *operands)
    if result.dtype != real(*map(_sample, items)).dtype:
        raise refusal
    name = first.name if all(x.name == first.name for x in others) else None
    return Series(first.cls, result, first.source, first.index, name)


def _sample(item: Any) -> Any:
    """An operand of the same type, on which pandas itself shows the result's dtype."""
    if isinstance(item, Series):
        return item.cls(_sample(item.values))
    if not isinstance(item, Traced):
        return item
    return np.ones(1, item.dtype) if item.form is Form.ARRAY else class_of(item)(1)


def _attribute(world: World, item: Any, name: str) -> Any:
    if _is(item, "Series") and name == "values":
        return _array(world, item)
    if _is(item, "Series") and name == "to_numpy":
        return Internal(lambda *args, **kwargs: _to_numpy(world, item, args, kwargs), (item,))
    if _is(item, "DataFrame") and isinstance(item, Outside):
        label = f"hasattr(DataFrame, {name!r})"
        key = world.shared(repr(name), name, repr(name))
        if not world.called(_has_attribute, item.guard, key.guard, label=label):
            return _get_column(world, item, name)
    raise Unknown(f"it uses {class_of(item).__name__}.{name}")


def _has_attribute(table: Any, name: str) -> bool:
    """Other than a column."""
    return name.startswith("_") or name in vars(table) or hasattr(type(table), name)


def _to_numpy(world: World, item: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    values, options = _array(world, item), dict(zip(["dtype"], args, strict=False)) | kwargs
    if len(args) + len(kwargs) > len(options) or options.keys() - {"dtype"}:
        raise Unsupported("it calls Series.to_numpy with options other than a dtype")
    return world.recorder.call(np.asarray, values, **options) if options else values


EMULATORS["pandas", "Series"] = EMULATORS["pandas", "DataFrame"] = Emulator(_call, _attribute)
