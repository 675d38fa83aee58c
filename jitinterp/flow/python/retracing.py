"""Traces a function, as often as it takes to settle which of its loops and branches to keep."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ...tracing import tracer
from ...tracing.recording.budget import TooLong
from ...tracing.recording.recorder import Recorder
from ...tracing.recording.world import History, World
from ...tracing.stops import LeftToNumPy, NeedsValues, Unknown, Unsupported
from ...tracing.tracer import Recording, display_name
from .choices import Choices, Retrace
from .interpreter import StructuredInterpreter
from .merging import RegionFailed

T = TypeVar("T")
MAX_ATTEMPTS = 100
MAX_ROOM = 1 << 12


def settled(
    make_tracer: Callable[[Choices], StructuredInterpreter],
    attempt: Callable[[StructuredInterpreter], tuple[T, Unsupported | None]],
    choices: Choices,
) -> tuple[T, Unsupported | None]:
    """`attempt` gives its result, and the reason if the trace stopped.

    If no trace with structure gets to the end, the last attempt unrolls everything.
    """
    cause: Unsupported | None = None
    has_failed = False
    for count in range(MAX_ATTEMPTS + 1):
        choices.is_enabled &= count < MAX_ATTEMPTS
        interpreter = make_tracer(choices)
        try:
            result, stop = attempt(interpreter)
        except Retrace:
            cause = interpreter.refusal or cause
            continue
        if stop is None or isinstance(stop, LeftToNumPy | Unknown):
            return result, stop
        has_failed |= isinstance(stop, RegionFailed)
        if isinstance(stop, NeedsValues) and not choices.runs_regions:
            choices.runs_regions = True
        elif isinstance(stop, RegionFailed) and choices.is_thrifty and interpreter.skipped:
            _blame(stop, interpreter.skipped)  # so that its loop is split, and not unrolled
            return result, stop
        elif isinstance(stop, RegionFailed) and choices.items and choices.room < MAX_ROOM:
            choices.room *= 16  # a list may have been full
        elif (
            choices.may_unroll
            and choices.is_enabled
            and (interpreter.recorder.has_structure or choices.items or choices.as_python)
        ):
            choices.is_enabled, choices.is_last_resort = False, choices.may_split
            cause = (
                interpreter.skipped
                if isinstance(stop, RegionFailed) and interpreter.skipped
                else stop
            )
        else:
            if isinstance(stop, TooLong) and cause and not isinstance(cause, TooLong):
                _blame(stop, cause)  # which is why it was unrolled
                stop.before_raise |= has_failed
            return result, stop
    raise AssertionError("a trace without structure is never tried again")


def _blame(stop: Unsupported, cause: Unsupported) -> None:
    stop.cause, stop.remedy, stop.before_raise = cause.cause, cause.remedy, cause.before_raise
    stop.location, stop.frames = cause.location or stop.location, cause.frames or stop.frames


def record(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    history: History,
    choices: Choices | None = None,
    make_tracer: Callable[[Callable[[Recorder], World], Choices], StructuredInterpreter]
    | None = None,
) -> Recording:
    """Trace `function` for `jit`."""

    def make_world(recorder: Recorder) -> World:
        return World(recorder, history)

    def attempt(interpreter: StructuredInterpreter) -> tuple[Recording, Unsupported | None]:
        try:
            recording = tracer.record(interpreter, function, args, kwargs)
        finally:
            interpreter.world.release()
        costs.append(recording.cost)
        if interpreter.world.is_outdated and not recording.stop:
            raise Retrace
        return recording, recording.stop

    costs: list[int] = []

    def make(choices: Choices) -> StructuredInterpreter:
        if make_tracer:
            return make_tracer(make_world, choices)
        return StructuredInterpreter(display_name(function), make_world, True, choices)

    recording, _ = settled(make, attempt, choices or Choices())
    return replace(recording, cost=sum(costs))
