"""Functions and graphs as things to profile. Each kind gives a function that makes one run."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from jitinterp_ir import Array

from ..calls.guards import run_guards
from ..dispatch.specialisation import Specialisation
from ..dispatch.trace_cache import TraceCache
from ..flow.python.retracing import record
from ..interpreter.code import Code
from ..interpreter.inputs import check_inputs
from ..interpreter.state import InterpreterState
from ..linker.dispatcher import Outcome
from ..linker.sizes import Unlinkable
from ..machine.lock import LOCK
from ..tracing.tracer import display_name, start_of
from .native import THREAD, Probe, tick_cost
from .records import Event, OpInfo, Sample
from .report import ProfileReport
from .ticks import NANOSECONDS, Clock

Finding: TypeAlias = Callable[[], ProfileReport]  # makes the report of one run, later
OneRun: TypeAlias = Callable[[], Finding]
MAX_DEPTH = 4  # of the objects in which arrays are looked for
_NOT_NATIVE = "The native loop cannot run this call, so only the whole of it is timed."


def function_runs(
    traces: TraceCache, args: Sequence[Any], kwargs: Mapping[str, Any], clock: Clock
) -> OneRun:
    """It traces afresh, as `explain` does, so the function's own traces and counts stay."""
    function, name = traces.function, display_name(traces.function)
    with LOCK:
        recording = record(function, args, kwargs, copy.deepcopy(traces.history), traces.choices())
    objects = run_guards(recording.binding.guards, args, kwargs)
    stop = next((known.stop for known in traces.kept if not known.guards), recording.stop)
    note = stop.explain(name, traces.slow_path) if stop else _NOT_NATIVE
    if not stop:
        routine = Specialisation(recording, fuse=traces.fuse).routine_for(objects)
        written = [objects[routine.binding.inputs[place]] for place in routine.stored]
        earlier = tuple(x.explain(name, "fell back in another call") for x in traces.stops.values())
        try:
            probe = Probe(routine, args, kwargs, clock)
        except Unlinkable:
            pass
        else:
            compiled, plain = (partial(f, *args, **kwargs) for f in (probe.call, function))
            return _native_runs(name, [probe], compiled, plain, written, clock, earlier)
    arrays = list(
        _arrays_in([args, kwargs, getattr(function, "__self__", None)], MAX_DEPTH + 1, set())
    )
    arrays += [item for item in objects if isinstance(item, np.ndarray)]
    line = start_of(function)
    info = OpInfo(name, "python", ((line, 1.0),) if line else ())
    return _whole_runs(info, lambda: function(*args, **kwargs), arrays, clock, note)


def code_runs(code: Code, args: Sequence[Any], clock: Clock) -> OneRun:
    graph, given = code.graph, list(args)
    check_inputs(graph.inputs, given, {})
    stages, sizes = [], dict[str, int]()
    for stage in graph.stages:
        stages.append(check_inputs(stage.inputs, given[: len(stage.inputs)], sizes))
        del given[: len(stage.inputs)]
    stored = {node.attrs["input"] for node in graph.nodes if node.op == "store"}
    arrays = [array for inputs in stages for array in inputs]
    written = [x for value, x in zip(graph.inputs, arrays, strict=True) if value.name in stored]

    def run_state() -> None:
        state = InterpreterState(code)
        for inputs in stages:
            state.run_stage(*inputs)

    probes: list[Probe] = []

    def run_probes() -> Any:
        carried: Any = ()
        for k, (stage, inputs) in enumerate(zip(code._stages, stages, strict=True)):
            arguments = stage.arguments(carried, inputs, sizes)
            if k == len(probes):
                probes.append(
                    Probe(stage._routine, arguments, {}, clock, sum(len(p.ops) for p in probes))
                )
            if isinstance(results := probes[k].call(*arguments), Outcome):
                return results
            carried = results[stage.output_count :]
        return results

    with _restoring(written):
        run_state()  # so that a graph which fails says why
    try:
        with _restoring(written):
            if code._stages[0]._dispatcher is None or isinstance(run_probes(), Outcome):
                raise Unlinkable
    except Unlinkable:
        return _whole_runs(OpInfo(graph.name, "python"), run_state, written, clock, _NOT_NATIVE)
    for probe in probes:
        probe.ticks.take()
    return _native_runs(graph.name, probes, run_probes, run_state, written, clock, ())


def _native_runs(
    title: str,
    probes: Sequence[Probe],
    call: Callable[[], Any],
    instead: Callable[[], Any],
    written: Sequence[Array],
    clock: Clock,
    notes: tuple[str, ...],
) -> OneRun:
    program = [op.info for probe in probes for op in probe.ops]
    peak, cost = max(probe.peak_bytes for probe in probes), tick_cost() if clock.is_real else 0.0

    def run() -> Finding:
        with _restoring(written):
            start = clock.now()
            result = call()
            end = clock.now()
            if is_dropped := isinstance(result, Outcome):
                instead()  # a dropped run undoes its draws, so the next would only repeat it
        return partial(summarise, [probe.ticks.take() for probe in probes], start, end, is_dropped)

    def summarise(guards: Sequence[Array], start: int, end: int, is_dropped: bool) -> ProfileReport:
        samples: dict[int, Sample] = {}
        for probe, own in zip(probes, guards, strict=True):
            samples |= probe.samples(own, start)
        if is_dropped:
            why = "Runs that took another path than the traced one were dropped."
            return replace(ProfileReport.of_no_run(title, program), dropped=1, notes=(*notes, why))
        report = ProfileReport.of_run(title, program, (end - start) / NANOSECONDS, samples)
        timeline = tuple(Event(k, x.start, x.end, THREAD) for k, x in samples.items())
        return replace(report, peak_bytes=peak, timer_cost=cost, timeline=timeline, notes=notes)

    return run


def _whole_runs(
    info: OpInfo, call: Callable[[], Any], arrays: Sequence[Array], clock: Clock, note: str
) -> OneRun:
    def run() -> Finding:
        with _restoring(arrays):
            start = clock.now()
            result = call()
            time = (clock.now() - start) / NANOSECONDS
        size = array_bytes(result)
        report = ProfileReport.of_run(
            info.name, [info], time, {0: Sample(0.0, time, time, 1, size, 0, frozenset([THREAD]))}
        )
        return lambda: replace(
            report, peak_bytes=size, timeline=(Event(0, 0.0, time, THREAD),), notes=(note,)
        )

    return run


@contextmanager
def _restoring(arrays: Sequence[Array]) -> Iterator[None]:
    """Every run starts from the same values, and the caller's arrays end as they began."""
    saved = [(array, array.copy(order="K")) for array in arrays if array.flags.writeable]
    try:
        yield
    finally:
        for array, values in saved:
            array[...] = values


def _arrays_in(item: Any, depth: int, seen: set[int]) -> Iterator[Array]:
    if id(item) in seen:
        return
    seen.add(id(item))
    if isinstance(item, np.ndarray):
        yield item
    elif depth and isinstance(item, dict | list | tuple):
        for part in item.values() if isinstance(item, dict) else item:
            yield from _arrays_in(part, depth - 1, seen)
    elif depth and type(item).__dictoffset__ and not isinstance(item, type | ModuleType):
        yield from _arrays_in(vars(item), depth, seen)


def array_bytes(item: Any) -> int:
    parts = item if isinstance(item, tuple | list) else [item]
    return sum(part.nbytes for part in parts if isinstance(part, np.ndarray | np.generic))
