"""`Step`: how often, and in what way, its children run."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np

from ..errors import PlanError
from .ops import OpList

MAX_COUNT = 2**63 - 1
MAX_INSTANCES = 4096


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Step:
    """Runs its children, which are nets and steps. docs/plans.md explains the fields."""

    children: tuple[OpList | Step, ...]
    name: str | None = None
    num_iter: int | None = None
    should_stop_blob: str | None = None
    only_once: bool = False
    concurrent_substeps: bool = False
    num_concurrent_instances: int = 1
    create_workspace: bool = False
    run_every_ms: float | None = None

    def __init__(
        self,
        *children: OpList | Step,
        name: str | None = None,
        num_iter: int | None = None,
        should_stop_blob: str | None = None,
        only_once: bool = False,
        concurrent_substeps: bool = False,
        num_concurrent_instances: int = 1,
        create_workspace: bool = False,
        run_every_ms: float | None = None,
    ) -> None:
        given = locals()
        vars(self).update({field.name: given[field.name] for field in fields(self)})
        for child in children:
            if not isinstance(child, OpList | Step):
                raise TypeError(f"a step's children are nets and steps, not {child!r}")
        if problem := self._problem():
            raise PlanError(f"step {self.label!r}: {problem}")

    @property
    def label(self) -> str:
        """Its name, or for messages one that is made of its children's."""
        names = (x.name if isinstance(x, OpList) else x.label for x in self.children[:3])
        return str(self.name or f"({', '.join(names)}{', ...' * (len(self.children) > 3)})"[:80])

    @property
    def options(self) -> dict[str, object]:
        """The fields that differ from their defaults, apart from the children."""
        given = ((field, getattr(self, field.name)) for field in fields(self)[1:])
        return {field.name: value for field, value in given if value != field.default}

    def _problem(self) -> str | None:
        for field in ("name", "should_stop_blob"):
            if not isinstance(getattr(self, field), str | None):
                return f"{field} must be a string, not {getattr(self, field)!r}"
        for field in ("only_once", "concurrent_substeps", "create_workspace"):
            if not isinstance(getattr(self, field), numbers.Integral | np.bool):
                return f"{field} must be True or False, not {getattr(self, field)!r}"
        if self.num_iter is not None and not _is_count(self.num_iter, 0, MAX_COUNT):
            return f"num_iter must be a whole number from 0, not {self.num_iter!r}"
        if not _is_count(count := self.num_concurrent_instances, 1, MAX_INSTANCES):
            return f"num_concurrent_instances must be from 1 to {MAX_INSTANCES}, not {count!r}"
        if (interval := self.run_every_ms) is not None:
            is_number = isinstance(interval, numbers.Real) and not isinstance(interval, bool)
            if not (is_number and 0 < interval < math.inf):
                return f"run_every_ms must be a positive number, not {interval!r}"
        if self.should_stop_blob is None:
            return "only_once needs a should_stop_blob" if self.only_once else None
        if self.num_iter is not None:
            return "it has both num_iter and a should_stop_blob"
        if all(map(is_reporter, self.children)):
            return "it has a should_stop_blob, but no child to run"
        return None

    def __repr__(self) -> str:
        options = ", ".join(f"{key}={x!r}" for key, x in self.options.items() if key != "name")
        head = " ".join(filter(None, ["step", self.name, options and f"({options})"]))
        return "\n  ".join([head, *(line for x in self.children for line in repr(x).split("\n"))])


def _is_count(value: object, low: int, high: int) -> bool:
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    return is_whole and low <= int(value) <= high  # type: ignore[call-overload]


def is_reporter(child: OpList | Step) -> bool:
    return isinstance(child, Step) and child.run_every_ms is not None


def walk(child: OpList | Step) -> Iterator[OpList | Step]:
    """It, and every step and net under it."""
    yield child
    for inner in child.children if isinstance(child, Step) else ():
        yield from walk(inner)
