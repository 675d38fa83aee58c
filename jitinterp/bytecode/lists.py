"""Operand lists, kept end to end in flat pools."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ..errors import ListHandleError

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ListHandle(Generic[T]):
    """A start and a length in the pool that made it."""

    start: int
    length: int
    pool: ListPool[T] = field(repr=False)

    def __len__(self) -> int:
        return self.length


class ListPool(Generic[T]):
    """Holds many lists of one kind. Only the newest can grow, and only until `freeze`."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._items: list[T] = []
        self._frozen = False

    def new(self, items: Iterable[T] = ()) -> ListHandle[T]:
        handle = ListHandle(len(self._items), 0, self)
        for item in items:
            handle = self.append(handle, item)
        return handle

    def append(self, handle: ListHandle[T], item: T) -> ListHandle[T]:
        """The handle of the longer list."""
        self._check_owned(handle)
        if handle.start + handle.length != len(self._items):
            raise ListHandleError(f"cannot add to a list of {self.kind} that does not end its pool")
        if self._frozen:
            raise ListHandleError(f"cannot add to the {self.kind} of a finished Code")
        self._items.append(item)
        return ListHandle(handle.start, handle.length + 1, self)

    def freeze(self) -> None:
        self._frozen = True

    def __getitem__(self, handle: ListHandle[T]) -> tuple[T, ...]:
        self._check_owned(handle)
        return tuple(self._items[handle.start : handle.start + handle.length])

    def _check_owned(self, handle: ListHandle[T]) -> None:
        if handle.pool is not self:
            raise ListHandleError(
                f"a handle to {handle.pool.kind} was used on another pool, of {self.kind}"
            )
