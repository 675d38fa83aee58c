"""A binding: where a graph's inputs come from, and how its outputs become the call's result.

The result is a template. A part that appears twice in one is built once, so `return y, y` gives
one object twice.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias

from jitinterp_ir import Array

from .guards import Guard


@dataclass(frozen=True, eq=False)
class Output:
    """An output of the graph, as an array or as a NumPy scalar."""

    index: int
    scalar: bool = False


@dataclass(frozen=True, eq=False)
class Found:
    """The very object that a guard read."""

    guard: int


@dataclass(frozen=True, eq=False)
class Fixed:
    value: Any


@dataclass(frozen=True, eq=False)
class Pack:
    """A tuple."""

    items: tuple[Template, ...]


@dataclass(frozen=True, eq=False)
class Apply:
    """`function(*arguments)`, for a builtin such as `list` or `float`."""

    function: Callable[..., Any]
    arguments: Pack
    may_fail: bool = False  # for some values, which then drops the run


@dataclass(frozen=True, eq=False)
class Commit:
    """The `result`, once each effect has been performed. All their arguments are built first.

    Each of the `checks` is a tuple of what the run has read from a container, and a tuple of what
    that has now. If another thread has changed it in between, the run is dropped.
    """

    result: Template
    effects: tuple[Apply, ...]
    checks: tuple[tuple[Template, Template], ...] = ()


def rebased(now: Any, old: Any, new: Any) -> Any:
    """A total that the run has taken from `old` to `new`, with what another thread has added."""
    return new if now is old or type(now) not in (type(old), type(new)) else now + (new - old)


class Changed(Exception):
    """A check of a `Commit` has failed."""


@dataclass(frozen=True, eq=False)
class HandOver:
    """What another function gives for the call's arguments. Only a native program has this."""

    usual: Callable[..., Any]
    occasional: Callable[..., Any]  # takes one call in `HAND_OVER_PERIOD`
    is_fallback: bool


Template: TypeAlias = Output | Found | Fixed | Pack | Apply | Commit | HandOver


DECLINED = Fixed(None)  # the result of a segment that leaves a call to the driver


def apply(function: Callable[..., Any], *arguments: Template) -> Apply:
    return Apply(function, Pack(arguments))


def parts_of(template: Template | None) -> Iterator[Template]:
    """Each part of a template, once."""
    seen: set[Template] = set()
    pending = [] if template is None else [template]
    while pending:
        if (part := pending.pop()) not in seen:
            seen.add(part)
            yield part
            if isinstance(part, Pack | Apply):
                pending += part.items if isinstance(part, Pack) else [part.arguments]
            elif isinstance(part, Commit):
                pending += [part.result, *part.effects, *chain(*part.checks)]


@dataclass(frozen=True)
class Binding:
    """`inputs` gives the guard of each graph input. With no `result`, the plain function runs."""

    guards: tuple[Guard, ...]
    inputs: tuple[int, ...]
    result: Template | None


def may_fail_late(template: Template | None) -> bool:
    """Whether a run can still be dropped while its result is built."""
    return any(
        (isinstance(part, Commit) and bool(part.checks))
        or (isinstance(part, Apply) and part.may_fail)
        for part in parts_of(template)
    )


def build(template: Template, objects: Sequence[Any], outputs: Sequence[Array]) -> Any:
    """Fill in a template in Python. The native loop has instructions for the same."""
    built: dict[Template, Any] = {}

    def make(part: Template) -> Any:
        if part not in built:
            match part:
                case Output(index, scalar):
                    built[part] = outputs[index][()] if scalar else outputs[index]
                case Found(guard):
                    built[part] = objects[guard]
                case Fixed(value):
                    built[part] = value
                case Pack(items):
                    built[part] = tuple(map(make, items))
                case Apply(function, arguments):
                    built[part] = function(*make(arguments))
                case Commit(result, effects, checks):
                    built[part] = make(result)
                    arguments = Pack(tuple(effect.arguments for effect in effects))
                    make(arguments)
                    if any([*map(id, make(a))] != [*map(id, make(b))] for a, b in checks):
                        raise Changed
                    make(Pack(effects))
        return built[part]

    return make(template)
