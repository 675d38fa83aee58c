"""Nested tuples, named tuples, lists and dicts, taken apart into leaves and put together again."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple


class Structure(NamedTuple):
    """`kind` is a container's class, NoneType for None, or None for a leaf."""

    kind: type | None
    keys: tuple[Any, ...] = ()
    children: tuple["Structure", ...] = ()


def _as_is(item: Any) -> tuple[type, Any]:
    return type(item), item


def flatten(
    tree: Any, look_into: Callable[[Any], tuple[type, Any]] = _as_is
) -> tuple[list[Any], Structure]:
    """`look_into` gives an item's class, and the plain container of its parts if it has any."""
    leaves: list[Any] = []
    return leaves, _walk(tree, look_into, leaves)


def unflatten(
    structure: Structure,
    leaves: Iterable[Any],
    make_record: Callable[[Any, list[Any]], Any] = tuple.__new__,
) -> Any:
    return _build(structure, iter(leaves), make_record)


# Not closures: one that calls itself is a cycle, which would keep the leaves alive.


def _walk(item: Any, look_into: Callable[[Any], tuple[type, Any]], leaves: list[Any]) -> Structure:
    kind, parts = look_into(item)
    if item is None:
        return Structure(kind)
    if kind in (dict, list, tuple) or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        keys, values = (tuple(parts), parts.values()) if kind is dict else ((), parts)
        return Structure(kind, keys, tuple([_walk(part, look_into, leaves) for part in values]))
    leaves.append(item)
    return Structure(None)


def _build(part: Structure, leaves: Iterator[Any], make_record: Callable[..., Any]) -> Any:
    if part.kind is None or part.kind is type(None):
        return part.kind() if part.kind else next(leaves)
    children = [_build(child, leaves, make_record) for child in part.children]
    if part.kind is dict:
        return dict(zip(part.keys, children, strict=True))
    return part.kind(children) if part.kind in (list, tuple) else make_record(part.kind, children)
