"""What happens when no native program serves a call: find a trace, make one, or fall back."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from jitinterp_ir import Graph, Stage

from .. import signals
from ..calls.binding import Binding
from ..errors import FallbackWarning, TraceError
from ..flow.python.choices import Choices
from ..flow.python.retracing import record
from ..linker.dispatcher import Dispatcher, Outcome
from ..machine.lock import LOCK
from ..tracing.recording.proxies import Transformed
from ..tracing.recording.world import History
from ..tracing.stops import LeftToNumPy, NeedsPlainRun, Unsupported
from ..tracing.tracer import Recording, display_name, start_of
from ..vm import entry
from ..vm.opcodes import Counter
from .backoff import Backoff
from .specialisation import Specialisation

MAX_TRACES = 64
# A function that only ever falls back loads the native loop once it has proved to be hot.
PATIENCE = 200
PATHS_BEFORE_MERGING = 1  # after so many further traces for other paths, branches are merged
# Tracing is counted in ops. Beyond the first traces, each call earns this many.
FREE_TRACES, FREE_OPS, OPS_EARNED = 4, 20_000, 2


class Verdict(NamedTuple):
    """Why a call falls back."""

    stop: Unsupported
    recording: Recording | None
    may_raise: bool
    is_general: bool = False  # the recording is kept, so that calls like this one fall back at once
    is_counted: bool = True  # towards MAX_TRACES


class TraceCache:
    """The traces of one jitted function, or of one segment."""

    def __init__(
        self,
        function: Callable[..., Any],
        strict: bool,
        fuse: bool,
        on_native: Callable[[], Callable[[Any], None] | None],  # a weak reference
    ) -> None:
        self.function, self.strict, self.fuse = function, strict, fuse
        self.dispatcher = Dispatcher(function, self.on_miss)
        self.kept: list[Specialisation] = []
        self.history = History()
        self.retraces: list[str] = []  # why each trace after the first was needed
        self.stops: dict[tuple[str, object], Unsupported] = {}
        self._backoff = Backoff()
        self._attempts = 0
        self._paths = 0  # the traces that were made because a run was dropped
        self._spent = 0
        self._room = 1
        self._on_native = on_native

    @property
    def slow_path(self) -> str:
        is_transformed = isinstance(self.function, Transformed)
        return Transformed.slow_path if is_transformed else "runs under NumPy"

    def choices(self) -> Choices:
        """Without fusion a loop has no kernel, and runs better unrolled."""
        merges = self._paths >= PATHS_BEFORE_MERGING
        return Choices(
            self.fuse, is_thrifty=not self.strict, merges_branches=merges, room=self._room
        )

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        """Serves calls until there is a native entry."""
        self.dispatcher.counters[Counter.CALLS] += 1
        # NumPy is far faster than the reference loop, but a gradient's slow path is not.
        if (obstacle := entry.obstacle()) and not isinstance(self.function, Transformed):
            if not self.stops:
                cause = f"compiled code cannot run here: {obstacle}"
                stop = NeedsPlainRun(cause, "Use a platform that docs/testing.md lists")
                stop.location = start_of(self.function)
                self._settle(Verdict(stop, None, may_raise=False), args, kwargs)
            return self._run_plain(args, kwargs)
        return self.on_miss(*args, **kwargs)

    def on_miss(self, /, *args: Any, **kwargs: Any) -> Any:
        backoff, verdict, dropped = self._backoff, None, list[Specialisation]()
        if not backoff.skips():
            result, verdict = signals.shielded(self._compiled_result, args, kwargs, dropped)
            if self.dispatcher.is_native and (on_native := self._on_native()):
                on_native(self.dispatcher.call)
            if not isinstance(result, Outcome):
                backoff.reset()
                return result
        if verdict and not verdict.may_raise:
            self._settle(verdict, args, kwargs)
        try:
            result = self._run_plain(args, kwargs)
        except Exception:  # that is the whole answer, and there is nothing to report
            backoff.errors += bool(verdict and verdict.may_raise)
            raise
        backoff.errors = 0
        if verdict and verdict.may_raise:
            self._settle(verdict, args, kwargs)
        is_futile = (dropped and not verdict) or (verdict and not verdict.is_counted)
        if is_futile and self.dispatcher.is_native and not self.strict:
            backoff.note_futile_search()
        return result

    def forget(self, traces: Sequence[Specialisation]) -> None:
        self.kept = [known for known in self.kept if known not in traces]
        self.dispatcher.keep_only([x for known in self.kept for x in known.routines()])

    def _may_trace(self) -> bool:
        return True

    def _run_plain(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        self.dispatcher.counters[Counter.FALLBACKS] += 1
        return self.function(*args, **kwargs)

    def _compiled_result(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], dropped: list[Specialisation]
    ) -> tuple[Any, Verdict | None]:
        """An Outcome means that the plain function must run. It fills `dropped`."""
        while True:
            kept, dropped[:] = self.kept, []
            ordered = sorted(kept, key=lambda known: known.stop is not None)
            for candidate in [known for known in kept if not known.guards] or ordered:
                result = self._run(candidate, args, kwargs)
                if result is Outcome.DROPPED:
                    dropped.append(candidate)
                elif result is not Outcome.REFUSED:
                    return result, None
            if any(known.routine.watched and not known.has_branches for known in dropped):
                return Outcome.PLAIN, None  # NumPy must report an error that np.errstate watches
            if not self._may_trace():
                return Outcome.PLAIN, None
            with LOCK, self.dispatcher.compiling():
                if self.kept is not kept:
                    continue  # another thread has traced in the meantime
                if self._attempts >= MAX_TRACES:
                    return Outcome.PLAIN, self._give_up(args, kwargs, may_raise=bool(dropped))
                if not self._has_earned_a_trace():
                    return Outcome.PLAIN, self._too_costly(args, kwargs, may_raise=bool(dropped))
                try:
                    recording = self._record(args, kwargs, dropped)
                    if recording is None:
                        return Outcome.PLAIN, None
                    if recording.streams and any(known not in kept for known in self.kept):
                        continue  # the lock was released for the draws
                    if recording.stop:
                        return Outcome.PLAIN, _stopped(recording, recording.stop, bool(dropped))
                    if (recording.streams or recording.has_structure) and any(
                        old.has_path_of(recording) for old in dropped
                    ):
                        return Outcome.PLAIN, None  # it would be dropped as that one was
                    fresh = self._keep(recording, args, kwargs, fuse=self.fuse)
                    self._paths += bool(dropped)
                except MemoryError:
                    raise  # it says nothing of the function, so the next call tries again
                except Exception as error:
                    return Outcome.PLAIN, self._fault(f"compiling it raised {error!r}")
            if not recording.has_structure:
                return self._first_run(fresh, recording, args, kwargs)
            # The tracer has not run its loops, so it may well be dropped. The next round sees that.
            if not isinstance(result := self._run(fresh, args, kwargs), Outcome):
                return result, None
            if result is not Outcome.DROPPED and fresh.has_effects:
                return result, None
            if result is not Outcome.DROPPED:
                return result, self._fault(
                    "its trace does not hold for the call that it was made from"
                )

    def _record(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], dropped: list[Specialisation]
    ) -> Recording | None:
        """After a loop has dropped a run, the tracer runs it too, to learn what went wrong."""
        choices = self.choices()
        choices.runs_regions = any(known.has_structure for known in dropped)
        recording = record(self.function, args, kwargs, self.history, choices)
        if recording.has_structure and any(known.has_path_of(recording) for known in dropped):
            choices.is_enabled = False
            recording = record(self.function, args, kwargs, self.history, choices)
        self._spent += recording.cost
        if recording.has_structure and not recording.stop:
            self._note_room(choices.room, dropped)
        return recording

    def _note_room(self, room: int, dropped: list[Specialisation]) -> None:
        """A trace whose lists have proved too small would only do work that is then done again."""
        if room > self._room:
            self._room = room
            self.forget([known for known in dropped if known.has_structure])

    def _has_earned_a_trace(self) -> bool:
        earned = FREE_OPS + OPS_EARNED * int(self.dispatcher.counters[Counter.CALLS])
        return self.strict or self._attempts < FREE_TRACES or self._spent <= earned

    def _too_costly(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], *, may_raise: bool
    ) -> Verdict:
        stop = NeedsPlainRun(
            "it needs new traces faster than they can pay off",
            "Pass what changes as an array or a float",
        )
        stop.location = start_of(self.function)
        return Verdict(stop, None, may_raise, is_counted=False)

    def _first_run(
        self,
        fresh: Specialisation,
        recording: Recording,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> tuple[Any, Verdict | None]:
        result = self._run(fresh, args, kwargs)
        if isinstance(result, Outcome) and fresh.has_effects:
            return result, None  # another thread may have changed the objects
        if result is Outcome.DROPPED and fresh.has_lost_its_draws(args, kwargs):
            return result, None
        if result is Outcome.DROPPED and self.fuse and fresh.has_branches:
            # A kernel has rounded a condition the other way. NumPy's own loops will not.
            with LOCK:
                self.kept = [known for known in self.kept if known is not fresh]
                fresh = self._keep(recording, args, kwargs, fuse=False)
            result = self._run(fresh, args, kwargs)
        if not isinstance(result, Outcome) or recording.watched:
            return result, None
        return result, self._fault(
            "its trace does not hold for the very call that it was made from"
        )

    def _run(self, known: Specialisation, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        is_hot = self.dispatcher.counters[Counter.CALLS] > PATIENCE
        natively = known.stop is None or is_hot or entry.is_loaded()
        return known.run(self.dispatcher if natively else None, args, kwargs)

    def _keep(
        self, recording: Recording, args: Sequence[Any], kwargs: Mapping[str, Any], *, fuse: bool
    ) -> Specialisation:
        if self.kept:
            self.retraces.append(self.kept[-1].first_failure(args, kwargs))
        self._attempts += 1
        self.kept = [*self.kept, Specialisation(recording, fuse=fuse)]
        return self.kept[-1]

    def _fault(self, cause: str) -> Verdict:
        stop = NeedsPlainRun(
            cause, "Check that each python_op is pure, or else report this as a bug"
        )
        stop.location = start_of(self.function)
        return Verdict(stop, None, may_raise=True)

    def _give_up(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], *, may_raise: bool
    ) -> Verdict:
        reason = self.kept[-1].first_failure(args, kwargs) if self.kept else "that failed"
        stop = NeedsPlainRun(
            f"it has been traced {MAX_TRACES} times, and again {reason}",
            "Pass what changes as an array or a float, and use np.where for branches on values",
        )
        stop.location = start_of(self.function)
        nothing = Graph("plain", (Stage((), (), ()),))
        recording = Recording(nothing, Binding((), (), None), 0, stop)
        return Verdict(stop, recording, may_raise, is_general=True)

    def _warn(self, stop: Unsupported, outcome: str) -> None:
        if (stop.cause, stop.location) not in self.stops:
            file, line = stop.location or ("<unknown>", 0)
            message = stop.explain(display_name(self.function), outcome)
            warnings.warn_explicit(message, FallbackWarning, file, line)
            self.stops[stop.cause, stop.location] = stop

    def _settle(self, verdict: Verdict, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        stop = verdict.stop
        if self.strict and not isinstance(stop, LeftToNumPy):
            name = display_name(self.function)
            raise TraceError(stop.explain(name, "cannot be compiled")) from stop.__cause__
        with LOCK:
            if not isinstance(stop, LeftToNumPy):
                self._warn(stop, self.slow_path)
            if verdict.recording is None or not verdict.is_general:
                self._attempts += verdict.is_counted
            elif not self._keep(verdict.recording, args, kwargs, fuse=False).guards:
                self.dispatcher.keep_only(())  # trying each of them would slow every call


def _stopped(recording: Recording, stop: Unsupported, was_dropped: bool) -> Verdict | None:
    if isinstance(stop.__cause__, FloatingPointError | RuntimeWarning) and not recording.is_certain:
        return None  # np.errstate again: the function compiles, and only this call needs NumPy
    # An error that depends on values says nothing of other calls. But if a compiled trace has just
    # been dropped, that one is tried first, and this can serve the rest.
    is_general = recording.is_certain or was_dropped
    return Verdict(stop, recording, recording.raised or stop.before_raise, is_general)


class PartTraces(TraceCache):
    """The traces of a part of a split function, whose driver does the work that they leave."""

    def _has_earned_a_trace(self) -> bool:
        return True

    def _settle(self, verdict: Verdict, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        if verdict.recording is None:  # a fault, of which the user should hear
            super()._settle(verdict, args, kwargs)
