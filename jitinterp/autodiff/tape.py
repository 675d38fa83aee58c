"""The stretch of a trace that is being differentiated, and how backward nodes join the trace."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from jitinterp_ir import Array, Graph, Node, Value

from ..errors import TraceError
from ..flow.python.patterns import Variant
from ..ops import OPS, Kind
from ..tracing.python.host import Host
from ..tracing.recording.proxies import Assembled
from ..tracing.recording.traced import Form, Traced
from ..tracing.stops import Raised, Unsupported
from .examples import evaluate
from .memos import Memos
from .stand_ins import StandIns
from .table import MissingDerivative
from .terms import Emitter, Term


class Tape:
    def __init__(self, host: Host) -> None:
        self.host, self.recorder = host, host.recorder
        self.nodes: list[Node] = []
        self.variables: list[Value] = []
        self.outputs: list[Value] = []
        self.is_reversed = True  # or else it is for forward mode, and a loop keeps nothing
        self.is_paused = False  # a custom rule has taken over
        self._given: dict[Value, Array] = {}  # all that it takes to run the nodes again
        self._made: set[Value] = set()
        self.stand_ins, self.memos = StandIns(host), Memos(host)
        # With no Python code around it, nothing can ask for the value of a gradient.
        self.needs_values = bool(host.frames) or self.recorder.is_live

    # Forwards.

    @contextmanager
    def recording(self) -> Iterator[None]:
        builder, error = self.recorder.builder, None
        start = builder.count
        self.recorder.tapes.append(self)
        self.recorder.has_gradients = True
        try:
            yield
            self.nodes = builder.nodes[start:]
        except Raised as raised:  # the function's writes stand even then
            error = raised
        finally:
            self.recorder.tapes.remove(self)
            if not self.recorder.tapes:
                builder.splice(start, builder.count, without_markers(builder.nodes[start:]))
        self.stand_ins.write_back()
        if error:
            raise error
        if self.memos.error:
            raise Raised(self.memos.error)

    def note(self, op: str, operands: Sequence[Traced], results: Sequence[Traced]) -> None:
        self.stand_ins.note(op, operands, results)
        if op != "guard" or not self.is_paused:  # a custom rule may keep what it likes
            self.memos.note(op, operands, results)
        self.keep(op, operands, results)

    def keep(self, op: str, operands: Sequence[Traced], results: Sequence[Traced]) -> None:
        """Hold on to the examples that the nodes cannot compute again."""
        if not self.needs_values:
            return
        opaque = results if op and OPS[op].is_opaque else ()
        for x in (*operands, *opaque):
            if x.value not in self._made and x.value not in self._given:
                may_change = op == "write" or x.root.version
                self._given[x.value] = x.example.copy(order="K") if may_change else x.layout
        self._made.update(x.value for x in results)

    # Backwards.

    def emitter(self) -> Emitter:
        emitter = Emitter(self.nodes)
        emitter.location = self.host.location() or self.recorder.builder.location
        emitter.is_nested = bool(self.recorder.tapes)
        return emitter

    def update(self, emitter: Emitter) -> None:
        """Make the changes to forward nodes that the backward ones rely on."""
        builder = self.recorder.builder
        for old, new in emitter.replaced.items():
            found = (k for k, node in enumerate(builder.nodes) if node.outputs == old.outputs)
            if (place := next(found, None)) is None:
                raise Unsupported("a branch or a loop body calls a pullback from outside it")
            builder.splice(place, place + 1, new if self.recorder.tapes else without_markers(new))
        self.nodes = emitter.updated(self.nodes)

    def examples(self, nodes: Sequence[Node], wanted: Sequence[Value]) -> list[Array]:
        recorder = self.recorder
        if not self.needs_values or recorder.is_speculating:
            shapes = ([recorder.hint(dim) for dim in value.shape] for value in wanted)
            return [
                np.broadcast_to(np.ones((), v.dtype), s)
                for v, s in zip(wanted, shapes, strict=True)
            ]
        recorder.lazy.settle()
        return evaluate([*self.nodes, *nodes], self._given, wanted, recorder.known_sizes())

    def join(
        self, emitter: Emitter, results: Sequence[Term], forms: Sequence[Form]
    ) -> list[Traced]:
        """Add the backward nodes to the trace."""
        recorder, builder = self.recorder, self.recorder.builder
        outputs = own_arrays(emitter, results)
        self.update(emitter)
        outer = read_from_outside(emitter.nodes) if self.needs_values else []
        arrays = self.examples(emitter.nodes, [*outputs, *outer])
        read = [
            Traced(v, x, Form.ARRAY) for v, x in zip(outer, arrays[len(outputs) :], strict=True)
        ]
        if recorder.region is not None:
            recorder.capture(read)
        for tape in recorder.tapes:
            tape.keep("", read, ())
            tape._made.update(value for node in emitter.nodes for value in node.outputs)
        nodes = emitter.nodes if recorder.tapes else without_markers(emitter.nodes)
        watched = recorder.watched
        recorder.watch(0)  # the function's np.errstate is not about the gradient's arithmetic
        place = builder.count
        if not (self.needs_values or recorder.tapes):
            place, nodes = _with_tail_last(builder.nodes, nodes)
        builder.splice(place, builder.count, nodes)
        recorder.watch(watched)
        made = zip(outputs, arrays, forms, strict=False)
        return [Traced(value, x, Form.ARRAY).in_form(form) for value, x, form in made]


def read_from_outside(nodes: Sequence[Node]) -> list[Value]:
    made = {value for node in nodes for value in node.outputs}
    return list(dict.fromkeys(v for node in nodes for v in node.inputs if v not in made))


def own_arrays(emitter: Emitter, results: Sequence[Term]) -> list[Value]:
    """The results, each in memory that nothing else has."""
    fresh = {v: node for node in emitter.nodes if node.op != "constant" for v in node.outputs}
    outputs = []
    for x in results:
        maker = fresh.pop(x.value, None)
        while maker and maker.op == "reshape":
            maker = fresh.pop(maker.inputs[0], None)
        is_own = maker and OPS[maker.op].kind is not Kind.VIEW and maker.op != "python"
        outputs.append(x.value if is_own else x.op("copy", order="C").value)
    return outputs


def _with_tail_last(forward: Sequence[Node], backward: list[Node]) -> tuple[int, list[Node]]:
    """Move what only the value needs behind the gradient, where the two can share a kernel."""
    needed, early, late = set(read_from_outside(backward)), list[Node](), list[Node]()
    place = len(forward)
    while place and forward[place - 1].op not in ("write", "watch"):
        place -= 1
        node = forward[place]
        op = OPS[node.op]
        if op.kind is not Kind.OTHER and not op.can_fail(node) and needed.isdisjoint(node.outputs):
            late.append(node)
        else:
            early.append(node)
            needed.update(node.inputs)
    return place, [*reversed(early), *backward, *reversed(late)]


def without_markers(nodes: Sequence[Node]) -> list[Node]:
    """A reshape that changes nothing takes the place of each."""
    plain = []
    for node in nodes:
        if node.op in ("stop_gradient", "custom_gradient"):
            for x, y in zip(node.inputs, node.outputs, strict=False):
                plain.append(Node("reshape", (x,), (y,), {"shape": y.shape}, node.location))
        else:
            graphs = {key: _plain_graph(x) for key, x in node.attrs.items() if isinstance(x, Graph)}
            plain.append(replace(node, attrs={**node.attrs, **graphs}) if graphs else node)
    return plain


def _plain_graph(graph: Graph) -> Graph:
    (stage,) = graph.stages
    return Graph(graph.name, (replace(stage, nodes=tuple(without_markers(stage.nodes))),))


@contextmanager
def reporting(name: str) -> Iterator[None]:
    """Make a missing derivative the call's own exception."""
    try:
        yield
    except MissingDerivative as missing:
        place = f"{missing.node.location}: " if missing.node.location else ""
        remedy = "Give it a rule with jitinterp.custom_vjp, or cut it off with stop_gradient"
        message = f"{place}{name} cannot be differentiated, because {missing}. {remedy}."
        raise Raised(TraceError(message)) from None


def as_traced(host: Host, leaf: Any) -> Traced | None:
    """A leaf as a value of the graph, or None if it is no number or array."""
    if type(leaf) in (bool, int, float, complex):
        return host.recorder.constant(np.array(leaf), Form.PYTHON)
    if isinstance(leaf, Variant):
        x = leaf.promoted()
        return x if x.ndim else x.in_form(Form.SCALAR)
    if isinstance(leaf, Assembled):
        raise Unsupported("it differentiates a list that a loop changes")
    return leaf if isinstance(leaf, Traced) else None
