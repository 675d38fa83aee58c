"""`trace`: a graph that needs no guards, because all but its arguments is copied into it."""

import dataclasses
import inspect
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from jitinterp_ir import Array, Dim, Graph, Shape
from jitinterp_ir.dims import symbol

from .. import settings, signals
from ..errors import TraceError
from ..flow.python.choices import Choices
from ..flow.python.interpreter import StructuredInterpreter
from ..flow.python.patterns import Variant
from ..flow.python.retracing import settled
from ..tracing.python.interpreter import Interpreter
from ..tracing.recording.plain import NUMBERS
from ..tracing.recording.proxies import Instance, Outside, Record
from ..tracing.recording.recorder import Recorder
from ..tracing.recording.rules import form_of
from ..tracing.recording.traced import Traced
from ..tracing.recording.world import History, World
from ..tracing.stops import Unsupported
from ..tracing.tracer import call_traced, display_name, from_error, locate, tracing

DynamicAxes = Mapping[str, Mapping[int, str]]


class _BadAxes(BaseException):
    """Carries a ValueError past the handlers that are meant for the traced function's errors."""


class _FrozenWorld(World):
    """Only what is found while the arguments are flattened becomes an input."""

    keeps_guards = False

    def __init__(self, recorder: Recorder, dynamic_axes: DynamicAxes) -> None:
        super().__init__(recorder, History())
        self.is_flattening = False
        self.unused_axes = dict(dynamic_axes)

    def is_input(self, guard: int, number: int | float | complex) -> bool:
        return self.is_flattening and type(number) is not int

    def numeric(self, guard: int, item: Any, shape: Shape) -> Traced:
        if self.is_flattening:
            return self.input(guard, item, shape)
        with self.recorder.in_prologue() if self.recorder.region else nullcontext():
            constant = self.recorder.constant(np.asarray(item), form_of(item))
        constant.root.guard = guard
        return constant

    def size_varies(self, key: Hashable, size: int, is_suspect: bool) -> bool:
        return is_suspect

    def shape(self, array: Array, label: str) -> Shape:
        shape: list[Dim] = list(array.shape)
        axes = self.unused_axes.pop(label, {}) if self.is_flattening else {}
        if not isinstance(axes, Mapping):
            raise _BadAxes(
                f"dynamic_axes[{label!r}] must map axes to names, as {{0: 'batch'}} does"
            )
        for axis, name in axes.items():
            if type(axis) is not int or not -array.ndim <= axis < array.ndim:
                raise _BadAxes(
                    f"dynamic_axes: {label!r} has {array.ndim} axes, and no axis {axis!r}"
                )
            if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
                raise _BadAxes(f"dynamic_axes: a size's name must be an identifier, not {name!r}")
            shape[axis] = symbol(name)
            known = self.recorder.sizes.setdefault(name, array.shape[axis])
            if known != array.shape[axis]:
                raise _BadAxes(f"dynamic_axes: {name!r} is both {known} and {array.shape[axis]}")
        return tuple(shape)


def trace(
    f: Callable[..., Any],
    /,
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_axes: DynamicAxes | None = None,
) -> Graph:
    """Record `f(*args, **kwargs)` as a self-contained Graph.

    Its inputs are the arrays and floats in the arguments, flattened, in signature order, and its
    outputs are those of the result. Other arguments and captured values become constants.
    `dynamic_axes={"x": {0: "batch"}}` lets an axis of a parameter have any size.
    """
    if not callable(f):
        raise TypeError(f"trace takes a function, not a {type(f).__name__}")
    return signals.shielded(_trace, f, args, _in_signature_order(f, kwargs or {}), dynamic_axes)


def _trace(
    f: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    dynamic_axes: DynamicAxes | None,
) -> Graph:
    def make_tracer(choices: Choices) -> StructuredInterpreter:
        axes = dynamic_axes or {}
        return StructuredInterpreter(
            display_name(f), lambda r: _FrozenWorld(r, axes), False, choices
        )

    def attempt(tracer: Interpreter) -> tuple[Graph | None, Unsupported | None]:
        try:
            with tracing(tracer, heeds_filters=False):
                result = call_traced(
                    tracer, f, args, kwargs, lambda guards: _flatten_arguments(tracer, guards)
                )
                tracer.world.store_writes()
                tracer.recorder.builder.output(*[x.value for x in _flatten_result(tracer, result)])
        except _BadAxes as error:
            raise ValueError(*error.args) from None
        except Unsupported as unsupported:
            return None, locate(unsupported, tracer, f)
        except Exception as error:
            stop = locate(from_error(error), tracer, f)
            stop.before_raise = True
            return None, stop
        return tracer.recorder.build(), None

    graph, stop = settled(make_tracer, attempt, Choices(is_reluctant=True))
    if graph is not None:
        settings.debug("trace", graph.name, graph.__repr__)
        return graph
    assert stop is not None
    if stop.before_raise:
        _call_on_copies(f, args, kwargs)
    raise TraceError(stop.explain(display_name(f), "cannot be traced")) from stop.__cause__


def _call_on_copies(f: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """Let the function raise its own exception."""

    def copy(item: Any) -> Any:
        return item.copy(order="K") if type(item) is np.ndarray else item

    f(*map(copy, args), **{name: copy(item) for name, item in kwargs.items()})


def _in_signature_order(f: Callable[..., Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    names: list[str] = []
    with suppress(TypeError, ValueError):
        names = list(inspect.signature(f).parameters)
    return {name: kwargs[name] for name in names if name in kwargs} | dict(kwargs)


def _flatten_arguments(tracer: Interpreter, guards: list[int]) -> None:
    world = tracer.world
    assert isinstance(world, _FrozenWorld)
    world.is_flattening = True
    for guard in guards:
        list(_leaves(tracer, world.value(guard)))
    world.is_flattening = False
    if world.unused_axes:
        names = ", ".join(x.value.name or "" for x in world.inputs)
        raise _BadAxes(
            f"dynamic_axes names {next(iter(world.unused_axes))!r}, but the inputs are: {names}"
        )


def _flatten_result(tracer: Interpreter, result: Any) -> Iterator[Traced]:
    for leaf in _leaves(tracer, result):
        if isinstance(leaf, Variant):
            yield leaf.promoted()
        elif isinstance(leaf, Traced):
            yield leaf
        elif type(leaf) in NUMBERS:
            yield tracer.recorder.constant(np.array(leaf))
        elif leaf is not None:
            raise Unsupported(
                "it returns something other than arrays and numbers", "Leave that out"
            )


def _leaves(tracer: Interpreter, item: Any) -> Iterator[Any]:
    if isinstance(item, Outside) and type(item.object) in (list, dict):
        item = tracer.world.contents(item)
    elif isinstance(item, Outside) and not item.pinned and dataclasses.is_dataclass(item.object):
        item = [
            tracer.attributes.get(item, field.name) for field in dataclasses.fields(item.object)
        ]
    elif isinstance(item, Record | Instance):
        item = item.items if isinstance(item, Record) else item.slots | item.attributes
    if type(item) not in (list, tuple, dict):
        yield item
        return
    for part in item.values() if type(item) is dict else item:
        yield from _leaves(tracer, part)
