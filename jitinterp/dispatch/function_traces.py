"""The traces of a jitted function. One that cannot be traced whole is handed over to a driver."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from types import FunctionType, MethodType
from typing import Any
from weakref import WeakMethod

from jitinterp_ir import Graph, Stage

from ..calls.binding import Binding, HandOver
from ..calls.guards import Check, Guard, Read
from ..flow.python.choices import Choices
from ..linker.dispatcher import Outcome
from ..machine.lock import LOCK
from ..tracing.recording.proxies import Transformed
from ..tracing.stops import LeftToNumPy, NeedsPlainRun, Unsupported
from ..tracing.tracer import Recording
from ..vm import entry
from ..vm.opcodes import BORROWED_CALLS, HAND_OVER_PERIOD, Counter
from .sharing import SharedTraces, innermost, shared_traces
from .specialisation import Specialisation
from .splitting import Split
from .trace_cache import PATIENCE, TraceCache, Verdict

MAX_TRACES_WITH_EFFECTS = 6  # a function that keeps changing what its guards read is then split
TRIAL_CALLS = 3  # through a driver that has no segment, before the function itself takes most


class FunctionTraces(TraceCache):
    def __init__(
        self,
        function: Callable[..., Any],
        strict: bool,
        fuse: bool,
        on_native: WeakMethod[Callable[[Any], None]],
    ) -> None:
        super().__init__(function, strict, fuse, on_native)
        self.split: Split | None = None
        self._trials = 0
        self._shared: SharedTraces | None = None
        self._has_looked_for_shared = self._has_borrowed = False
        self._is_at_a_limit = False  # so a call with no segment counts as a fallback

    def caches(self) -> Iterator[TraceCache]:
        """This one, and those of its segments."""
        yield self
        segments = self.split.segments() if self.split else ()
        yield from (segment.traces for segment in segments if segment.traces)

    def counts(self) -> tuple[int, int, int]:
        """Of calls, of compiled traces and of fallbacks."""
        caches = list(self.caches())
        traces = sum(known.is_compiled for cache in caches for known in cache.kept)
        traces += self._has_borrowed and not traces
        fallbacks = sum(int(cache.dispatcher.counters[Counter.FALLBACKS]) for cache in caches)
        return int(self.dispatcher.counters[Counter.CALLS]), traces, fallbacks

    @property
    def _may_split(self) -> bool:
        return not (self.strict or isinstance(self.function, Transformed) or entry.obstacle())

    def choices(self) -> Choices:
        return replace(super().choices(), may_split=self._may_split)

    def would_split(self, stop: Unsupported) -> bool:
        """If it is at a limit of the compiler's, other calls may well compile whole."""
        if not self._may_split or isinstance(stop, LeftToNumPy | NeedsPlainRun):
            return False
        has_compiled = any(known.is_compiled for known in self.kept)
        return not (stop.deserves_a_warning and (stop.__cause__ or has_compiled))

    def _compiled_result(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], dropped: list[Specialisation]
    ) -> tuple[Any, Verdict | None]:
        if not self._has_looked_for_shared:
            self._has_looked_for_shared = True
            self._shared = shared_traces(self.function, self.strict, self.fuse)
        is_young = self.dispatcher.counters[Counter.CALLS] <= BORROWED_CALLS
        if self._shared and is_young and not (self.kept or self.split):
            if self._shared.split:
                return Outcome.PLAIN, None
            with self.dispatcher.compiling() if not self._shared.kept else nullcontext():
                result = self._shared.attempt(self.function, args, kwargs)
            if not isinstance(result, Outcome):
                self._has_borrowed = True
                self.dispatcher.borrow(self._shared.dispatcher, innermost(self.function))
                return result, None
        return super()._compiled_result(args, kwargs, dropped)

    def _may_trace(self) -> bool:
        if self._attempts >= MAX_TRACES_WITH_EFFECTS and self._may_split and not self.split:
            if any(known.has_effects for known in self.kept):
                self._begin_split(self.kept)
        return self.split is None

    def _settle(self, verdict: Verdict, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        if self.would_split(verdict.stop):
            if verdict.stop.deserves_a_warning:
                self._warn(verdict.stop, "runs in part under NumPy")
                self._is_at_a_limit = True
            # A trace that may be dropped would do work that the driver then does again.
            split = self._begin_split([known for known in self.kept if known.has_branches])
            split.note(verdict.stop)
            if self._shared and not self._is_at_a_limit:
                self._shared.offer(split, verdict.stop)
        else:
            super()._settle(verdict, args, kwargs)

    def _begin_split(self, unwanted: Sequence[Specialisation]) -> Split:
        with LOCK:
            self.split = self.split or Split(self.function, self.fuse, self._end_hand_over)
            self.forget(unwanted)
            return self.split

    def _end_hand_over(self) -> None:
        self.forget([])

    def _run_plain(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if self.split is None and self._shared and (split := self._shared.split) and not self.kept:
            self._has_borrowed = any(segment.is_compiled for segment in split.segments())
            return split.driven(self.function, set())(*args, **kwargs)
        if self.split is None:
            return super()._run_plain(args, kwargs)
        self._trials += 1
        has_segments = any(segment.is_compiled for segment in self.split.segments())
        self.dispatcher.counters[Counter.FALLBACKS] += self._is_at_a_limit and not has_segments
        is_idle = not has_segments and self._trials > TRIAL_CALLS
        if has_segments or (is_idle and (entry.is_loaded() or self._trials > PATIENCE)):
            self._hand_over_natively(self.split, is_idle, args, kwargs)
        if is_idle and self.dispatcher.counters[Counter.CALLS] % HAND_OVER_PERIOD:
            return self.function(*args, **kwargs)
        return self.split.driven(self.function, set())(*args, **kwargs)

    def _hand_over_natively(
        self, split: Split, is_idle: bool, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        """An idle driver still takes some calls, in case they have other paths or types."""
        function = self.function
        inner = function.__func__ if type(function) is MethodType else function
        if type(inner) is FunctionType:
            driven, guards = split.driven(function, set()), _guards_of(inner)
        else:
            driven, guards = partial(_drive, split, function), ()
        result = HandOver(function if is_idle else driven, driven, is_idle and self._is_at_a_limit)
        recording = Recording(Graph("split", (Stage((), (), ()),)), Binding(guards, (), result), 0)
        with LOCK:
            self._end_hand_over()
            self.dispatcher.add(Specialisation(recording, fuse=False).routine, args, kwargs)
        if self.dispatcher.is_native and (on_native := self._on_native()):
            on_native(self.dispatcher.call)


def _drive(split: Split, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return split.driven(function, set())(*args, **kwargs)


def _guards_of(function: FunctionType) -> tuple[Guard, ...]:
    """For the parts of a function that can be replaced, and that its driver has copies of."""
    guards = [Guard(Read.OBJECT, 0, function, function.__name__)]
    for name in ("__code__", "__defaults__", "__kwdefaults__"):
        action, label = (
            Read.CODE if name == "__code__" else Read.ATTRIBUTE,
            f"{function.__name__}.{name}",
        )
        guards += [
            Guard(action, 0, name, label),
            Guard(Check.IS, len(guards), getattr(function, name), label),
        ]
    return tuple(guards)
