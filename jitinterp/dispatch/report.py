"""`report`: one table of every jitted function in the process."""

from __future__ import annotations

import atexit
import os
import shutil
import sys
import textwrap
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from jitinterp_ir import Location
from jitinterp_ir.drawing import printable

from .. import settings
from ..tracing.tracer import display_name, start_of
from .findings import AROUND_IT, Finding, all_findings
from .function_traces import FunctionTraces

MAX_RETIRED = 1000  # rows of functions that no longer exist
MAX_NOTES = 5  # for a row
_HEADINGS = ("Function", "Runs as", "Calls", "Traces", "Fallbacks", "Compiling")
_NOT_CALLED, _COMPILED, _IN_PART, _PLAIN = "not called", "compiled", "partly compiled", "Python"


@dataclass(frozen=True)
class Row:
    """Functions that were made from one piece of code share a row."""

    name: str
    place: Location | None
    calls: int
    traces: int
    fallbacks: int
    seconds: float  # of tracing and compiling
    findings: tuple[Finding, ...]  # what runs in Python

    def __add__(self, other: Row) -> Row:
        return Row(
            self.name,
            self.place,
            self.calls + other.calls,
            self.traces + other.traces,
            self.fallbacks + other.fallbacks,
            self.seconds + other.seconds,
            tuple(dict.fromkeys(self.findings + other.findings)),
        )

    @property
    def state(self) -> str:
        if not self.calls:
            return _NOT_CALLED
        return _PLAIN if not self.traces else _IN_PART if self.findings else _COMPILED

    def cells(self) -> list[str]:
        counts = (f"{count:,}" for count in (self.calls, self.traces, self.fallbacks))
        name = f"{self.name} ({_short(self.place)})" if self.place else self.name
        return [printable(name), self.state, *counts, f"{self.seconds:.2f} s"]

    def notes(self) -> Iterator[str]:
        ordered = sorted(self.findings, key=lambda finding: finding.remedy == AROUND_IT)
        for place, cause, remedy in ordered[:MAX_NOTES]:
            advice = "" if remedy == AROUND_IT else f" {remedy}."
            text = f"{_short(place)}: {cause}.{advice}" if place else f"{cause}.{advice}"
            yield printable(text.replace(os.getcwd() + os.sep, ""))
        if rest := len(ordered[MAX_NOTES:]):
            yield f"The function's explain() lists {rest} more."
        if self.state == _PLAIN and all(x.remedy == AROUND_IT for x in self.findings):
            yield "It has no array work to gain on. Put @jit on the functions that do."


@dataclass(frozen=True, repr=False)
class Report:
    rows: tuple[Row, ...]  # the most often called first

    def __repr__(self) -> str:
        if not self.rows:
            return "No function has been jitted."
        cells = [list(_HEADINGS), *(row.cells() for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        room, lines = max(shutil.get_terminal_size((100, 24)).columns, 40), []
        for texts, row in zip(cells, [None, *self.rows], strict=True):
            padded = zip(texts, "<<>>>>", widths, strict=True)
            lines.append("  ".join(f"{text:{side}{width}}" for text, side, width in padded))
            for note in row.notes() if row else ():
                lines += textwrap.wrap(note, room, initial_indent="  - ", subsequent_indent="    ")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        def line(tag: str, texts: list[str], notes: list[str]) -> str:
            sides = ["left", "left", *["right"] * 4, "left"]
            contents = [
                *(escape(x).replace(" ", "&nbsp;") for x in texts),
                "<br>".join(map(escape, notes)),
            ]
            cells = (
                f'<{tag} style="text-align:{side};vertical-align:top;padding:.3em .6em">{x}</{tag}>'
                for side, x in zip(sides, contents, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        head = line("th", list(_HEADINGS), ["What runs in Python, and what to try"])
        body = "\n".join(line("td", row.cells(), list(row.notes())) for row in self.rows)
        return f"<table>\n<thead>{head}</thead>\n<tbody>\n{body}\n</tbody>\n</table>"


def _short(place: Location) -> str:
    return f"{os.path.basename(place.file)}:{place.line}"


_living: weakref.WeakSet[FunctionTraces] = weakref.WeakSet()
_retired: dict[tuple[str, Location | None], Row] = {}


def register(traces: FunctionTraces) -> None:
    _living.add(traces)


def retire(traces: FunctionTraces) -> None:
    """Keep the counts of a function that is being freed, and nothing that it refers to."""
    _living.discard(traces)
    row = _row(traces)
    if row.calls and (len(_retired) < MAX_RETIRED or (row.name, row.place) in _retired):
        _add(_retired, row)


def _add(rows: dict[tuple[str, Location | None], Row], row: Row) -> None:
    key = row.name, row.place
    rows[key] = rows[key] + row if key in rows else row


def _row(traces: FunctionTraces) -> Row:
    function = traces.function
    name = getattr(function, "__qualname__", None)
    name = name.rpartition("<locals>.")[2] if isinstance(name, str) else display_name(function)
    seconds = sum(cache.dispatcher.seconds for cache in traces.caches())
    found = tuple(dict.fromkeys(all_findings(traces)))
    return Row(name, start_of(function), *traces.counts(), seconds, found)


def report() -> Report:
    """Calls, traces and compile time of each jitted function, and what still runs in Python."""
    rows = dict(_retired)
    for traces in list(_living):
        _add(rows, _row(traces))
    return Report(tuple(sorted(rows.values(), key=lambda row: (-row.calls, row.name))))


@atexit.register
def _print_at_exit() -> None:
    if settings.reports_at_exit():
        print(report(), file=sys.stderr)
