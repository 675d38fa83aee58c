"""Plans to messages and back. Nothing in a message is taken on trust."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from jitinterp_ir import Graph

from ..errors import FormatError, PlanError
from ..plan import Net, Plan, Step
from ..plan.ops import OpList
from . import limits
from .container import Contents
from .decode import GraphReader
from .encode import GraphWriter
from .limits import require, short_text, within
from .schema import plan_pb2 as pb

_STEP_FIELDS = {
    "name": str,
    "num_iter": int,
    "should_stop_blob": str,
    "only_once": bool,
    "concurrent_substeps": bool,
    "num_concurrent_instances": int,
    "create_workspace": bool,
    "run_every_ms": float,
}


@contextmanager
def _naming(net: str, op: str) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise FormatError(f"net {net!r}, op {op!r}: {error}") from None


def write_plan(plan: Plan, contents: Contents) -> None:
    try:
        contents.message.plan.name = plan.name
        contents.message.plan.children.extend(_Writer(contents).children(plan.steps, 0))
    except FormatError:
        raise
    except ValueError as error:
        raise FormatError(f"it has a name that no file can hold: {error}") from None


class _Writer:
    def __init__(self, contents: Contents) -> None:
        self._plan, self._graphs = contents.message.plan, GraphWriter(contents)
        self._written: dict[OpList | Step, pb.Child] = {}

    def children(self, children: Sequence[OpList | Step], depth: int) -> list[pb.Child]:
        within(depth, limits.STEP_DEPTH, "levels of steps")
        for child in children:
            if child not in self._written:
                self._written[child] = (
                    self._net(child) if isinstance(child, OpList) else self._step(child, depth)
                )
        return [self._written[child] for child in children]

    def _step(self, step: Step, depth: int) -> pb.Child:
        options = {key: _STEP_FIELDS[key](value) for key, value in step.options.items()}
        children = self.children(step.children, depth + 1)
        self._plan.steps.add(children=children, **options)
        return pb.Child(step=len(self._plan.steps) - 1)

    def _net(self, net: OpList) -> pb.Child:
        out = self._plan.nets.add(name=net.name, type=net.type)
        for op in net.ops:
            with _naming(net.name, op.name):
                if not isinstance(op.source, Graph):
                    raise FormatError(
                        "it is not a Graph, and a file holds no code. Use trace() to make it one"
                    )
                require(
                    op.cancel is None,
                    "it has a cancel hook, and a file holds no code. "
                    "Add the Graph that trace() gives, with no hook",
                )
                graph = self._graphs.add(op.source)
            out.ops.add(name=op.name, graph=graph, inputs=op.inputs, outputs=op.outputs)
        return pb.Child(net=len(self._plan.nets) - 1)


class _Extent(NamedTuple):
    """Written out in full. With sharing, a few bytes could stand for more than can be compiled."""

    depth: int
    children: int
    names: int


def read_plan(contents: Contents) -> Plan:
    try:
        return _Reader(contents).plan()
    except PlanError as error:
        raise FormatError(f"its plan is not valid: {error}") from None


class _Reader:
    def __init__(self, contents: Contents) -> None:
        self._plan, self._graphs = contents.message.plan, GraphReader(contents)
        self._nets: list[tuple[Net, _Extent]] = []
        self._steps: list[tuple[Step, _Extent]] = []

    def plan(self) -> Plan:
        within(len(self._plan.nets) + len(self._plan.steps), limits.CHILDREN, "steps and nets")
        self._nets += map(self._net, self._plan.nets)
        for message in self._plan.steps:
            self._steps.append(self._step(message))
        children, _ = self._children(self._plan.children, 1)
        return Plan(*children, name=short_text(self._plan.name))

    def _net(self, message: pb.Net) -> tuple[Net, _Extent]:
        require(message.name, "a net has no name")
        within(len(message.ops), limits.NET_OPS, "ops in a net")
        net, names = Net(short_text(message.name), short_text(message.type)), 0
        for op in message.ops:
            with _naming(net.name, short_text(op.name)):
                graph = self._graphs.graph(op.graph)
            inputs, outputs = list(map(short_text, op.inputs)), list(map(short_text, op.outputs))
            net.add(graph, inputs, outputs, name=op.name)
            names += 1 + len(inputs) + len(outputs)
        return net, _Extent(0, 0, names)

    def _step(self, message: pb.Step) -> tuple[Step, _Extent]:
        options: dict[str, Any] = {
            field.name: short_text(value) if isinstance(value, str) else value
            for field, value in message.ListFields()
            if field.name in _STEP_FIELDS
        }
        if message.run_every_ms and message.run_every_ms.is_integer():
            options["run_every_ms"] = int(message.run_every_ms)
        children, extent = self._children(message.children, message.num_concurrent_instances or 1)
        return Step(*children, **options), extent._replace(depth=extent.depth + 1)

    def _children(
        self, messages: Sequence[pb.Child], instances: int
    ) -> tuple[list[Net | Step], _Extent]:
        children, depth, count, names = [], 0, 0, 0
        for message in messages:
            child, extent = self._child(message)
            children.append(child)
            depth = max(depth, extent.depth)
            count, names = count + instances + extent.children, names + extent.names
            within(depth, limits.STEP_DEPTH, "levels of steps")
            within(count, limits.CHILDREN, "steps and nets, counting each use")
            within(names, limits.PLAN_NAMES, "ops, inputs and outputs, counting each use")
        return children, _Extent(depth, count, names)

    def _child(self, message: pb.Child) -> tuple[Net | Step, _Extent]:
        kind = message.WhichOneof("kind")
        require(kind, "a child is neither a net nor a step")
        table, place = (self._nets, message.net) if kind == "net" else (self._steps, message.step)
        require(
            place < len(table), f"it refers to {kind} {place}, which is missing or out of order"
        )
        return table[place]
