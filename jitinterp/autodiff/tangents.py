"""`jvp`: a function's result, and how fast that changes as its arguments move in one direction."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from jitinterp_ir import Value

from ..jitted import Jitted
from ..surface.core import asarray, op, with_shape
from ..tracing.foreign import look_into
from ..tracing.live import run_live
from ..tracing.python.host import Host
from ..tracing.recording.proxies import Internal, Transformed
from ..tracing.recording.rules import handles
from ..tracing.recording.traced import Traced
from ..tracing.stops import Raised
from ..tracing.tracer import display_name
from .forward import push_forward
from .nested import leaves, leaves_like, refilled
from .pullbacks import Identity
from .recording import describe, is_variable, name_in_trace, refuse, run_forward
from .tape import reporting


def jvp(
    f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], *, has_aux: bool = False
) -> tuple[Any, ...]:
    """`f(*primals)` and its derivative along `tangents`, and with `has_aux` the aux as a third.

    `tangents` has the structure of `primals`, where None stands for zeros.
    """
    if not callable(f):
        raise TypeError(f"jvp takes a function, not a {type(f).__name__}")
    compiled = _compiled(Identity(f), display_name(f), bool(has_aux))
    result: tuple[Any, ...] = compiled(f, primals, tangents)
    return result


@functools.lru_cache(256)
def _compiled(identity: Hashable, name: str, has_aux: bool) -> Jitted[..., Any]:
    return Jitted(_Pushforward(name, has_aux), strict=False, fuse=True)


class _Pushforward(Transformed):
    def __init__(self, name: str, has_aux: bool) -> None:
        self.name, self.has_aux = name, has_aux
        self.__name__ = self.__qualname__ = f"jvp({name})"

    def __call__(self, /, *args: Any) -> Any:
        return run_live(self, args, {})

    def trace(self, host: Host, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return _trace(host, jvp, *args, has_aux=self.has_aux)


@handles(jvp)
def _trace(host: Host, _: Any, f: Any, primals: Any, tangents: Any, *, has_aux: Any = False) -> Any:
    (kind, args), (other, moves) = look_into(host, primals), look_into(host, tangents)
    if kind not in (tuple, list) or other not in (tuple, list):
        raise refuse("the primals and the tangents must be tuples, with an item for each argument")
    directions: list[Value | None] = []

    def run(*variables: Any) -> Any:
        """The tangents are read on the tape, and before `f` can write to them."""
        host.recorder.tapes[-1].is_reversed = False
        try:
            given = leaves_like(host, variables, tuple(moves), "the tangents")
        except TypeError as error:
            raise Raised(error) from None
        for x, tangent in zip(leaves(host, variables), given, strict=True):
            if is_variable(x):
                directions.append(None if tangent is None else _fitted(host, tangent, x))
            elif tangent is not None:
                raise refuse(f"a primal that is {describe(x)} takes None as its tangent")
        return host.call(f, *variables)

    forward = run_forward(
        host,
        Internal(run, (f,)),
        args,
        {},
        range(len(args)),
        has_aux=bool(has_aux),
        only_floats=False,
    )
    tape, emitter = forward.tape, forward.tape.emitter()
    emitter.zeros_win = False
    pairs = zip(tape.variables, directions, strict=True)
    given = {value: emitter.term(x) for value, x in pairs if x is not None}
    with reporting(name_in_trace(f)):
        found = push_forward(emitter, tape.nodes, given, tape.outputs, in_place=True)
    slopes = tape.join(emitter, found, [x.form for x in forward.outputs])
    kept = (x if is_variable(x) else None for x in slopes)
    made = forward.result, refilled(host, forward.result, kept)
    return (*made, forward.aux) if has_aux else made


def _fitted(host: Host, tangent: Any, x: Traced) -> Value:
    found = asarray(host.operand(tangent))
    if found.dtype.kind not in "biuf" + x.dtype.kind:
        raise refuse(f"a tangent of {x.dtype} cannot be of {found.dtype}")
    if found.layout.shape != x.layout.shape:
        message = f"a tangent needs its primal's shape {x.layout.shape}, not {found.layout.shape}"
        raise Raised(ValueError(message))
    return op("reshape", with_shape(asarray(found, x.dtype), x.shape), shape=x.shape).value
