"""Turns the `bwd` of a `custom_vjp` into a subgraph, from cotangents to gradients."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jitinterp_ir import Array, Graph, Node, Opaque, Value

from ..flow.regions import trace_region
from ..surface.core import asarray, with_shape
from ..tracing.python.host import Host
from ..tracing.recording.traced import Traced, in_python_form
from ..tracing.stops import Unsupported
from .nested import leaves, leaves_like, map_leaves, refilled
from .recording import is_variable
from .tape import read_from_outside
from .terms import Emitter

_DECISIONS = ("guard", "assume", "dimension")


class _Kept:
    """A residual or a constant argument on the slow path, which later writes must not reach."""

    def __init__(self, host: Any, item: Any) -> None:
        self.forms = [x.form if isinstance(x, Traced) else None for x in leaves(host, item)]
        if any(self.forms):
            item = map_leaves(host, lambda x: 0 if isinstance(x, Traced) else x, item)
        self.real = host.realise(item)

    def rebuilt(self, arrays: Iterator[Array]) -> Any:
        if not any(self.forms):
            return self.real
        pairs = zip(leaves(None, self.real), self.forms, strict=True)
        new = [in_python_form(next(arrays), form) if form else x for x, form in pairs]
        return refilled(None, self.real, new)


class BackwardRule:
    """`bwd` takes `leading`, and a cotangent like `result`. It gives gradients like `arguments`."""

    def __init__(
        self, host: Host, label: str, bwd: Any, leading: Sequence[Any], result: Any, arguments: Any
    ) -> None:
        self.host, self.label, self.bwd, self.leading = host, label, bwd, tuple(leading)
        self.result, self.arguments = result, arguments
        self.results = [x for x in leaves(host, result) if isinstance(x, Traced)]
        self.variables = [x for x in leaves(host, arguments) if is_variable(x)]

    def as_graph(self) -> tuple[Graph, list[Traced]]:
        """The subgraph, and the values that it takes after the cotangents."""
        host, recorder = self.host, self.host.recorder

        def run(seeds: list[Traced]) -> list[Traced]:
            rest = iter(seeds)
            seed = map_leaves(
                host, lambda x: next(rest) if isinstance(x, Traced) else None, self.result
            )
            found = self._gradients(host, self.arguments, host.call(self.bwd, *self.leading, seed))
            return list(map(self._fitted, found, self.variables))

        region = trace_region(host, run, self.results, 0, (self.bwd, self.leading))
        # A branch on a residual must be checked in the forward pass, while a new trace can help.
        has_decisions = any(node.op in _DECISIONS for node in region.nodes)
        body, later, early = Emitter(), set(region.inputs), list[Node]()
        for node in region.nodes:
            if has_decisions and later.isdisjoint(node.inputs):
                early.append(node)
            elif node.op in _DECISIONS:
                raise Unsupported(
                    f"the bwd of {self.label} branches on its cotangent", "Use np.where"
                )
            else:
                body.append(node)
                later.update(node.outputs)
        recorder.builder.splice(recorder.builder.count, recorder.builder.count, early)
        outputs = [body.term(value).op("reshape", shape=value.shape) for value in region.outputs]
        kept = [value for value in read_from_outside(body.nodes) if value not in region.inputs]
        graph = body.graph("backward", list(map(body.term, region.inputs + kept)), outputs)
        return graph, [recorder.captured[value] for value in kept]

    def _fitted(self, found: Any, x: Traced) -> Traced:
        recorder = self.host.recorder
        if found is None:
            return recorder.op("broadcast", asarray(0, x.dtype), shape=x.shape)
        gradient = asarray(self.host.operand(found), x.dtype)
        self._check_shape(gradient.layout.shape, x.layout.shape)
        return with_shape(gradient, x.shape)

    def as_call(self) -> tuple[Graph, list[Traced]]:
        """For the slow path: a real call, so that `bwd` too may print or use unknown code."""
        host: Any = self.host
        bwd, leading = host.realise(self.bwd), [_Kept(host, item) for item in self.leading]
        model = host.realise(
            map_leaves(host, lambda x: 0 if isinstance(x, Traced) else None, self.result)
        )
        wanted = host.realise(map_leaves(host, is_variable, self.arguments))
        forms, shapes = [x.form for x in self.results], [x.layout.shape for x in self.variables]
        dtypes = [x.dtype for x in self.variables]

        def call(*arrays: Array) -> tuple[Array, ...]:
            copies = map(np.array, arrays)
            seed = refilled(None, model, [in_python_form(next(copies), form) for form in forms])
            given = [item.rebuilt(copies) for item in leading]
            found = self._gradients(None, wanted, bwd(*given, seed))
            gradients = [
                np.zeros(s) if x is None else x for x, s in zip(found, shapes, strict=True)
            ]
            for gradient, shape in zip(gradients, shapes, strict=True):
                self._check_shape(np.shape(gradient), shape)
            return tuple(np.array(x, t, order="C") for x, t in zip(gradients, dtypes, strict=True))

        body, kept = Emitter(), [x for x in leaves(host, self.leading) if isinstance(x, Traced)]
        body.location = host.location()
        inputs = [body.term(Value(x.value.type)) for x in self.results + kept]
        types = tuple((x.dtype, x.shape) for x in self.variables)
        function = Opaque(f"the bwd of {self.label}, on the slow path,", call)
        return body.graph(
            "backward", inputs, body.node("python", *inputs, function=function, types=types)
        ), kept

    def _gradients(self, host: Host | None, model: Any, returned: Any) -> list[Any]:
        found = leaves_like(host, model, returned, f"the result of the bwd of {self.label}")
        is_wanted = map(is_variable, leaves(host, model)) if host else leaves(None, model)
        return [x for x, wanted in zip(found, is_wanted, strict=True) if wanted]

    def _check_shape(self, shape: tuple[int, ...], wanted: tuple[int, ...]) -> None:
        if shape != wanted:
            raise ValueError(
                f"the bwd of {self.label} gives the shape {shape} for an argument of {wanted}"
            )
