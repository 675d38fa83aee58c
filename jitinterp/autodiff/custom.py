"""`custom_vjp` and `stop_gradient`. Outside a gradient neither changes anything."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from jitinterp_ir import Array, Node, Value

from ..tracing.python.host import Host
from ..tracing.recording.rules import handles
from ..tracing.recording.traced import Form, Traced, ViewOf
from .custom_backward import BackwardRule
from .nested import map_leaves
from .recording import is_variable, name_in_trace, refuse
from .tape import as_traced

T = TypeVar("T")
Function = Callable[..., Any]


def stop_gradient(x: T) -> T:
    """`x`, which may be nested, as a constant: no gradient flows back through the result."""
    return x


@handles(stop_gradient)
def _stop_gradient(host: Host, _: Any, x: Any) -> Any:
    def stop(leaf: Any) -> Any:
        if not isinstance(leaf, Traced) or (leaf.fixed and leaf.form is not Form.ARRAY):
            return leaf
        result = host.recorder.op("stop_gradient", leaf, examples=[leaf.layout])
        if leaf.form is not Form.ARRAY:
            return result.in_form(leaf.form)
        # A plain call gives the array itself, so each of the two must see writes to the other.
        result.view = ViewOf(leaf, leaf.root, "reshape", {"shape": leaf.shape}, stops_gradient=True)
        result.version = leaf.root.version
        host.recorder.has_scalar_views |= not leaf.ndim
        return result

    return map_leaves(host, stop, x) if host.recorder.tapes else x


def _snapshot(x: Traced) -> Array:
    return x.example.copy(order="K") if x.root.version else x.layout


class custom_vjp:
    """A function with a derivative of your own, which `defvjp(fwd, bwd)` gives it.

    `fwd(*args)` returns `(result, residuals)`. `bwd(residuals, cotangent)` returns a tuple with a
    gradient, or None, for each argument. Those at `nondiff_argnums` get none, and are passed to
    `bwd` first.
    """

    def __init__(self, fun: Function, nondiff_argnums: Sequence[int] = ()) -> None:
        if not callable(fun):
            raise TypeError(f"custom_vjp takes a function, not a {type(fun).__name__}")
        self.fun, self.nondiff_argnums = fun, tuple(nondiff_argnums)
        self.fwd: Function | None = None
        self.bwd: Function | None = None
        _take_name(self, fun)

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        if not (callable(fwd) and callable(bwd)):
            raise TypeError("defvjp takes two functions, fwd and bwd")
        self.fwd, self.bwd = fwd, bwd

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _call(self, args, kwargs)


def _take_name(wrapper: Any, function: Function) -> None:
    functools.update_wrapper(wrapper, function, updated=())


handles(_take_name)(lambda host, _, wrapper, function: None)


def _call(wrapper: custom_vjp, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return wrapper.fun(*args, **kwargs)


@handles(_call)
def _trace_call(
    host: Host, _: Any, wrapper: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    recorder, part = host.recorder, functools.partial(host.attributes.get, wrapper)
    tape = next((tape for tape in recorder.tapes[::-1] if not tape.is_paused), None)
    if tape is None:
        return host.call(part("fun"), *args, **kwargs)
    label = name_in_trace(part("fun"))
    if part("fwd") is None:
        raise refuse(f"{label} is a custom_vjp with no rule yet: call its defvjp(fwd, bwd)")
    skipped = sorted(place % len(args) for place in part("nondiff_argnums"))
    others = tuple(x for place, x in enumerate(args) if place not in skipped)
    others = map_leaves(host, lambda x: x.in_form(x.form) if is_variable(x) else x, others)
    location, start = host.location(), recorder.builder.count
    tape.is_paused = True  # so that `fwd` may call the function itself
    try:
        pair = host.call(part("fwd"), *args, **kwargs)
        if type(pair) not in (tuple, list) or len(pair) != 2:
            raise refuse(f"the fwd of {label} must return a pair: (result, residuals)")
        result = map_leaves(host, lambda x: x if (y := as_traced(host, x)) is None else y, pair[0])
        leading = (*(args[place] for place in skipped), pair[1])
        rule = BackwardRule(host, label, part("bwd"), leading, result, others)
        sources = _sources(recorder.builder.nodes[start:], rule.results)
        backward, kept = rule.as_call() if recorder.is_live else rule.as_graph()
    finally:
        tape.is_paused = False
    # The tapes have seen these already, so outside a branch or a loop they need no example.
    unused = np.empty(0)
    hidden = [
        recorder.captured.get(value, Traced(value, unused, Form.ARRAY))
        for value in sources
        if value.dtype.kind in "fc" and all(value is not x.value for x in rule.variables)
    ]
    recorder.builder.location = location
    marked = recorder.node(
        "custom_gradient",
        *(*rule.results, *rule.variables, *hidden, *kept),
        examples=list(map(_snapshot, rule.results)),
        backward=backward,
        results=len(rule.results),
        hidden=len(hidden),
        label=label,
    )
    outputs = (y.in_form(x.form) for x, y in zip(rule.results, marked, strict=True))
    return map_leaves(host, lambda x: next(outputs) if isinstance(x, Traced) else x, result)


def _sources(nodes: Sequence[Node], results: Sequence[Traced]) -> list[Value]:
    """The values from before these nodes that the results depend on."""
    needed = dict.fromkeys(x.value for x in results)
    for node in reversed(nodes):
        found = [needed.pop(value) for value in node.outputs if value in needed]
        if found and node.op != "stop_gradient":
            needed |= dict.fromkeys(node.inputs)
    return list(needed)
