"""`Workspace`: the named values that ops read and write."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any


class Workspace(MutableMapping[str, Any]):
    """A thread-safe mapping from names to values, called blobs.

    A child sees its parent's blobs, and a write to a name that the parent has goes there. Other
    writes are local.
    """

    def __init__(self, blobs: Mapping[str, Any] | Iterable[tuple[str, Any]] = ()) -> None:
        self._blobs: dict[str, Any] = {}
        self._parent: Workspace | None = None
        self._forwarded: dict[str, str] = {}
        self._lock = threading.RLock()  # one for a whole family, so that `bind` is atomic
        self.update(blobs)

    def child(self, forward: Mapping[str, str] | None = None) -> Workspace:
        """A new child. `forward` maps names in the child to other names in this workspace."""
        child = Workspace()
        child._parent, child._lock, child._forwarded = self, self._lock, dict(forward or {})
        for name, target in child._forwarded.items():
            check_name(name)
            if target not in self:
                raise KeyError(f"cannot forward {name!r} to {target!r}, which is not a blob")
        return child

    def set_local(self, name: str, value: Any) -> None:
        """Make a blob here, which hides any that a parent has under this name."""
        check_name(name)
        with self._lock:
            self._blobs[name] = value

    def read(self, names: Sequence[str]) -> list[Any]:
        """Several blobs, as they are at one moment."""
        return self._read(checked_names(names, "names"))

    def bind(self, names: Sequence[str], values: Sequence[Any]) -> None:
        """Write several blobs at one moment."""
        names, values = checked_names(names, "names"), list(values)
        if len(names) != len(values):
            raise ValueError(f"there are {len(names)} names, {names}, but {len(values)} values")
        self._bind(names, values)

    # A run calls these two for each op, whose names were checked when it was added.

    def _read(self, names: Sequence[str]) -> list[Any]:
        find = self._blobs.__getitem__ if self._parent is None else self.__getitem__
        with self._lock:
            return [find(names[0])] if len(names) == 1 else [*map(find, names)]

    def _bind(self, names: Sequence[str], values: Sequence[Any]) -> None:
        if len(names) == len(values) == 1 and self._parent is None:
            self._blobs[names[0]] = values[0]  # which is atomic as it is, and the usual case
            return
        with self._lock:
            for name, value in zip(names, values, strict=True):
                owner, own_name = (self, name) if name in self._blobs else self.home(name)
                owner._blobs[own_name] = value

    def home(self, name: str) -> tuple[Workspace, str]:
        """The workspace that a write to `name` goes to, and the blob's name there."""
        if name in self._blobs or self._parent is None:
            return self, name
        owner, own_name = self._parent.home(self._forwarded.get(name, name))
        return (
            (owner, own_name)
            if own_name in owner._blobs or name in self._forwarded
            else (self, name)
        )

    @property
    def parent(self) -> Workspace | None:
        return self._parent

    @property
    def root(self) -> Workspace:
        return self if self._parent is None else self._parent.root

    def __getitem__(self, name: str) -> Any:
        with self._lock:
            owner, own_name = self.home(name)
            if own_name not in owner._blobs:
                raise KeyError(name)
            return owner._blobs[own_name]

    def __setitem__(self, name: str, value: Any) -> None:
        check_name(name)
        self._bind([name], [value])

    def __delitem__(self, name: str) -> None:
        with self._lock:
            if name not in self._blobs and name in self:
                raise KeyError(f"{name!r} is a parent's blob, which a child cannot delete")
            del self._blobs[name]

    def snapshot(self) -> dict[str, Any]:
        """Every visible blob, as it is at one moment. No array is copied."""
        with self._lock:
            inherited = self._parent.snapshot() if self._parent is not None else {}
            seen = {name: x for name, x in inherited.items() if name not in self._forwarded}
            seen |= {name: inherited[to] for name, to in self._forwarded.items() if to in inherited}
            return seen | self._blobs

    def __iter__(self) -> Iterator[str]:
        return iter(self.snapshot())

    def __len__(self) -> int:
        return len(self.snapshot())

    def __repr__(self) -> str:
        return f"<Workspace of {', '.join(map(repr, self)) or 'no blobs'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Workspace, (self.snapshot(),)

    def __eq__(self, other: object) -> bool:
        """Two workspaces with equal blobs are still two places."""
        return other is self if isinstance(other, Workspace) else super().__eq__(other)

    __hash__ = object.__hash__


def check_name(name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"a blob's name must be a string, not {name!r}")


def checked_names(names: Iterable[str], role: str) -> list[str]:
    if isinstance(names, str):
        raise TypeError(f"{role} must be a list of names: write [{names!r}]")
    if type(names) in (set, frozenset) or not isinstance(names, Iterable):  # a set has no order
        raise TypeError(f"{role} must be a list of names, not {names!r}")
    names = list(names)
    for name in names:
        check_name(name)
    return names
