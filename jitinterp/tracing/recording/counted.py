"""Iterators that can give their item for any pass, which is what a compiled `for` loop needs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from .recorder import current
from .traced import Traced

Count: TypeAlias = int | Traced


@dataclass(eq=False)
class Counted:
    """Its passes are numbered from 0, and `done` of them are over. A count may be negative."""

    count: Callable[[], Count]
    item: Callable[[Count], Any]
    sources: tuple[Any, ...] = ()  # the values of the program that it refers to
    done: int = 0

    @classmethod
    def over(cls, x: Traced) -> Counted:
        """Each row is read when its turn comes."""
        count = current().size(x.shape[0])
        return cls(lambda: count, x.__getitem__, (x,))

    def backwards(self) -> Counted:
        count = self.count()
        return Counted(lambda: count, lambda k: self.item(count - 1 - k), self.sources)

    def __iter__(self) -> Counted:
        return self

    def __next__(self) -> Any:
        if self.__length_hint__() <= 0:
            self.count = lambda: 0  # a list that grows later does not revive it
            raise StopIteration
        self.done += 1
        return self.item(self.done - 1)

    def __length_hint__(self) -> int:
        count = self.count()
        if isinstance(count, Traced):
            known = current().concrete(count)
            self.count, count = (lambda: known) if self.is_settled else self.count, known
        return max(int(count) - self.done, 0)

    @property
    def is_settled(self) -> bool:
        """Whether the count is the same at each pass, as it is for all but a list."""
        return all(isinstance(source, Traced) for source in self.sources)
