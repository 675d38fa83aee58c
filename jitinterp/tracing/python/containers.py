"""Reading and changing lists, dicts, tuples and sets: the function's own, and those outside."""

import gc
import operator
from collections import OrderedDict, deque
from collections.abc import Iterator
from types import MappingProxyType
from typing import Any

import numpy as np

from ...calls.guards import MISSING, Check, Read
from ..recording.plain import COLLECTIONS, FROZEN_DICTS, is_atom, is_plain
from ..recording.proxies import Bound, Flags, Outside, Proxy, Record
from ..recording.rules import adopt, handles, substitute
from ..recording.traced import Form, Traced
from ..stops import Raised, Unsupported, vouched
from .attributes import CONSTRUCTORS, class_of, unusable
from .frame import Generator
from .host import Host
from .number_lists import as_numbers, is_numeric_list
from .special import python_method, run_builtin

_VIEWS = ("items", "keys", "values")
_SEARCHES = ("count", "index", "remove")


def is_container(item: Any) -> bool:
    return isinstance(item, Outside) and type(item.object) in (list, dict)


def is_deque(item: Any) -> bool:
    return isinstance(item, Outside) and type(item.object) is deque


def inherits(host: Host, item: Any, name: str, *bases: type) -> bool:
    """Whether `item` is from outside, and has the special method of one of `bases`."""
    if not isinstance(item, Outside) or not issubclass(class_of(item), bases):
        return False
    entry = host.attributes.in_class(class_of(item), name)
    entry = host.world.pin(entry).object if isinstance(entry, Outside) else entry
    return any(entry is getattr(base, name, MISSING) for base in bases)


def _behind(host: Host, item: Any) -> Any:
    """A copy of a frozendict, or the dict of a MappingProxyType, which only the collector sees."""
    if isinstance(item, Outside) and type(item.object) in FROZEN_DICTS:
        world, label = host.world, item.label
        guard = world.read(Read.ATTRIBUTE, item.guard, "__getnewargs__", label)
        guard = world.read(Read.RESULT, guard, None, label)
        return world.value(world.read(Read.TUPLE_ITEM, guard, 0, label))
    if isinstance(item, Outside) and type(item.object) is MappingProxyType:
        (shown,) = gc.get_referents(item.object)
        if type(shown) is dict:
            return host.world.known(shown, host.world.pin(item).label)
    return item


def opened(host: Host, item: Any, name: str = "") -> Any:
    """A list, a dict or a tuple in place of a proxy for one. It is for reading only.

    An instance of a subclass is opened too, if it inherits the special method `name`.
    """
    item = _behind(host, item) if name else item
    if is_container(item) or (name and inherits(host, item, name, list, dict, OrderedDict)):
        return host.world.contents(item)
    return item.items if isinstance(item, Record) else item


def followed(host: Host, item: Any, name: str) -> Any:
    """As `opened`, for an iterator, which sees what the function stores later."""
    if is_deque(item):
        copy = list(host.world.contents(item))
    elif (copy := opened(host, item, name)) is item or not isinstance(item, Outside):
        return copy
    shown = _behind(host, item)
    host.world.pending.mirror(shown.object if isinstance(shown, Outside) else None, copy)
    return copy


def as_entries(host: Host, item: Any) -> Any:
    """The argument of `dict` or of `dict.update`, which may be a mapping or give pairs."""
    if not isinstance(item, Proxy) or isinstance(item, Generator):
        return item
    if inherits(host, item, "__iter__", dict):
        return host.world.contents(item)  # type: ignore[arg-type]
    if not host.call(hasattr, item, "keys"):
        return item
    keys = host.call(iter, host.call(host.attributes.get(item, "keys")))
    return {key: host.call(operator.getitem, item, key) for key in keys}


@handles(len)
def _len(host: Host, _: Any, item: Any) -> Any:
    if (method := python_method(host, item, "len")) is not MISSING:
        if (length := host.call(operator.index, host.call(method))) < 0:
            raise ValueError("__len__() should return >= 0")
        return length
    if inherits(host, item, "__len__", list) or is_deque(item):
        return _length(host, item)
    if inherits(host, item, "__len__", dict):
        return len(host.world.keys(item))
    if isinstance(item := opened(host, item, "__len__"), Proxy):
        raise unusable(item)
    return MISSING if isinstance(item, Traced) else vouched(len, item)


def _length(host: Host, sequence: Outside) -> Any:
    """That of a list which the function itself resizes is an input."""
    world, label = host.world, f"len({sequence.label})"
    resizing = world.pending.resizings.get(id(sequence.object))
    if resizing and resizing.whole is not None:
        world.pending.writers.append(sequence.guard)
        return len(resizing.whole)
    if sequence.label not in world.history.resized and (numbers := as_numbers(host, sequence)):
        return host.recorder.size(numbers.array.shape[0])
    if not is_deque(sequence) and sequence.label not in world.history.resized:
        return world.length(sequence)
    if sequence.label in world.history.resized:
        world.history.changed.add((label, "int"))
    kind = deque if is_deque(sequence) else list
    length = world.called(kind.__len__, sequence.guard, label=label)
    if resizing:
        length = host.call(operator.add, length, host.call(len, resizing.tail))
    if resizing and kind is deque:
        limit = world.get(Read.ATTRIBUTE, sequence, "maxlen", f"{sequence.label}.maxlen")
        return length if limit is None else host.call(min, length, limit)
    return length


def _at_any_length(host: Host, sequence: Outside, index: int) -> Any:
    """An item of a list that the function appends to, or MISSING if its length must be known."""
    world = host.world
    resizing = world.pending.resizings.get(id(sequence.object))
    tail = resizing.tail if resizing else []
    is_any_length = sequence.label in world.history.resized or is_numeric_list(host, sequence)
    if not is_any_length or type(tail) is not list:
        return MISSING
    if (resizing and resizing.whole is not None) or any(
        place.owner.object is sequence.object for place in world.pending.places
    ):
        return MISSING
    if -len(tail) <= index < 0:
        world.pending.writers.append(sequence.guard)
        return tail[index]
    index += len(tail) * (index < 0)
    return world.get(Read.LIST_ITEM, sequence, index, f"{sequence.label}[{index}]")


@handles(operator.getitem)
def _getitem(host: Host, _: Any, container: Any, key: Any) -> Any:
    if isinstance(container, Traced):
        return MISSING
    if isinstance(container, Flags) and type(key) is str and key.isupper():
        return host.attributes.get(container, key.lower())
    if (method := python_method(host, container, "getitem")) is not MISSING:
        return host.call(method, key)
    if isinstance(key, Traced) and key.form is Form.ARRAY:
        raise Unsupported(f"it indexes a {class_of(container).__name__} with an array")
    if inherits(host, container := _behind(host, container), "__getitem__", dict):
        return _subscript(host, dict.__getitem__, container, key)
    if isinstance(key, Traced) and key.dtype.kind == "i" and not key.fixed:
        if numbers := as_numbers(host, container):
            return numbers.item(key)
    key = substitute(key, host.recorder.concrete)
    if isinstance(key, Proxy | Traced) and type(container) is not dict:
        key = operator.index(key)
    if inherits(host, container, "__getitem__", list) and type(key) is int:
        if (item := _at_any_length(host, container, key)) is not MISSING:
            return item
        return host.world.item(
            container, vouched(range(host.world.length(container)).__getitem__, key)
        )
    if is_deque(container):
        return vouched(operator.getitem, host.world.contents(container), key)
    if isinstance(container := opened(host, container, "__getitem__"), Proxy):
        raise unusable(container)
    return vouched(operator.getitem, container, key)


@handles(dict.__getitem__)
def _subscript(host: Host, _: Any, mapping: Any, key: Any) -> Any:
    if not isinstance(mapping, Outside):
        return host.call(operator.getitem, mapping, key)
    found = host.world.entry(mapping, key)
    if found is not MISSING:
        return found
    if (method := host.attributes.special(mapping, "__missing__")) is not MISSING:
        return host.call(method, key)
    raise Raised(KeyError())


@handles(operator.contains)
def _contains(host: Host, _: Any, container: Any, item: Any) -> Any:
    if (method := python_method(host, container, "contains")) is not MISSING:
        return host.call(bool, host.call(method, item))
    if inherits(host, container := _behind(host, container), "__contains__", dict):
        return host.world.entry(container, item) is not MISSING
    if isinstance(container, Outside) and class_of(container) is set and is_plain(container.object):
        host.world.check(Check.EQUAL, container.guard, container.object.copy())
        container = container.object
    if isinstance(container := opened(host, container, "__contains__"), Proxy):
        raise unusable(container)
    if isinstance(container, Traced):
        return host.call(bool, host.call(host.attributes.get(container == item, "any")))
    if type(container) in (list, tuple) and all(_is_from_outside(x) for x in (item, *container)):
        return any(host.call(operator.is_, part, item) or part == item for part in container)
    refuse_shared_nans(host, item, container)
    return run_builtin(operator.contains, container, item)


def _is_from_outside(item: Any) -> bool:
    return isinstance(item, Traced) and item.guard is not None


def refuse_shared_nans(host: Host, a: Any, b: Any) -> None:
    """Containers take a NaN for equal to that very object, and a trace does not know identities."""
    sides = [list(_possible_nans(side)) for side in (a, b)]
    if not all(sides) or not any(isinstance(x, Traced) for side in sides for x in side):
        return
    for x in min(sides, key=lambda side: (not all(isinstance(x, Traced) for x in side), len(side))):
        is_nan = host.call(np.any, host.call(np.isnan, x)) if isinstance(x, Traced) else None
        if is_nan is None or host.recorder.branch(is_nan, "an item is not NaN"):
            raise Unsupported("it compares containers that hold a NaN", "Compare the items")


def _possible_nans(item: Any) -> Iterator[Any]:
    if isinstance(item, Traced):
        yield from [item] if item.dtype.kind in "fc" else []
    elif type(item) in (float, complex):
        yield from [item] if item != item else []
    elif isinstance(item, Record):
        yield from _possible_nans(item.items)
    elif type(item) in COLLECTIONS:
        for part in item.values() if type(item) is dict else item:
            yield from _possible_nans(part)


@handles(list.copy, list.count, list.index, tuple.count, tuple.index)
@handles(dict.copy, dict.get, dict.items, dict.keys, dict.values)
@handles(OrderedDict.items, OrderedDict.keys, OrderedDict.values)
def _read_container(host: Host, function: Any, container: Any, *args: Any) -> Any:
    kind = function.__objclass__
    if function.__name__ in _SEARCHES:
        refuse_shared_nans(host, args[:1], opened(host, container))
    if not isinstance(container, Outside) or not issubclass(class_of(container), kind):
        return run_builtin(function, opened(host, container), *args)
    if function is dict.get:
        found = host.world.entry(container, args[0])
        return dict.get({}, None, *args[1:]) if found is MISSING else found
    if kind is dict and issubclass(class_of(container), OrderedDict):
        raise unusable(container)  # it has two orders
    contents = host.world.contents(container)
    if function.__name__ in _VIEWS:
        host.world.pending.mirror(container.object, contents)
    return run_builtin(getattr(type(contents), function.__name__), contents, *args)


_READERS = ("get", *_VIEWS)


@handles(MappingProxyType.copy)
@handles(*(getattr(kind, name) for kind in (MappingProxyType, *FROZEN_DICTS) for name in _READERS))
def _read_through(host: Host, function: Any, view: Any, *args: Any) -> Any:
    if (shown := _behind(host, view)) is view:
        raise unusable(view)
    return host.call(getattr(dict, function.__name__), shown, *args)


def with_safe_key(kwargs: dict[str, Any]) -> dict[str, Any]:
    """A builtin must not call `key` behind the tracer's back."""
    return kwargs if kwargs.get("key") is None else {**kwargs, "key": Bound(kwargs["key"], ())}


def call_plain_method(
    host: Host, method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """A method of a plain value, or of a container that the function itself made."""
    owner, name = method.__self__, method.__name__
    if type(owner) is dict and name == "update":
        args = tuple(as_entries(host, item) for item in args)
    if type(owner) in (list, tuple) and name in _SEARCHES:
        refuse_shared_nans(host, args[:1], owner)
    if type(owner) in COLLECTIONS or name in CONSTRUCTORS:
        return method(*args, **with_safe_key(kwargs) if type(owner) is list else kwargs)
    if name == "join":
        args = tuple(list(item) for item in args)
    if not is_atom(owner) or not is_plain((args, kwargs)):
        raise Unsupported(f"it calls {type(owner).__name__}.{name} on a traced value")
    return adopt(vouched(method, *args, **kwargs))
