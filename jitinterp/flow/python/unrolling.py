"""Stops unrolling a loop that cannot be kept as one, if it is long or if its passes branch.

CPython then runs the loop, and one trace of a pass serves all of them.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass
from inspect import CO_GENERATOR
from typing import Any, NamedTuple, Protocol

from ...tracing.python.host import Host
from ...tracing.recording.budget import MAX_OPS, TooLong
from ...tracing.recording.counted import Counted
from ...tracing.recording.plain import ITERATORS
from ...tracing.recording.traced import Traced
from ...tracing.stops import LoopInPython
from .choices import MAX_UNROLLED_COST, Site
from .control_graph import ControlGraph
from .stop_flags import Watch

MIN_PASSES, MAX_BRANCHES = 8, 32
MAX_COST_IN_A_GENERATOR = 2 * MAX_UNROLLED_COST
_OF_A_LIST = type(iter([0]))


class Costs(NamedTuple):
    """What a trace has so far."""

    spent: int
    branches: int
    large_ops: int

    @classmethod
    def of(cls, host: Host) -> Costs:
        return cls(host.budget.spent, host.budget.branches, host.recorder.lazy.count)


@dataclass
class OpenLoop:
    """A loop that the frame is in."""

    header: int
    before: Costs
    count: int | None = None  # of its passes, if that is a constant
    expected: int | None = None  # the same in this call, if the loop says
    passes: int = 0
    can_roll: bool = True
    watch: Watch | None = None  # while it is being rolled


class LoopingFrame(Protocol):
    """A frame, as far as this module knows."""

    position: int
    graph: ControlGraph
    loop_iterators: dict[int, Any]

    @property
    def host(self) -> Any: ...
    def site(self, position: int) -> Site: ...


def check(frame: LoopingFrame, loop: OpenLoop) -> None:
    """Passes on large arrays are worth more, since they fuse."""
    host = frame.host
    if loop.can_roll or loop.passes <= MIN_PASSES or not _may_split(frame):
        return
    now = Costs.of(host)
    cost = max(
        (now.spent - each.before.spent) * (each.passes + _left(owner, each)) // each.passes
        for owner in host.frames
        for each in owner.open_loops
    )
    is_long = cost > MAX_UNROLLED_COST and now.large_ops == loop.before.large_ops
    if any(each.function.code.co_flags & CO_GENERATOR for each in host.frames):
        if not (is_long and cost > MAX_COST_IN_A_GENERATOR):  # which no driver can take in parts
            return
    elif not (is_long or now.branches - loop.before.branches > MAX_BRANCHES):
        return
    iterator = frame.loop_iterators.get(loop.header)
    frame.position = 1 + (frame.graph.ends[loop.header] if iterator is None else loop.header)
    if refusal := host.choices.unrolled.get(frame.site(loop.header)):
        is_endless = is_long and iterator is None
        if refusal.deserves_a_warning and (is_endless or cost > MAX_OPS):
            raise TooLong(refusal.cause, refusal.remedy)
        raise LoopInPython(refusal.cause)
    if cost > MAX_OPS and type(iterator) is not _OF_A_LIST:
        raise TooLong.of_a_loop()
    raise LoopInPython("it goes through Python's own objects")


def _may_split(frame: LoopingFrame) -> bool:
    host = frame.host
    is_whole = host.recorder.tapes or host.recorder.region
    return bool(host.choices.may_split and host.may_structure and not is_whole)


def _left(frame: LoopingFrame, loop: OpenLoop) -> int:
    """Its passes, as far as that is known without a guard."""
    iterator: Any = frame.loop_iterators.get(loop.header)
    if isinstance(iterator, Counted):
        count = iterator.count()
        return int(count.example if isinstance(count, Traced) else count) - iterator.done
    return operator.length_hint(iterator) if type(iterator) in ITERATORS else 0
