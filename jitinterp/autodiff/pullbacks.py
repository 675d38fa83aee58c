"""`vjp`. The forward pass is stage 0 of a graph, and a pullback runs stage 1."""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from jitinterp_ir import Array, DType, Graph, Stage, TensorType, Value
from jitinterp_ir.dims import evaluate, symbol

from ..errors import RunError
from ..interpreter.code import Code
from ..interpreter.state import InterpreterState, resume
from ..jitted import Jitted
from ..passes.rewrite import rename
from ..surface.core import asarray, with_shape
from ..tracing.live import run_live
from ..tracing.python.host import Host
from ..tracing.recording.proxies import Internal, Transformed
from ..tracing.recording.rules import handles
from ..tracing.recording.traced import Form, Traced, in_python_form
from ..tracing.stops import Raised
from ..tracing.tracer import display_name
from .nested import leaves_like, map_leaves, refilled
from .recording import Forward, name_in_trace, run_forward
from .reverse import gradients_of
from .stages import backward_stage
from .tape import reporting

_SPENT = (
    "this pullback has released what it kept of the forward pass: "
    "pass retain_graph=True in every call but the last, or call vjp again"
)


def vjp(f: Callable[..., Any], /, *args: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*args)` and its pullback, and with `has_aux` the second part of the result as a third.

    `pullback(cotangent, retain_graph=False)` takes a cotangent shaped as the result, and gives a
    tuple with a gradient for each argument, or None for one that holds no floats.
    """
    if not callable(f):
        raise TypeError(f"vjp takes a function, not a {type(f).__name__}")
    forward = _forward_pass(Identity(f), display_name(f), bool(has_aux))
    (result, aux, plan, model, arguments, sizes, passed), source, registers = forward(f, *args)
    state = source if registers is None else resume(source, registers, sizes)
    pullback = Pullback(state, plan, model, arguments, sizes, passed)
    return (result, pullback, aux) if has_aux else (result, pullback)


class Identity:
    """Functions with one code share their traces, since callers often make a lambda each time."""

    def __init__(self, f: Any) -> None:
        inner = f.__func__ if isinstance(f, MethodType) else f
        inner = inner.func if isinstance(inner, functools.partial) else inner
        inner = inner if hasattr(inner, "__name__") else type(inner)
        self._thing = inner.__code__ if isinstance(inner, FunctionType) else inner

    def __hash__(self) -> int:
        return id(self._thing)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other._thing is self._thing


@functools.lru_cache(256)
def _forward_pass(identity: Hashable, name: str, has_aux: bool) -> Jitted[..., Any]:
    return Jitted(_ForwardPass(name, has_aux), strict=False, fuse=True)


@dataclass(frozen=True, eq=False)
class _Plan:
    outputs: Sequence[TensorType]
    forms: Sequence[Form]  # of the gradients
    symbols: Sequence[str]  # whose sizes stage 1 takes first


class _ForwardPass(Transformed):
    """Gives `(what the tracer returns, the Code, the registers after stage 0)`.

    The slow path gives the state itself in place of the last two.
    """

    def __init__(self, name: str, has_aux: bool) -> None:
        self.name, self.has_aux = name, has_aux
        self.__name__ = self.__qualname__ = f"vjp({name})"

    def __call__(self, /, *args: Any) -> Any:
        return run_live(self, args, {})

    def trace(self, host: Host, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        forward, recorder = _run(host, args[0], args[1:], self.has_aux), host.recorder
        with reporting(self.name):
            stage, kept, passed, symbols = backward_stage(forward)
        forms = [x.form for x in forward.variables()]
        plan = _Plan([value.type for value in forward.tape.outputs], forms, symbols)
        structures = [
            map_leaves(host, lambda _: 0, x) for x in (forward.result, tuple(forward.arguments))
        ]
        known = recorder.known_sizes()
        sizes = {name: recorder.size(symbol(name)) for name in known}
        result = forward.result, forward.aux, host.world.known(plan, "plan"), *structures, sizes
        if not recorder.is_live:
            recorder.next_stage = stage
            return (*result, tuple(passed))
        # The forward pass is over, so stage 0 has only to hand on its values.
        names = {x.value: Value(x.value.type, f"kept {k}") for k, x in enumerate(kept)}
        second = replace(stage, nodes=tuple(rename(node, names) for node in stage.nodes))
        code = Code(
            Graph(self.name, (Stage(tuple(names.values()), (), ()), second)),
            fuse=False,
            native=False,
        )
        state = InterpreterState(code)
        state.run_stage(*(np.array(x.example) for x in kept))
        return (*result, tuple(passed)), host.world.fixed(state, "state"), None


def _run(host: Host, f: Any, args: Sequence[Any], has_aux: bool) -> Forward:
    return run_forward(host, f, args, {}, range(len(args)), has_aux=has_aux, only_floats=False)


class Pullback:
    """The backward pass of one call of `vjp`."""

    def __init__(
        self,
        state: InterpreterState,
        plan: _Plan,
        result: Any,
        arguments: Any,
        sizes: dict[str, int],
        passed: Sequence[Array],
    ) -> None:
        self._plan, self._result, self._arguments, self._sizes = plan, result, arguments, sizes
        carriers = [np.empty((sizes[name], 0), bool) for name in plan.symbols]
        self._kept: list[tuple[InterpreterState, list[Array]]] = [(state, [*carriers, *passed])]

    def __call__(self, cotangent: Any, retain_graph: bool = False) -> tuple[Any, ...]:
        if not (kept := self._kept[:]):
            raise RunError(_SPENT)
        state, inputs = kept[0]
        given = zip(
            leaves_like(None, self._result, cotangent, "the cotangent"),
            self._plan.outputs,
            strict=True,
        )
        seeds = [self._seed(x, kind) for x, kind in given if kind.dtype.kind in "fc"]
        found = state.clone().run_stage(*inputs, *seeds)
        if not retain_graph:
            self._kept.clear()
        gradients: tuple[Any, ...] = refilled(
            None, self._arguments, map(in_python_form, found, self._plan.forms)
        )
        return gradients

    def _seed(self, given: Any, kind: TensorType) -> Array:
        shape = tuple(evaluate(dim, self._sizes) for dim in kind.shape)
        array = np.zeros(shape, kind.dtype) if given is None else np.asarray(given)
        _check_seed(array.dtype, array.shape, kind.dtype, shape)
        return array.astype(kind.dtype, copy=False)


def _check_seed(
    dtype: DType, shape: tuple[int, ...], result: DType, wanted: tuple[int, ...]
) -> None:
    if dtype.kind not in "biuf" + result.kind:
        kind = "real or complex" if result.kind == "c" else "real"
        raise TypeError(f"a cotangent must be {kind}, not of dtype {dtype}")
    if shape != wanted:
        raise ValueError(f"a cotangent must have its result's shape {wanted}, not {shape}")


@handles(vjp)
def _inside_a_trace(host: Host, _: Any, f: Any, /, *args: Any, has_aux: Any = False) -> Any:
    """Both passes are then part of the caller's graph."""
    forward, is_spent = _run(host, f, args, bool(has_aux)), False
    tape, model = forward.tape, map_leaves(host, lambda _: 0, forward.result)

    def seed(given: Any, output: Value) -> Traced:
        x = asarray(host.operand(given))
        _check_seed(
            x.dtype, x.layout.shape, output.dtype, tuple(map(host.recorder.hint, output.shape))
        )
        return with_shape(asarray(x, output.dtype), output.shape)

    def pullback(cotangent: Any, retain_graph: Any = False) -> Any:
        nonlocal is_spent
        if is_spent:
            raise Raised(RunError(_SPENT))
        pairs = zip(leaves_like(host, model, cotangent, "the cotangent"), tape.outputs, strict=True)
        given = [(y, seed(x, y)) for x, y in pairs if x is not None and y.dtype.kind in "fc"]
        tape.keep("write", [x for _, x in given], ())
        emitter = tape.emitter()
        with reporting(name_in_trace(f)):
            seeds = [(y, emitter.term(x.value).masked()) for y, x in given]
            found = gradients_of(emitter, tape.nodes, seeds, tape.variables)
        gradients = tape.join(emitter, found, [x.form for x in forward.variables()])
        is_spent = not retain_graph
        return refilled(host, tuple(forward.arguments), gradients)

    made = forward.result, Internal(pullback)
    return (*made, forward.aux) if has_aux else made
