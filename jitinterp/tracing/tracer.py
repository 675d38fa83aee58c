"""Traces one call."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from jitinterp_ir import Graph, Location

from .. import settings
from ..calls import errstate, filters
from ..calls.binding import Binding
from ..calls.guards import Check, Guard
from ..ops import OPS
from .blame import blame_the_users_call
from .python.interpreter import Interpreter
from .recording.budget import TooLong
from .recording.results import template_for
from .recording.rules import display_name as display_name
from .recording.traced import ACTIVE
from .stops import LeftToNumPy, NeedsPlainRun, Raised, Unsupported


@dataclass(frozen=True)
class Recording:
    """A trace. If it stopped early, its graph and guards say which calls would stop there too."""

    graph: Graph
    binding: Binding
    watched: int
    stop: Unsupported | None = None
    raised: bool = False  # the stop was an exception, which may be the function's own
    is_certain: bool = True  # every call that passes the guards stops in the same way
    allows_overlap: bool = True  # between an input that is written and another
    streams: tuple[tuple[int, bytes], ...] = ()  # `World.streams`
    has_structure: bool = False  # a Python loop or branch is a subgraph
    cost: int = 0  # of making it, as `Budget.spent` counts
    is_final: bool = True  # or else the function goes on, and may decide by what this one gives


def record(
    tracer: Interpreter,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Recording:
    """Trace `function` for `jit`. This has no effect on anything that the function can reach."""
    world, recorder = tracer.world, tracer.recorder
    result, stop, raised, is_certain = None, None, False, True
    with tracing(tracer):
        try:
            returned = call_traced(tracer, function, args, kwargs)
            if recorder.heard & filters.STATISTICS:
                raise RuntimeWarning("a filter may turn a warning of this call into an error")
            if recorder.heard:
                raise LeftToNumPy("a filter may turn one of its warnings into an error")
            if recorder.has_scalar_views and world.has_overlap():
                raise NeedsPlainRun(
                    "it writes to arrays that overlap, and uses 0-d arrays", "Copy one"
                )
            if (recorder.has_gradients or recorder.has_structure) and world.has_overlap():
                raise NeedsPlainRun("it writes to arrays that overlap", "Copy one")
            recorder.guard_reshapes()
            possible_views = recorder.possible_views()  # before a store counts as a write
            world.store_writes()
            result = template_for(world, returned, possible_views)
        except Unsupported as unsupported:
            stop = locate(unsupported, tracer, function)
        except Exception as error:
            stop, raised = locate(from_error(error), tracer, function), True
            is_certain = isinstance(error, Raised)
    graph = recorder.build()
    if stop:
        graph = only_guards(graph)
    elif recorder.next_stage:
        graph = Graph(graph.name, (*graph.stages, recorder.next_stage))
    settings.debug("trace", graph.name, graph.__repr__)
    inputs = tuple(x.guard for x in world.inputs if x.guard is not None)
    binding = Binding(world.finished_guards(), inputs, result)
    allows_overlap = not (recorder.has_gradients or recorder.has_structure)
    allows_overlap &= not (recorder.has_scalar_views or recorder.reads_as_it_writes)
    watched, streams = errstate.watched(recorder.filtered), tuple(world.streams.items())
    return Recording(
        graph,
        binding,
        watched,
        stop,
        raised,
        is_certain,
        allows_overlap,
        streams,
        recorder.has_structure,
        recorder.budget.spent,
    )


def only_guards(graph: Graph) -> Graph:
    """All that a stopped trace is for is to tell its path. So it has no call, draw or store."""
    nodes = list(takewhile(lambda node: not OPS[node.op].is_opaque, graph.nodes))
    while nodes and nodes[-1].op not in ("guard", "assume", "dimension"):
        nodes.pop()
    return Graph(graph.name, (replace(graph.stages[0], nodes=tuple(nodes), outputs=()),))


def call_traced(
    tracer: Interpreter,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    prepare: Callable[[list[Any]], None] = lambda values: None,
) -> Any:
    world = tracer.world
    world.add(Guard(Check.CALL, 0, (len(args), tuple(kwargs)), ""))
    watch = errstate.Watch(tracer.recorder.watched, tracer.recorder.filtered)
    world.add(Guard(Check.ERRSTATE, 0, watch, ""))
    labels = [*_positional_names(function, len(args)), *kwargs]
    found = enumerate(zip([*args, *kwargs.values()], labels, strict=True))
    guards = [world.argument(index, item, label) for index, (item, label) in found]
    prepare(guards)
    result = tracer.enter(function, guards, list(kwargs))
    tracer.finish(result)
    return result


class _Silencer(type):
    def __subclasscheck__(cls, category: type) -> bool:
        if (recorder := ACTIVE.get(None)) is None:
            return False
        flag = filters.flag_of(category) & recorder.filtered
        recorder.heard |= flag
        return not (flag and recorder.is_live)  # a live call has no plain run to raise it later


class _WhileTracing(Warning, metaclass=_Silencer):
    """As the category of a filter, it matches the warnings of threads that are tracing."""


@contextmanager
def tracing(tracer: Interpreter, *, heeds_filters: bool = True) -> Iterator[None]:
    """NumPy's warnings are kept quiet, since a fallback would give them a second time."""
    recorder = tracer.recorder
    recorder.filtered = filters.raising() if heeds_filters else 0
    recorder.watched = errstate.watched(recorder.filtered)
    active: Any = warnings.filters
    quiet = ("ignore", None, _WhileTracing, None, 0)
    token = ACTIVE.set(recorder)
    try:
        active.insert(0, quiet)
        with errstate.raising(recorder.watched):
            yield
    finally:
        ACTIVE.reset(token)
        with suppress(ValueError):
            active.remove(quiet)


def from_error(error: Exception) -> Unsupported:
    cause = error.error if isinstance(error, Raised) else error
    if isinstance(cause, RecursionError):
        return Unsupported("its calls nest too deep to trace", "Use a loop")
    remedy = f"If the function catches it, test for that case instead. The error was: {cause}"
    stop = Unsupported(f"tracing it raised {type(cause).__name__}", remedy.rstrip(". ")[:300])
    stop.__cause__ = cause
    return stop


def locate(stop: Unsupported, tracer: Interpreter, function: Any) -> Unsupported:
    stop.location = stop.location or tracer.location() or start_of(function)
    stop.frames = stop.frames or tracer.positions()
    stop.before_raise |= any(frame.is_about_to_raise() for frame in tracer.frames)
    if not isinstance(stop, LeftToNumPy | NeedsPlainRun | TooLong):
        blame_the_users_call(stop)
    return stop.with_traceback(None)  # which would keep this call's arrays alive


def start_of(function: Any) -> Location | None:
    code = getattr(function, "__code__", None)
    return Location(code.co_filename, code.co_firstlineno) if code else None


def _positional_names(function: Callable[..., Any], count: int) -> list[str]:
    names, rest = [], "args"
    with suppress(TypeError, ValueError):
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind is parameter.VAR_POSITIONAL:
                rest = parameter.name
            elif parameter.kind < parameter.VAR_POSITIONAL:
                names.append(parameter.name)
    return names[:count] + [f"{rest}[{index}]" for index in range(count - len(names))]
