"""Arguments and results that are nested in tuples, named tuples, lists, dicts and dataclasses.

With a `host` the values are those of a traced program, and without one they are real.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ..tracing.foreign import look_into
from ..tracing.python.attributes import class_of
from ..tracing.python.host import Host
from ..tracing.recording.proxies import Assembled, Instance, Outside, Proxy


class Container(NamedTuple):
    parts: dict[Any, Any]
    rebuild: Callable[[dict[Any, Any]], Any]


def open_container(host: Host | None, item: Any) -> Container | None:
    kind, parts = look_into(host, item) if host else (type(item), item)
    if kind is dict:
        return Container(parts, dict)
    if kind in (list, tuple):
        return Container(dict(enumerate(parts)), lambda new: kind(new.values()))
    if issubclass(kind, tuple):
        make = host.recorder.record if host else tuple.__new__
        return Container(dict(enumerate(parts)), lambda new: make(kind, list(new.values())))
    if isinstance(item, Assembled):
        return None
    kind = class_of(item) if isinstance(item, Proxy) else kind
    if not dataclasses.is_dataclass(kind):
        return None
    read = host.attributes.get if host else getattr
    fields = {field.name: read(item, field.name) for field in dataclasses.fields(kind)}
    return Container(fields, lambda new: _with_fields(host, item, new))


def _with_fields(host: Host | None, item: Any, fields: dict[str, Any]) -> Any:
    if host is None:
        twin = copy.copy(item)
    elif isinstance(item, Outside):
        kind = class_of(item)
        entries = host.attributes.get(item, "__dict__") if kind.__dictoffset__ else {}
        twin = Instance(host.world.fixed(kind, kind.__name__), dict(look_into(host, entries)[1]))
    else:
        twin = Instance(item.cls, dict(item.attributes), dict(item.slots))
    for name, value in fields.items():
        if host is None:
            object.__setattr__(twin, name, value)
        else:
            host.attributes.set(twin, name, value, directly=True)
    return twin


def map_leaves(host: Host | None, function: Callable[[Any], Any], tree: Any) -> Any:
    """A copy of `tree` with `function` applied to each leaf. None is no leaf."""
    if tree is None:
        return None
    if (found := open_container(host, tree)) is None:
        return function(tree)
    return found.rebuild({key: map_leaves(host, function, x) for key, x in found.parts.items()})


def leaves(host: Host | None, tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(host, found.append, tree)
    return found


def refilled(host: Host | None, tree: Any, new: Iterable[Any]) -> Any:
    rest = iter(new)
    return map_leaves(host, lambda _: next(rest), tree)


def leaves_like(host: Host | None, model: Any, tree: Any, name: str) -> list[Any]:
    """What `tree` has in the place of each leaf of `model`. A None stands for all below it."""
    if model is None or tree is None:
        return [None] * len(leaves(host, model))
    if (wanted := open_container(host, model)) is None:
        return [tree]
    found = open_container(host, tree)
    if found is None or found.parts.keys() != wanted.parts.keys():
        given = f"has the parts {list(found.parts)}" if found else "is not a container"
        raise TypeError(f"{name} must have the parts {list(wanted.parts)}, but it {given}")
    return [
        leaf
        for key, part in wanted.parts.items()
        for leaf in leaves_like(host, part, found.parts[key], f"{name}[{key!r}]")
    ]
