"""`g.explain`: what a call compiles to, as text."""

import builtins
import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from textwrap import indent
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, TypeAlias

from jitinterp_ir import Location
from jitinterp_ir.printer import to_text

from ..calls.binding import DECLINED
from ..calls.guards import Check, run_guards
from ..flow.python.retracing import record
from ..linker.link import Program, link
from ..linker.sizes import Unlinkable
from ..machine.lock import LOCK
from ..tracing.python.decoding import decode
from ..tracing.recording.rules import is_known
from ..tracing.stops import NoRule
from ..tracing.tracer import Recording, display_name
from ..vm import entry
from . import findings
from .findings import Finding
from .function_traces import FunctionTraces
from .specialisation import Specialisation

Section: TypeAlias = tuple[str, str]  # a title and its text


class Explanation(str):
    """Text that shows as itself at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def explain(traces: FunctionTraces, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Explanation:
    """It traces afresh and runs nothing, so neither the function's state nor its counts change."""
    with LOCK:
        history = copy.deepcopy(traces.history)
        recording = record(traces.function, args, kwargs, history, traces.choices())
        if recording.stop is None and traces.split is None:
            sections = _whole(traces, recording, args, kwargs)
        elif traces.split or (recording.stop and traces.would_split(recording.stop)):
            sections = _split(traces, recording)
        else:
            sections = _fallback(traces, recording)
        found = [*sections, *_history(traces)]
    return Explanation("\n\n".join(f"{title}:\n{indent(text, '  ')}" for title, text in found))


def _count(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'s' * (number != 1)}"


def _whole(
    traces: FunctionTraces, recording: Recording, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Iterator[Section]:
    name, objects = (
        display_name(traces.function),
        run_guards(recording.binding.guards, args, kwargs),
    )
    routine, program = Specialisation(recording, fuse=traces.fuse).routine_for(objects), None
    with suppress(Unlinkable):
        program = link(routine, objects) if entry.is_available() else None
    if program is None:
        yield "Verdict", f"{name} is traced, but has no native form here, so it runs op by op."
    else:
        slow = findings.python_ops([program])
        verdict = f"{name} compiles whole, to {_count(len(program.kernels), 'kernel')}."
        yield "Verdict", verdict + (f" It has {_count(len(slow), 'step')} in Python." * bool(slow))
        yield from [("Runs in Python", "\n".join(map(str, slow)))] * bool(slow)
    yield "Graph", to_text(recording.graph, brief=True)
    yield "Bytecode", routine.bytecode.disassemble()
    if program:
        yield "Kernels", _kernels(program) or "none"
        yield f"Native program, with an arena of {program.arena_bytes} bytes", program.listing()
    yield _guards(recording)


def _fallback(traces: FunctionTraces, recording: Recording) -> Iterator[Section]:
    assert recording.stop is not None
    error = f"\n{recording.stop.__cause__!r}" if recording.raised else ""
    yield "Verdict", recording.stop.explain(display_name(traces.function), traces.slow_path) + error
    yield _guards(recording)


def _split(traces: FunctionTraces, recording: Recording) -> Iterator[Section]:
    name, calls = display_name(traces.function), findings.unknown_calls(traces)
    first = [findings.of_a_barrier(recording.stop)] if recording.stop else []
    if traces.split is None:
        verdict = "The code around them compiles as it is reached, so call it to see the rest."
        calls = [*first, *_evident_calls(traces.function, first)]
    else:
        segments = [x for x in traces.split.segments() if x.is_compiled]
        verdict = f"It has {_count(len(segments), 'compiled segment')} between them."
        calls = list(dict.fromkeys([*first, *calls]))
    yield "Verdict", f"{name} has steps that run in Python. {verdict}"
    yield "Runs in Python", "\n".join(map(str, calls)) or "reads of values that keep changing"
    for segment in segments if traces.split else ():
        programs = segment.traces.dispatcher.programs if segment.traces else []
        for program in [x for x in programs if x.routine.binding.result is not DECLINED][-1:]:
            graph = to_text(program.routine.bytecode.graph, brief=True)
            yield f"Segment from {segment.location}", f"{graph}\n\n{_kernels(program)}".rstrip()


def _evident_calls(function: Any, known: list[Finding]) -> Iterator[Finding]:
    """Of builtins without a rule, which the function's code names as it would `time.time`."""
    if type(function) is not FunctionType:
        return
    found, name, code = None, "", function.__code__
    for kind, argument, line, _ in decode(code).instructions:
        if kind == "load_global":
            found, name = function.__globals__.get(argument, vars(builtins).get(argument)), argument
        elif kind == "attribute" and type(found) is ModuleType:
            found, name = vars(found).get(argument), f"{name}.{argument}"
        else:
            found = None
        if type(found) is BuiltinFunctionType and not is_known(found):
            stop = NoRule(name)
            stop.location = Location(code.co_filename, line)
            yield from {findings.of_a_barrier(stop)} - set(known)


def _kernels(program: Program) -> str:
    return "\n".join(f"# kernel {k}\n{text}" for k, text in enumerate(program.kernels)).rstrip()


def _guards(recording: Recording) -> Section:
    lines = [x.describe() for x in recording.binding.guards if isinstance(x.action, Check)]
    branches = (node for node in recording.graph.nodes if node.op in ("guard", "assume"))
    lines += [f"{node.attrs['reason']} ({node.location})" for node in branches]
    return "Guards", "\n".join(lines)


def _history(traces: FunctionTraces) -> Iterator[Section]:
    if retraces := [reason for cache in traces.caches() for reason in cache.retraces]:
        yield "Traced again", "\n".join(f"because {reason}" for reason in retraces)
    if stops := [stop for cache in traces.caches() for stop in cache.stops.values()]:
        name = display_name(traces.function)
        yield "Earlier fallbacks", "\n".join(stop.explain(name, "fell back") for stop in stops)
