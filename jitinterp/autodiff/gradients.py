"""`grad`, `value_and_grad`, `jacobian` and `hessian`.

Each gives a jitted function around a `Derivative`, which the tracer asks to trace itself.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..jitted import Jitted
from ..tracing.live import run_live
from ..tracing.python.attributes import class_of
from ..tracing.python.host import Host
from ..tracing.recording.proxies import Internal, Transformed
from ..tracing.recording.rules import handles
from ..tracing.recording.traced import Form
from ..tracing.tracer import display_name
from .jacobians import jacobian_blocks
from .nested import refilled
from .recording import Forward, describe, name_in_trace, refuse, run_forward
from .reverse import gradients_of
from .tape import reporting

Function = Callable[..., Any]
Argnums = int | Sequence[int]


class _Options(NamedTuple):
    kind: str
    argnums: int | tuple[int, ...]
    has_aux: bool
    name: str


def _options(kind: str, argnums: Any, has_aux: Any, name: str) -> _Options:
    try:
        is_many = isinstance(argnums, Sequence)
        places = tuple(map(operator.index, argnums)) if is_many else operator.index(argnums)
    except TypeError:
        raise TypeError(f"argnums must be an int or a sequence of them, not {argnums!r}") from None
    return _Options(kind, places, bool(has_aux), name)


class Derivative(Transformed):
    """Calling it records that one call and differentiates the record: the slow path."""

    def __init__(self, function: Function, kind: str, argnums: Argnums, has_aux: bool) -> None:
        if not callable(function):
            raise TypeError(f"{kind} takes a function, not a {type(function).__name__}")
        self.options = _options(kind, argnums, has_aux, display_name(function))
        self.__wrapped__, self.likeness = function, self.options
        self.__name__ = self.__qualname__ = f"{kind}({self.options.name})"
        self.__doc__ = f"The {kind} of {self.options.name}, with argnums={self.options.argnums}."

    @property
    def __code__(self) -> Any:
        """For messages that have no better line than the function's first."""
        inner = self.__wrapped__
        return getattr(getattr(inner, "__wrapped__", inner), "__code__", None)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return run_live(self, args, kwargs)

    def trace(self, host: Host, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function = host.world.known(self.__wrapped__, self.options.name)
        return _trace(host, function, self.options, *args, **kwargs)


def _trace(host: Host, function: Any, options: _Options, /, *args: Any, **kwargs: Any) -> Any:
    kind, argnums, has_aux, name = options
    if kind == "hessian":
        inner = Internal(
            functools.partial(_trace, host, function, options._replace(kind="jacobian"))
        )
        return _trace(host, inner, options._replace(kind="jacobian"), *args, **kwargs)
    places = _places(argnums, len(args))
    forward = run_forward(host, function, args, kwargs, places, has_aux=has_aux)
    arguments = tuple(forward.arguments) if isinstance(argnums, tuple) else forward.arguments[0]
    with reporting(name):
        found = (_jacobian if kind == "jacobian" else _gradient)(forward, arguments)
    if kind == "value_and_grad":
        return ((forward.result, forward.aux) if has_aux else forward.result), found
    return (found, forward.aux) if has_aux else found


def _places(argnums: int | tuple[int, ...], count: int) -> list[int]:
    places = argnums if isinstance(argnums, tuple) else (argnums,)
    if not all(-count <= place < count for place in places):
        raise refuse(f"argnums is {argnums}, but the call has {count} positional arguments")
    if len({place % count for place in places}) < len(places):
        raise refuse(f"argnums {argnums} names an argument twice")
    return [place % count for place in places]


def _gradient(forward: Forward, arguments: Any) -> Any:
    tape, result = forward.tape, forward.result
    is_scalar = len(forward.outputs) == 1 and result is forward.outputs[0] and not result.ndim
    if not is_scalar or (
        result.dtype.kind != "f" and not (class_of(result) is int and result.fixed)
    ):
        raise refuse(
            f"grad needs a real scalar as the result, but it is {describe(result)}. "
            "For other results see jacobian, vjp and has_aux"
        )
    emitter = tape.emitter()
    seeds = [(tape.outputs[0], emitter.constant(1, result.dtype))]
    found = gradients_of(emitter, tape.nodes, seeds, tape.variables)
    forms = [x.form for x in forward.variables()]
    return refilled(tape.host, arguments, tape.join(emitter, found, forms))


def _jacobian(forward: Forward, arguments: Any) -> Any:
    tape, variables = forward.tape, forward.variables()
    for name, values in (("a result", forward.outputs), ("an argument", variables)):
        for x in values:
            if x.dtype.kind == "c" or (x.dtype.kind != "f" and not x.fixed):
                raise refuse(f"jacobian needs real floats, but {name} is {describe(x)}")
    emitter = tape.emitter()
    rows = [jacobian_blocks(emitter, tape.nodes, y, tape.variables) for y in tape.outputs]
    forms = [Form.ARRAY if y.ndim else x.form for y in forward.outputs for x in variables]
    blocks = iter(tape.join(emitter, [block for row in rows for block in row], forms))
    return refilled(
        tape.host, forward.result, [refilled(tape.host, arguments, blocks) for _ in rows]
    )


def grad(f: Function, argnums: Argnums = 0, *, has_aux: bool = False) -> Jitted[..., Any]:
    """The compiled gradient of a scalar function, with respect to the arguments at `argnums`.

    A gradient has its argument's structure and types. With `has_aux`, `f` returns `(value, aux)`
    and the result is `(gradient, aux)`.
    """
    return Jitted(Derivative(f, "grad", argnums, has_aux), strict=False, fuse=True)


def value_and_grad(f: Function, argnums: Argnums = 0, *, has_aux: bool = False) -> Jitted[..., Any]:
    """As `grad`, but it gives `(value, gradient)`, or `((value, aux), gradient)` with `has_aux`."""
    return Jitted(Derivative(f, "value_and_grad", argnums, has_aux), strict=False, fuse=True)


def jacobian(f: Function, argnums: Argnums = 0, *, has_aux: bool = False) -> Jitted[..., Any]:
    """The compiled Jacobian. Its axes are those of the result, and then those of the argument."""
    return Jitted(Derivative(f, "jacobian", argnums, has_aux), strict=False, fuse=True)


def hessian(f: Function, argnums: Argnums = 0, *, has_aux: bool = False) -> Jitted[..., Any]:
    """The compiled Jacobian of the Jacobian."""
    return Jitted(Derivative(f, "hessian", argnums, has_aux), strict=False, fuse=True)


@handles(grad, value_and_grad, jacobian, hessian)
def _inside_a_trace(
    host: Host, which: Any, f: Any, argnums: Any = 0, *, has_aux: Any = False
) -> Any:
    options = _options(which.__name__, host.operand(argnums), has_aux, name_in_trace(f))
    return Internal(functools.partial(_trace, host, f, options))
