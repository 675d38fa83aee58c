"""Finds how far a segment should go, and traces it.

A survey goes on until something cannot be compiled. The segment then ends just after its last array
work, since CPython does the rest as fast, and with no guard.
"""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ..calls.binding import DECLINED
from ..flow.python.choices import Choices
from ..flow.python.merging import RegionFailed
from ..flow.python.retracing import record
from ..tracing.recording.results import CannotLeave
from ..tracing.recording.world import History
from ..tracing.stops import NeedsPlainRun, PythonOnly, Unsupported
from ..tracing.tracer import Recording, only_guards
from .driver import Driver
from .frame import Boundary, Route, SegmentInterpreter
from .points import Point

MIN_WORK = 2.0
MAX_SURVEYS = 12  # for one trace
ERRORS_BEFORE_A_BARRIER = 3


@dataclass
class Barriers:
    """The instructions of one function that are left to CPython, each with the reason."""

    reasons: dict[int, Unsupported] = field(default_factory=dict)
    errors: Counter[int] = field(default_factory=Counter)

    def add(self, position: int, stop: Unsupported) -> None:
        """An exception is not kept, since it would keep that call's arrays alive."""
        if (error := stop.__cause__) is not None and position not in self.reasons:
            bare = PythonOnly(f"it raises {type(error).__name__}")
            bare.location, bare.frames, stop = stop.location, stop.frames, bare
        self.reasons.setdefault(position, stop)


@dataclass
class Survey:
    recording: Recording  # whose result is None if the segment is not worth running
    route: Route
    stops: list[int]  # the positions at which it has stopped, after which other segments may begin
    is_worthwhile: bool


class Declined:
    """Stands for a segment where a function is expected. Calling it does none of the work."""

    def __init__(self, driver: Driver, start: Point, leading: Sequence[str] = ()) -> None:
        self.__name__ = driver.points.code.co_name
        names = [*leading, *(f"operand_{k + 1}" for k in range(len(start.slots)))]
        names += [driver.points.names[index] for index in start.passed]
        names = [
            x if x.isidentifier() and names.count(x) == 1 else f"_{k}" for k, x in enumerate(names)
        ]
        kind = inspect.Parameter.POSITIONAL_ONLY
        self.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in names])

    def __call__(self, *args: Any) -> None:
        return None


def survey(
    route: Route, barriers: Barriers, args: Sequence[Any], history: History, choices: Choices
) -> Survey:
    function, stops, cost = Declined(route.driver, route.start), list[int](), 0
    choices.may_unroll = False

    def trace(end: Point | None) -> Recording:
        nonlocal cost
        route.end = end
        found = record(
            function, args, {}, history, choices, partial(SegmentInterpreter, route=route)
        )
        cost += found.cost
        return replace(found, cost=cost)

    for _ in range(MAX_SURVEYS):
        recording = trace(None)
        if (stop := recording.stop) and stop.frames:
            position = stop.frames[0].index
            is_error = not recording.is_certain or (
                type(stop) is RegionFailed and stop.before_raise
            )
            barriers.errors[position] += is_error
            if is_error and barriers.errors[position] < ERRORS_BEFORE_A_BARRIER:
                return Survey(recording, route, stops, False)
            stops.append(position)
            if not isinstance(stop, Boundary):
                barriers.add(position, stop)
        elif stop and not isinstance(stop, CannotLeave):
            return Survey(recording, route, stops, False)
        best = route.best
        if route.work < MIN_WORK or (stop and not best):
            break
        if stop:
            recording = trace(best)
        if not (stop := recording.stop):
            return Survey(recording, route, stops, True)
        if isinstance(stop, NeedsPlainRun) or best is None:
            return Survey(recording, route, stops, False)
        # The frame holds something that has no real counterpart, so CPython has to make that.
        maker = route.makers.get(stop.identity) if isinstance(stop, CannotLeave) else None
        position = maker[1] if maker else route.progress[-1].position
        barriers.add(position, Boundary())
    return Survey(_declining(recording), route, stops, False)


def _declining(recording: Recording) -> Recording:
    """A trace that only tells the calls which are not worth a segment."""
    binding = replace(recording.binding, result=DECLINED)
    return replace(recording, graph=only_guards(recording.graph), binding=binding, stop=None)
