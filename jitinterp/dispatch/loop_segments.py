"""Runs the passes of a loop that make no unknown call as one compiled loop, while that pays.

It is counted in passes. Each saves about the call of a segment, and each entry costs several.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jitinterp_ir import Location

from ..calls.guards import run_guards
from ..flow.python.choices import Choices
from ..machine.lock import LOCK
from ..segments.driver import Gate
from ..segments.iterators import advance, rest_of
from ..segments.loops import LoopRoute, trace_loop
from ..segments.surveys import Declined
from ..tracing.tracer import Recording
from .specialisation import Specialisation
from .trace_cache import PartTraces

WARM_PASSES = 64  # that CPython runs first
ENTRY_PASSES = 16
BYTES_A_PASS = 2048  # of the arrays that the loop writes, which each entry copies for undoing
FIRST_CREDIT, MAX_CREDIT = 1 << 10, 1 << 16
MAX_TRACES = 6


class LoopSegment:
    def __init__(
        self, route: LoopRoute, gate: Gate, fuse: bool, on_trace: Callable[[], None]
    ) -> None:
        self.route, self.gate, self.fuse, self.on_trace = route, gate, fuse, on_trace
        self.traces: _LoopTraces | None = None
        self.is_compiled = False
        self._call: Callable[..., Any] = self._warm_up
        self._entries, self._credit, self._cost = 0, FIRST_CREDIT, ENTRY_PASSES
        gate.target, gate.is_open = weakref.proxy(self), True

    @property
    def location(self) -> Location:
        points, header = self.route.points, self.route.start.position
        return Location(points.code.co_filename, points.graph.instructions[header].line)

    def run(self, *args: Any) -> Any:
        self._entries += 1
        if self._entries < WARM_PASSES:
            return None
        route, given = self.route, args
        if is_for := route.is_for:
            rest, count = rest_of(args[0], args[1:], set())
            if count < ENTRY_PASSES:
                return self._earn(-ENTRY_PASSES // 4)
            given = (rest, np.int64(count), *args[1:])
        if (result := self._call(*given)) is None:
            self._entries = 0
            return self._earn(-FIRST_CREDIT // 4)
        rank, passes, *local = result
        if is_for:
            advance(args[0], passes)
        if self._entries % WARM_PASSES == 0 or self._credit == FIRST_CREDIT:
            self._cost = ENTRY_PASSES + self._written_bytes(given) // BYTES_A_PASS
        self._earn(passes - self._cost)
        return route.driver.outcome(route.ends[rank], local, ())

    def _earn(self, passes: int) -> None:
        self._credit = min(self._credit + passes, MAX_CREDIT)
        if self._credit < 0:
            self.gate.is_open = None

    def _written_bytes(self, args: Sequence[Any]) -> int:
        assert self.traces is not None
        for known in self.traces.kept:
            if len(objects := run_guards(known.guards, args, {})) == len(known.guards):
                inputs = known.routine.binding.inputs
                return sum(objects[inputs[place]].nbytes for place in known.routine.stored)
        return 0

    def _warm_up(self, *args: Any) -> Any:
        with LOCK:
            if self.traces is None:
                self.traces = _LoopTraces(self)
                self._call = self.traces.call
        return self._call(*args)

    def go_native(self, call: Callable[..., Any]) -> None:
        self._call = call


class _LoopTraces(PartTraces):
    def __init__(self, segment: LoopSegment) -> None:
        route, self.segment = segment.route, segment
        plain = Declined(route.driver, route.start, ("items", "count") * route.is_for)
        super().__init__(plain, False, segment.fuse, weakref.WeakMethod(segment.go_native))

    def _record(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], dropped: list[Specialisation]
    ) -> Recording | None:
        segment = self.segment
        choices = Choices(is_thrifty=True, merges_branches=True, room=self._room)
        choices.runs_regions, recording = bool(dropped), None
        if self._attempts < MAX_TRACES and self.fuse:
            recording = trace_loop(self.function, segment.route, args, self.history, choices)
        if recording is None or any(known.has_path_of(recording) for known in dropped):
            segment.gate.is_open = None
        elif recording.stop is None:
            self._note_room(choices.room, dropped)
            segment.is_compiled = True
            segment.on_trace()
            return recording
        self._attempts += 1
        return None

    def _run_plain(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """The segments of each pass take over, so this is no fallback."""
