"""Patterns: what a variable may hold where two paths meet, and which graph values stand for it.

`total = 0` and then `total += x[i]` make `total` an int on one path and a NumPy float on the other.
Its pattern is then one of the two, and it becomes a `Variant`, whose tag tells which.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from jitinterp_ir import DType, Shape, TensorType

from ...calls.guards import same_value
from ...surface.core import BOOL, INT64, asarray, cast, op, result_type
from ...tracing.recording.lazy_examples import long_axes, order_of
from ...tracing.recording.plain import NUMBERS, is_atom
from ...tracing.recording.proxies import Assembled, Instance, Record
from ...tracing.recording.recorder import current
from ...tracing.recording.results import real_instance
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported

MAX_OPTIONS = 6
ABSENT: Any = object()  # in a variable that will not be read on this path


@dataclass(eq=False, repr=False)
class Variant(Assembled):
    """One of several values. `tag` is an int64 scalar, the place of the one in this run."""

    tag: Traced
    options: tuple[Any, ...]

    def recipe(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return operator.getitem, (self.options, self.tag)

    def is_option(self, place: int) -> Traced:
        return op("equal", self.tag, scalar(place, INT64))

    def without(self, place: int) -> Any:
        """What it is where it is known not to be that option."""
        rest = self.options[:place] + self.options[place + 1 :]
        if len(rest) == 1:
            return rest[0]
        is_later = op("cast", op("greater", self.tag, scalar(place, INT64)), dtype=INT64)
        return Variant(op("subtract", self.tag, is_later).in_form(Form.SCALAR), rest)

    def promoted(self) -> Traced:
        """Its value in one dtype, for a graph's output."""
        numbers = [asarray(x) for x in self.options if isinstance(x, Traced) or type(x) in NUMBERS]
        if len(numbers) < len(self.options) or len({x.shape for x in numbers}) > 1:
            raise Unsupported("the kind of its result depends on the path that it takes")
        dtype = result_type(*self.options)
        *earlier, result = (cast(x, dtype) for x in numbers)
        for place, x in enumerate(earlier):
            result = op("where", self.is_option(place), x, result)
        return result

    def as_scalar(self) -> Traced | None:
        """Its value as a NumPy scalar, if the options differ only in their Python types."""
        if all(isinstance(x, Traced) and x.form is not Form.ARRAY for x in self.options):
            if len({x.value for x in self.options}) == 1:
                result: Traced = self.options[0].in_form(Form.SCALAR)
                return result
        return None


class Leaf(NamedTuple):
    """A number or an array. `axes` has an array's axes in memory, the outermost first."""

    dtype: DType
    shape: Shape
    form: Form
    axes: tuple[int, ...] = ()
    may_be_shared: bool = False  # the array may be the same memory as another

    @property
    def type(self) -> TensorType:
        return TensorType(self.dtype, tuple(self.shape[axis] for axis in self.axes))


@dataclass(frozen=True, eq=False)
class Same:
    """The same object on each path."""

    item: Any

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Same):
            return False
        a, b = self.item, other.item
        return a is b or (type(a) is type(b) and is_atom(a) and same_value(a, b))


class Container(NamedTuple):
    """What holds the items of an `Items`. `cls` has the class of a named tuple or an instance."""

    kind: type
    cls: Same | None = None
    keys: tuple[str, ...] = ()  # of a dict, or an instance's attributes and then its slots
    slots: int = 0

    @property
    def is_mutable(self) -> bool:
        return self.kind not in (tuple, Record)

    def made_of(self, parts: Sequence[Any]) -> Any:
        """As a value of the traced program."""
        if self.cls is None:
            return self.real(parts)
        record = current().record(self.cls.item, list(parts))
        if self.kind is Record:
            return record
        entries, count = list(zip(self.keys, parts, strict=True)), len(parts) - self.slots
        return Instance(record.cls, dict(entries[:count]), dict(entries[count:]))

    def real(self, parts: Sequence[Any]) -> Any:
        if self.cls is None:
            return self.kind(zip(self.keys, parts, strict=True) if self.kind is dict else parts)
        if self.kind is Record:
            return tuple.__new__(self.cls.item, parts)
        entries, count = list(zip(self.keys, parts, strict=True)), len(parts) - self.slots
        return real_instance(self.cls.item, dict(entries[:count]), entries[count:])


class Packed(NamedTuple):
    """A list, a dict or an instance that has no other name, and so can cross by value."""

    container: Container
    items: tuple[Any, ...]


@dataclass(frozen=True)
class Items:
    parts: tuple[Pattern, ...]
    container: Container


Option: TypeAlias = Leaf | Same | Items
Pattern: TypeAlias = tuple[Option, ...]  # the options. With none, no path reads the variable


class Origins(NamedTuple):
    """What only the caller knows of a value."""

    is_old: Callable[[Any], bool]  # whether it was there before the paths parted
    shared: Callable[[Traced], Traced | bool]  # whether an array is the same memory as another


def scalar(number: float, dtype: DType) -> Traced:
    return current().constant(np.array(number, dtype))


def leaf_of(x: Traced) -> Leaf:
    is_c_ordered = x.ndim < 2 or (axes := long_axes(x.layout)) == sorted(axes)
    return Leaf(
        x.dtype, x.shape, x.form, tuple(range(x.ndim) if is_c_ordered else order_of(x.layout))
    )


def pattern_of(item: Any, origins: Origins) -> Pattern:
    if item is ABSENT:
        return ()
    if isinstance(item, Variant):
        return join(origins, *(pattern_of(option, origins) for option in item.options))
    if type(item) is tuple:
        item = Packed(Container(tuple), item)
    elif isinstance(item, Record) and item.origin is None:
        item = Packed(Container(Record, Same(item.cls.object)), item.items)
    if isinstance(item, Packed):
        return (Items(tuple(pattern_of(part, origins) for part in item.items), item.container),)
    if origins.is_old(item):
        return (Same(item),)
    if (leaf := as_leaf(Same(item), origins)) is None:
        kind = "object" if isinstance(item, Instance) else type(item).__name__.lower()
        raise Unsupported(f"the {kind} that a loop or a branch makes is used after it")
    return (leaf,)


def as_leaf(option: Option, origins: Origins) -> Leaf | None:
    if not isinstance(option, Same):
        return option if isinstance(option, Leaf) else None
    if isinstance(x := option.item, Traced):
        is_array = x.form is Form.ARRAY
        return leaf_of(x)._replace(may_be_shared=is_array and origins.shared(x) is not False)
    if type(x) in NUMBERS and not (type(x) is int and abs(x) >= 2**63):
        return Leaf(np.dtype(type(x)), (), Form.PYTHON)
    return None


def join(origins: Origins, *patterns: Pattern) -> Pattern:
    options: list[Option] = []
    for new in (option for pattern in patterns for option in pattern):
        for place, old in enumerate(options):
            if (both := _covering(old, new, origins)) is not None:
                options[place] = both
                break
        else:
            options.append(new)
    if len(options) > MAX_OPTIONS:
        raise Unsupported("a variable keeps changing its type or its shape in a loop")
    return tuple(options)


def _covering(a: Option, b: Option, origins: Origins) -> Option | None:
    if isinstance(a, Items) and isinstance(b, Items):
        if (a.container, len(a.parts)) != (b.container, len(b.parts)):
            return None
        pairs = zip(a.parts, b.parts, strict=True)
        return Items(tuple(join(origins, *pair) for pair in pairs), a.container)
    if isinstance(a, Same) and a == b:
        return a
    x, y = as_leaf(a, origins), as_leaf(b, origins)
    if x is None or y is None or x[:4] != y[:4]:
        return None
    return x._replace(may_be_shared=x.may_be_shared or y.may_be_shared)


# The graph values of a pattern are its tag, if it has several options, and then those of each
# option. Scalars of one dtype share a value. An array that may be shared is followed by a flag.


def types_of(pattern: Pattern) -> list[TensorType]:
    kinds = [TensorType(INT64, ())] * (len(pattern) > 1)
    for owner in dict.fromkeys(_owners(pattern)):
        if isinstance(option := pattern[owner], Items):
            kinds += [kind for part in option.parts for kind in types_of(part)]
        elif isinstance(option, Leaf):
            kinds += [option.type, *[TensorType(BOOL, ())] * option.may_be_shared]
    return kinds


def _owners(pattern: Pattern) -> list[int]:
    """For each option, the first that has the same graph values."""
    first: dict[object, int] = {}
    keys = (
        x.dtype.str if isinstance(x, Leaf) and x.form is not Form.ARRAY else None for x in pattern
    )
    return [first.setdefault(key or place, place) for place, key in enumerate(keys)]


def flatten(item: Any, pattern: Pattern, origins: Origins) -> list[Traced | None]:
    """The graph values for an item that fits the pattern. None is for one that nothing reads."""
    if item is ABSENT:
        return [None] * len(types_of(pattern))
    if isinstance(item, Variant):
        *earlier, values = (flatten(option, pattern, origins) for option in item.options)
        for place, others in enumerate(earlier):
            values = [
                select(item.is_option(place), *pair) for pair in zip(others, values, strict=True)
            ]
        return values
    (own,) = pattern_of(item, origins)
    place = next(
        k for k, option in enumerate(pattern) if _covering(option, own, origins) is not None
    )
    owners = _owners(pattern)
    values = [scalar(place, INT64)] if len(pattern) > 1 else []
    for owner in dict.fromkeys(owners):
        option = pattern[owner]
        if owner != owners[place]:
            values += [None] * len(types_of((option,)))
        elif isinstance(option, Items):
            for part, inner in zip(getattr(item, "items", item), option.parts, strict=True):
                values += flatten(part, inner, origins)
        elif isinstance(option, Leaf):
            values += _leaf_values(item, option, origins)
    return values


def _leaf_values(item: Any, leaf: Leaf, origins: Origins) -> list[Traced]:
    if not isinstance(item, Traced):
        return [scalar(item, leaf.dtype)]
    flags = [origins.shared(item)] if leaf.may_be_shared else []
    return [in_c_order(item, leaf), *(scalar(x, BOOL) if type(x) is bool else x for x in flags)]


def select(condition: Traced, yes: Traced | None, no: Traced | None) -> Traced | None:
    if yes is None or no is None or yes.value is no.value:
        return no if yes is None else yes
    return op("where", condition, yes, no)


def filled(values: Sequence[Traced | None], kinds: Sequence[TensorType]) -> list[Traced]:
    def any_value(kind: TensorType) -> Traced:
        one = scalar(1, kind.dtype)
        return op("broadcast", one, shape=kind.shape) if kind.shape else one

    return [any_value(kind) if x is None else x for x, kind in zip(values, kinds, strict=True)]


def in_c_order(x: Traced, leaf: Leaf) -> Traced:
    """The results of `cond` and `while` are in C order, so an array crosses as its transpose."""
    if x.ndim > 1:
        current().orders.is_guarded = True
        current().orders.check_order(x)
    return x if sorted(leaf.axes) == list(leaf.axes) else op("transpose", x, axes=leaf.axes)


def in_own_order(x: Traced, leaf: Leaf) -> Traced:
    if sorted(leaf.axes) != list(leaf.axes):
        x = op("transpose", x, axes=tuple(map(leaf.axes.index, range(x.ndim))))
    return x.in_form(leaf.form)


def unflatten(
    pattern: Pattern, values: Iterator[Traced], lend: Callable[[Traced, Traced], None]
) -> Any:
    """`lend` is told of each array that may be shared, and of its flag."""
    if not pattern:
        return ABSENT
    tag = next(values).in_form(Form.SCALAR) if len(pattern) > 1 else None
    options: list[Any] = []
    for place, (option, owner) in enumerate(zip(pattern, _owners(pattern), strict=True)):
        if isinstance(option, Same):
            options.append(option.item)
        elif isinstance(option, Items):
            parts = tuple(unflatten(part, values, lend) for part in option.parts)
            options.append(option.container.made_of(parts))
        else:
            options.append(in_own_order(next(values) if owner == place else options[owner], option))
            if option.may_be_shared:
                lend(options[-1], next(values))
    return options[0] if tag is None else Variant(tag, tuple(options))
