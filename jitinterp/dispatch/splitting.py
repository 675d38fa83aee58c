"""Splits a function at its unknown calls, and keeps the segments that are worth compiling.

All of it happens as the function runs: a gate that is reached for the first time surveys its
segment, and then either keeps a trace or shuts itself.
"""

from __future__ import annotations

import inspect
import warnings
import weakref
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from jitinterp_ir import Location

from .. import signals
from ..calls.guards import class_attribute, run_guards
from ..errors import FallbackWarning
from ..flow.python.choices import Choices
from ..machine.lock import LOCK
from ..segments.driver import Driver, Gate
from ..segments.frame import Boundary, Progress, Route
from ..segments.loops import LoopRoute
from ..segments.points import Point, Points
from ..segments.surveys import Barriers, Declined, survey
from ..tracing.python.decoding import decode
from ..tracing.python.interpreter import LIBRARY_FOLDERS
from ..tracing.stops import Position, PythonOnly, Unsupported
from ..tracing.tracer import Recording
from ..vm.opcodes import Counter as Count
from .loop_segments import LoopSegment
from .specialisation import Specialisation
from .trace_cache import PartTraces

MAX_SEGMENTS = 400  # that are surveyed for one jitted function, with the functions that it calls
MAX_SEGMENT_TRACES = 12
MAX_CODE_BYTES = 1 << 15
RETRACES_BEFORE_A_BARRIER = 4  # for the guards of one instruction
TRIAL_FALLBACKS = 100  # after which a segment must serve half of its calls
TRIAL_CALLS = 8  # of a helper, after which it is called as it is unless it has a segment

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Split:
    """The drivers of one jitted function, and of the helpers in which it has unknown calls."""

    def __init__(self, function: Any, fuse: bool, on_first_segment: Callable[[], None]) -> None:
        self.fuse, self.on_first_segment = fuse, on_first_segment
        self.package = str(getattr(function, "__module__", "")).partition(".")[0]
        self.outermost = getattr(function, "__code__", None)
        self.functions: dict[tuple[int, int], SplitFunction | None] = {}
        self.surveyed = 0
        self._barriers: dict[int, tuple[CodeType, Barriers]] = {}  # by the id of the code

    def barriers(self, code: CodeType) -> Barriers:
        return self._barriers.setdefault(id(code), (code, Barriers()))[1]

    def note(self, stop: Unsupported) -> None:
        """A stop inside a helper is a barrier in each frame on the way to it."""
        for code, index in stop.frames:
            self.barriers(code).add(index, stop)

    def segments(self) -> Iterator[Segment | LoopSegment]:
        for function in filter(None, list(self.functions.values())):
            yield from function.segments.values()
            yield from function.loops

    def reasons(self) -> Iterator[Unsupported]:
        for function in filter(None, list(self.functions.values())):
            found = sorted(function.barriers.reasons.items(), key=lambda pair: pair[0])
            yield from (stop for _, stop in found if not isinstance(stop, Boundary))

    def driven(self, callee: Any, seen: set[SplitFunction]) -> Any:
        """A callable that does what `callee` does, through a driver if it can have one."""
        kind = type(callee)
        if kind is FunctionType:
            if (function := self._function(callee)) is None:
                return callee
            seen.add(function)
            parts = callee.__name__, callee.__defaults__, callee.__closure__
            twin = FunctionType(function.driver.code, callee.__globals__, *parts)
            twin.__kwdefaults__, twin.__qualname__ = callee.__kwdefaults__, callee.__qualname__
            vars(twin)["split"] = self  # which its gates refer to only weakly
            return twin
        if kind is MethodType:
            return MethodType(self.driven(callee.__func__, seen), callee.__self__)
        if kind is partial:
            return partial(self.driven(callee.func, seen), *callee.args, **callee.keywords)
        if kind is type and class_attribute(callee, "__new__") is object.__new__:
            if type(method := class_attribute(callee, "__init__")) is FunctionType:
                return partial(_construct, callee, self.driven(method, seen))
        if type(method := class_attribute(kind, "__call__")) is FunctionType:
            return MethodType(self.driven(method, seen), callee)
        return callee

    def _function(self, callee: FunctionType) -> SplitFunction | None:
        key = id(callee.__code__), id(callee.__globals__)
        if key not in self.functions and self._may_drive(callee):
            with LOCK:
                if key not in self.functions:
                    self.functions[key] = signals.shielded(self._split, callee)
        return self.functions.get(key)

    def _split(self, callee: FunctionType) -> SplitFunction | None:
        try:
            return SplitFunction(self, callee.__code__, callee.__globals__)
        except MemoryError:
            raise
        except Exception as error:  # a fault of ours must not cost the caller an answer
            message = f"splitting {callee.__name__} raised {error!r}. Report this as a bug."
            warnings.warn(message, FallbackWarning, stacklevel=2)
            return None

    def _may_drive(self, callee: FunctionType) -> bool:
        code, package = callee.__code__, str(callee.__globals__.get("__name__")).partition(".")[0]
        if code.co_flags & _SUSPENDS or package in ("numpy", "jitinterp"):
            return False
        if len(code.co_code) > MAX_CODE_BYTES or self.surveyed >= MAX_SEGMENTS:
            return False
        is_library = code.co_filename.startswith((*LIBRARY_FOLDERS, "<frozen "))
        return package == self.package or not is_library


def _construct(cls: type, initialise: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    item: object = object.__new__(cls)
    if (result := initialise(item, *args, **kwargs)) is not None:
        raise TypeError(f"__init__() should return None, not {type(result).__name__!r}")
    return item


class SplitFunction:
    def __init__(self, split: Split, code: CodeType, namespace: dict[str, Any]) -> None:
        self.split, self.namespace, self.barriers = split, namespace, split.barriers(code)
        self.driver = Driver(Points(code))
        points, gates = self.driver.points.at, self.driver.gates
        self.segments = {at: Segment(self, points[at], gate) for at, gate in gates.items()}
        self.calls = {at: _Call(split, gate) for at, gate in self.driver.call_gates.items()}
        self.loops = [
            LoopSegment(
                LoopRoute(self.driver, namespace, points[at], self.barriers.reasons),
                gate,
                split.fuse,
                split.on_first_segment,
            )
            for at, gate in self.driver.loop_gates.items()
        ]
        self._starts = sorted(self.segments)
        for segment in self.segments.values():
            if segment.start.starts_block:
                segment.open()

    def go_on_after(self, position: int) -> None:
        if (place := bisect_right(self._starts, position)) < len(self._starts):
            self.segments[self._starts[place]].open()
        if (stop := self.barriers.reasons.get(position)) and not isinstance(stop, Boundary):
            if stop.frames and stop.frames[0].code is self.driver.points.code:
                self.split.note(stop)
            if position in self.calls and stop.frames[-1] != (self.driver.points.code, position):
                self.calls[position].open()

    def has_segments(self, seen: set[SplitFunction]) -> bool:
        """Its own, or those of its helpers."""
        seen.add(self)
        helpers = [helper for call in self.calls.values() for helper in call.callees]
        own: list[Segment | LoopSegment] = [*self.segments.values(), *self.loops]
        return any(segment.is_compiled for segment in own) or any(
            helper.has_segments(seen) for helper in helpers if helper not in seen
        )


class _Call:
    """A call of a helper that has an unknown call in it."""

    def __init__(self, split: Split, gate: Gate) -> None:
        self.split, self.gate, self.count = split, gate, 0
        self.callees: set[SplitFunction] = set()
        gate.target = weakref.proxy(self)

    def open(self) -> None:
        self.gate.is_open = self.gate.is_open or self.count < TRIAL_CALLS or None

    def run(self, callee: Any) -> Any:
        self.count += 1
        if self.count == TRIAL_CALLS or not (self.callees or self.count == 1):
            if not any(function.has_segments(set()) for function in list(self.callees)):
                self.gate.is_open, self.count = None, TRIAL_CALLS
                return callee
        return self.split.driven(callee, self.callees)


class Segment:
    def __init__(self, function: SplitFunction, start: Point, gate: Gate) -> None:
        self.function, self.start, self.gate = function, start, gate
        self.traces: SegmentTraces | None = None
        self.run: Callable[..., Any] = self._first_run
        self.is_compiled = self._is_shut = False
        gate.target = weakref.proxy(self)

    @property
    def code(self) -> CodeType:
        return self.function.driver.points.code

    @property
    def location(self) -> Location:
        code = self.code
        return Location(code.co_filename, decode(code).instructions[self.start.position].line)

    def open(self) -> None:
        self.gate.is_open = None if self._is_shut else True

    def shut(self) -> None:
        self.gate.is_open, self._is_shut, self.is_compiled = None, True, False

    def _first_run(self, *args: Any) -> Any:
        split = self.function.split
        with LOCK:
            if self.traces is None:
                if split.surveyed >= MAX_SEGMENTS:
                    return self.shut()
                split.surveyed += 1
                self.traces = SegmentTraces(self)
                self.run = self.traces.call
        return self.run(*args)

    def go_native(self, call: Callable[..., Any]) -> None:
        self.run = call


class SegmentTraces(PartTraces):
    """The traces of one segment. Its plain function declines, and the driver then does the work."""

    def __init__(self, segment: Segment) -> None:
        function, self.segment = segment.function, segment
        plain, on_native = Declined(function.driver, segment.start), segment.go_native
        super().__init__(plain, False, function.split.fuse, weakref.WeakMethod(on_native))
        self._progress: list[Progress] = []  # of the last trace
        self._failures = Counter[int]()  # of guards, by the position that added them
        self._plan: tuple[int, bool] | None = None  # what the kept traces were made under

    def choices(self) -> Choices:
        merges = self._paths > 0
        return Choices(is_thrifty=True, may_split=True, merges_branches=merges, room=self._room)

    def _record(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], dropped: list[Specialisation]
    ) -> Recording | None:
        segment, function = self.segment, self.segment.function
        if self._attempts >= MAX_SEGMENT_TRACES:
            self._retire()
            return None
        if self.kept and not dropped:
            self._note_failed_guard(args)
        choices, barriers = self.choices(), function.barriers
        choices.runs_regions = any(known.has_structure for known in dropped)
        choices.merges_branches |= bool(dropped) and not choices.runs_regions
        route = Route(function.driver, function.namespace, segment.start, barriers.reasons)
        found = survey(route, barriers, args, self.history, choices)
        for position in found.stops:
            function.go_on_after(position)
        recording, plan = found.recording, (len(barriers.reasons), choices.merges_branches)
        self._progress = route.progress
        self._note_room(choices.room, dropped)
        if recording.stop:
            self._attempts += 1
            return recording
        if dropped and plan != self._plan:  # they would go on doing work that is then done again
            self.forget(dropped)
            dropped.clear()
        elif any(known.has_path_of(recording) for known in dropped):
            self._attempts += 1
            return None
        self._plan = plan
        if not found.is_worthwhile and not any(known.is_compiled for known in self.kept):
            self.forget(self.kept)
            segment.shut()
            return None
        if found.is_worthwhile and not segment.is_compiled:
            segment.is_compiled = True
            function.split.on_first_segment()
        is_outermost = function.driver.points.code is function.split.outermost
        return replace(recording, is_final=is_outermost and route.end is None)

    def _note_failed_guard(self, args: Sequence[Any]) -> None:
        """What keeps changing, as a string or a list's length may, is left to CPython."""
        guards = self.kept[-1].guards
        passed = len(run_guards(guards, args, {}))
        place = next((x for x in reversed(self._progress) if x.guards <= passed), None)
        if place is None or passed == len(guards):
            return
        self._failures[place.position] += 1
        costs_nothing = type(guards[passed].operand) is str and not place.work
        if costs_nothing or self._failures[place.position] >= RETRACES_BEFORE_A_BARRIER:
            stop, code = PythonOnly(f"{guards[passed].label} keeps changing"), self.segment.code
            stop.location = Location(
                code.co_filename, decode(code).instructions[place.position].line
            )
            stop.frames = (Position(code, place.position),)
            self.segment.function.barriers.add(place.position, stop)
            self.forget(self.kept)

    def _retire(self) -> None:
        self.segment.shut()
        self.segment.function.go_on_after(self.segment.start.position)
        self.forget(self.kept)

    def _run_plain(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Only a segment that is compiled can be said to fall back."""
        counters = self.dispatcher.counters
        counters[Count.FALLBACKS] += self.segment.is_compiled
        if counters[Count.FALLBACKS] > max(TRIAL_FALLBACKS, counters[Count.CALLS] // 2):
            with LOCK:
                self._retire()
