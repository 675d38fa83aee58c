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

    def walk(item: Any) -> Structure:
        kind, parts = look_into(item)
        if item is None:
            return Structure(kind)
        if kind is dict:
            return Structure(kind, tuple(parts), tuple(map(walk, parts.values())))
        if kind in (list, tuple) or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
            return Structure(kind, (), tuple(map(walk, parts)))
        leaves.append(item)
        return Structure(None)

    return leaves, walk(tree)


def unflatten(
    structure: Structure,
    leaves: Iterable[Any],
    make_record: Callable[[Any, list[Any]], Any] = tuple.__new__,
) -> Any:
    remaining: Iterator[Any] = iter(leaves)

    def build(part: Structure) -> Any:
        if part.kind is None or part.kind is type(None):
            return part.kind() if part.kind else next(remaining)
        children = list(map(build, part.children))
        if part.kind is dict:
            return dict(zip(part.keys, children, strict=True))
        return (
            part.kind(children) if part.kind in (list, tuple) else make_record(part.kind, children)
        )

    return build(structure)
