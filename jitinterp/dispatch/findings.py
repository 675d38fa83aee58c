"""What still runs in Python when a jitted function is called, for `explain` and `report`."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jitinterp_ir import Location

from ..linker.link import Program
from ..tracing.stops import Unsupported
from .function_traces import FunctionTraces

AROUND_IT = "Nothing, unless the call itself is slow: the code around it compiles"


class Finding(NamedTuple):
    place: Location | None
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}" if self.place else self.cause


def of_a_barrier(stop: Unsupported) -> Finding:
    return Finding(stop.location, stop.cause, stop.remedy if stop.deserves_a_warning else AROUND_IT)


def unknown_calls(traces: FunctionTraces) -> list[Finding]:
    """Those that the calls so far have come to."""
    return list(dict.fromkeys(map(of_a_barrier, traces.split.reasons() if traces.split else ())))


def fallbacks(traces: FunctionTraces) -> list[Finding]:
    stops = (stop for cache in traces.caches() for stop in list(cache.stops.values()))
    return [Finding(stop.location, stop.cause, stop.remedy) for stop in stops]


def python_ops(programs: Iterable[Program]) -> list[Finding]:
    calls = dict.fromkeys(call for program in programs for call in program.in_python)
    return [Finding(place, f"{name} has no native form", AROUND_IT) for name, place in calls]


def all_findings(traces: FunctionTraces) -> Iterator[Finding]:
    yield from fallbacks(traces)
    yield from unknown_calls(traces)
    yield from python_ops(x for cache in traces.caches() for x in cache.dispatcher.programs)
