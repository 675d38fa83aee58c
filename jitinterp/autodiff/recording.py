"""Calls the user's function on a tape."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from ..tracing.python.attributes import class_of
from ..tracing.python.host import Host
from ..tracing.recording.proxies import Function, Outside
from ..tracing.recording.traced import Traced
from ..tracing.stops import Raised
from ..tracing.tracer import display_name
from .nested import leaves, map_leaves
from .tape import Tape, as_traced


class Forward(NamedTuple):
    tape: Tape
    arguments: list[Any]  # copies of the chosen ones, with None for what is not a variable
    result: Any
    outputs: list[Traced]  # its leaves
    aux: Any

    def variables(self) -> list[Traced]:
        return leaves(self.tape.host, self.arguments)


def refuse(message: str) -> Raised:
    return Raised(TypeError(message))


def is_variable(leaf: Any) -> bool:
    return isinstance(leaf, Traced) and leaf.dtype.kind in "fc"


def name_in_trace(function: Any) -> str:
    if isinstance(function, Outside):
        return display_name(function.object)
    return function.code.co_name if isinstance(function, Function) else "the function"


def describe(item: Any) -> str:
    if isinstance(item, Traced) and item.ndim:
        return f"an array of {item.dtype} and shape {item.layout.shape}"
    if isinstance(item, Outside) and hasattr(type(item.object), "dtype"):
        return f"a {class_of(item).__name__} of {item.object.dtype} that cannot be traced"
    return f"of type {class_of(item).__name__}"


def run_forward(
    host: Host,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    places: Sequence[int],
    *,
    has_aux: bool,
    only_floats: bool = True,
) -> Forward:
    """The arguments at `places` are the variables. Without `only_floats` they may hold others."""
    tape, given, chosen = Tape(host), list(args), []

    def stand_in(leaf: Any, place: int) -> Any:
        x = as_traced(host, leaf) if class_of(leaf) is not int else None
        if x is not None and x.dtype.kind in "fc":
            variable = tape.stand_ins.variable(x)
            tape.variables.append(variable.value)
            tape.memos.variables.add(variable.value)
            return variable
        is_array = isinstance(leaf, Outside) and hasattr(type(leaf.object), "dtype")
        if only_floats or is_array:
            raise refuse(
                f"a gradient is with respect to floats, but argument {place} "
                f"is or holds a value that is {describe(leaf)}"
            )
        return leaf

    tape.memos.arguments |= {x.value for x in (*args, *kwargs.values()) if isinstance(x, Traced)}
    with tape.recording():
        for place in places:
            given[place] = tape.stand_ins.copied(args[place], partial(stand_in, place=place))
            chosen.append(map_leaves(host, lambda x: x if is_variable(x) else None, given[place]))
        result, aux = host.call(function, *given, **kwargs), None
        if has_aux:
            if type(result) not in (tuple, list) or len(result) != 2:
                raise refuse(f"has_aux needs a pair, but the result is {describe(result)}")
            result, aux = result
        result = map_leaves(host, lambda leaf: _output(host, leaf), result)
        outputs = leaves(host, result)
        tape.outputs = [x.value for x in outputs]
    return Forward(tape, chosen, result, outputs, aux)


def _output(host: Host, leaf: Any) -> Traced:
    x = as_traced(host, leaf)
    if x is None:
        raise refuse(f"the function must return arrays and numbers, but one is {describe(leaf)}")
    return x
