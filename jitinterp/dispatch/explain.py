"""`g.explain`: what a call compiles to, as text."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from textwrap import indent
from typing import Any

from jitinterp_ir.printer import to_text

from ..calls.guards import Check, run_guards
from ..flow.python.retracing import record
from ..linker.forms import IN_PYTHON
from ..linker.link import Program, link
from ..linker.sizes import Unlinkable
from ..machine.lock import LOCK
from ..tracing.tracer import display_name
from ..vm import entry
from .specialisation import Specialisation
from .trace_cache import TraceCache


class Explanation(str):
    """Text that shows as itself at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def explain(traces: TraceCache, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Explanation:
    """It traces afresh and runs nothing, so neither the function's state nor its counts change."""
    with LOCK:
        sections = list(_sections(traces, args, kwargs))
    return Explanation("\n\n".join(f"{title}:\n{indent(text, '  ')}" for title, text in sections))


def _sections(
    traces: TraceCache, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    name = display_name(traces.function)
    recording = record(
        traces.function, args, kwargs, copy.deepcopy(traces.history), traces.choices()
    )
    guards = recording.binding.guards
    if recording.stop:
        error = f"\n{recording.stop.__cause__!r}" if recording.raised else ""
        yield "Runs in Python", recording.stop.explain(name, "falls back to NumPy") + error
    else:
        objects = run_guards(guards, args, kwargs)
        routine = Specialisation(recording, fuse=traces.fuse).routine_for(objects)
        yield "Graph", to_text(recording.graph, brief=True)
        yield "Bytecode", routine.bytecode.disassemble()
        try:
            if entry.is_available():
                yield from _native_sections(link(routine, objects))
            else:
                yield "Runs in Python", "all of it, in the reference loop"
        except Unlinkable:
            yield "Runs in Python", "all of it, since these sizes have no native form"
    lines = [guard.describe() for guard in guards if isinstance(guard.action, Check)]
    branches = (node for node in recording.graph.nodes if node.op in ("guard", "assume"))
    lines += [f"{node.attrs['reason']} ({node.location})" for node in branches]
    yield "Guards", "\n".join(lines)
    if traces.retraces:
        yield "Traced again", "\n".join(f"because {reason}" for reason in traces.retraces)
    if traces.stops:
        stops = traces.stops.values()
        yield "Earlier fallbacks", "\n".join(stop.explain(name, "fell back") for stop in stops)


def _native_sections(program: Program) -> Iterator[tuple[str, str]]:
    kernels = [f"# kernel {number}\n{source}" for number, source in enumerate(program.kernels)]
    yield "Kernels", "\n".join(kernels).rstrip() or "none"
    yield f"Native program, with an arena of {program.arena_bytes} bytes", program.listing()
    notes = dict.fromkeys(note for _, note in program.instructions if note.startswith(IN_PYTHON))
    if notes:
        reasons = (f"{note.removeprefix(IN_PYTHON)}, which has no native form" for note in notes)
        yield "Runs in Python", "\n".join(reasons)
