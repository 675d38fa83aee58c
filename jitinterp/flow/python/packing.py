"""Lets a list, a dict or an instance leave a pass or a branch as its items, as a tuple does.

The code after it gets a new one. Nothing can tell, as long as no other name had the old.
"""

from collections.abc import Callable, Iterable
from typing import Any

from ...tracing.recording.proxies import Instance, Outside
from .patterns import Container, Packed, Same, Variant
from .state import Holder, Ownership

MAX_ITEMS = 32


def sole_references(ownership: Ownership, frames: Iterable[Holder]) -> Callable[[Any], bool]:
    """Tells whether just one place refers to an object. A caller may still hold an argument."""
    counts = ownership.references.counts
    given = {id(x) for frame in frames for x in frame.arguments}
    return lambda item: counts[id(item)] <= 1 and id(item) not in given


def packed(item: Any, may_move: Callable[[Any], bool]) -> Any:
    """`item`, with a `Packed` for each container in it that may move."""
    kind = type(item)
    if kind not in (tuple, list, dict, Instance, Variant) or not may_move(item):
        return item
    if kind is tuple or kind is Variant:
        old = item if kind is tuple else item.options
        new = tuple(packed(part, may_move) for part in old)
        if all(a is b for a, b in zip(old, new, strict=True)):
            return item
        return new if kind is tuple else Variant(item.tag, new)
    if kind is list:
        container, parts = Container(list), item
    else:
        tables = [item] if kind is dict else [item.attributes, item.slots]
        keys = tuple(key for table in tables for key in table)
        if any(type(key) is not str for key in keys) or not all(map(may_move, tables)):
            return item
        container = Container(dict, keys=keys)
        if kind is Instance:
            container = Container(Instance, Same(item.cls.object), keys, len(item.slots))
        parts = [part for table in tables for part in table.values()]
    if len(parts) > MAX_ITEMS:
        return item
    return Packed(container, tuple(packed(part, may_move) for part in parts))


def has_packed(item: Any) -> bool:
    parts = item if type(item) is tuple else item.options if isinstance(item, Variant) else ()
    return isinstance(item, Packed) or any(map(has_packed, parts))


def is_an_object(item: Any) -> bool:
    return type(item) in (list, dict) or isinstance(item, Instance | Outside)
