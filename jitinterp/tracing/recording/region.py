"""A branch or a loop body that is being recorded as a subgraph."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from jitinterp_ir import Array, Value

from .traced import Traced


class Contents(NamedTuple):
    """What a write changes in an array's `Traced`."""

    root: Traced
    value: Value
    example: Array
    fixed: bool
    version: int

    @classmethod
    def of(cls, root: Traced) -> Contents:
        return cls(root, root.value, root.layout, root.fixed, root.version)

    def restore(self) -> None:
        self.root.set(self.value, self.example, self.fixed)
        self.root.version = self.version


@dataclass(eq=False)
class Region:
    """`written` has, by id, the outer arrays that it has written, as they were before.

    It is None where such writes are refused, as in the functions that `cond` and `scan` call.
    """

    written: dict[int, Contents] | None = None
    is_closed: bool = False
    loop_depth: int = 0
