"""What the passes share: who uses a value, what a result may alias, and rebuilding a graph."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from jitinterp_ir import Graph, Node, Stage, Value

from ..ops import OPS, Kind, infer_types


class Nodes(list[Node]):
    """New nodes, which stand for an old one and have its place in the source."""

    def __init__(self, old: Node) -> None:
        super().__init__()
        self.location = old.location

    def add(self, op: str, *inputs: Value, **attrs: Any) -> Any:
        outputs = tuple(map(Value, infer_types(op, [value.type for value in inputs], attrs)))
        self.append(Node(op, inputs, outputs, attrs, self.location))
        return outputs[0] if outputs else None

    def graph(self, name: str, inputs: Sequence[Value], outputs: Sequence[Value]) -> Graph:
        return Graph(name, (Stage(tuple(inputs), tuple(self), tuple(outputs)),))


def users(graph: Graph) -> Mapping[Value, list[Node | None]]:
    """The nodes that read each value. None stands for a use as an output."""
    found: dict[Value, list[Node | None]] = defaultdict(list)
    for node in graph.nodes:
        for value in node.inputs:
            found[value].append(node)
    for value in graph.outputs:
        found[value].append(None)
    return found


def escaping(graph: Graph, *, through_writes: bool = False) -> set[Value]:
    """The values whose memory the caller may see: the outputs, and what they are views of.

    A write in place hands its array's memory on too, unless that is a constant's.
    """
    found = set(graph.outputs)
    for node in reversed(list(graph.nodes)):
        hands_on = OPS[node.op].kind is Kind.VIEW or (through_writes and node.op == "write")
        if hands_on and not found.isdisjoint(node.outputs):
            found.add(node.inputs[0])
    return found


def rewrite(
    graph: Graph, visit: Callable[[Node], Iterable[Node]], renamed: Mapping[Value, Value] = {}
) -> Graph:
    """Replace each node, in order, with the nodes that `visit` gives for it.

    `visit` may add to `renamed`, and later uses of those values are then redirected.
    """
    stages = []
    for stage in graph.stages:
        nodes = [new for node in stage.nodes for new in visit(rename(node, renamed))]
        outputs = tuple(renamed.get(value, value) for value in stage.outputs)
        stages.append(replace(stage, nodes=tuple(nodes), outputs=outputs))
    return Graph(graph.name, tuple(stages))


def rename(node: Node, renamed: Mapping[Value, Value]) -> Node:
    """`node`, reading the renamed values."""
    if renamed.keys().isdisjoint(node.inputs):
        return node
    return replace(node, inputs=tuple(renamed.get(value, value) for value in node.inputs))


def instantiate(graph: Graph, operands: Sequence[Value]) -> tuple[list[Node], list[Value]]:
    """A subgraph's nodes and outputs, with new values, reading `operands` for its inputs."""
    renamed = dict(zip(graph.inputs, operands, strict=True))
    nodes = []
    for node in graph.nodes:
        outputs = tuple(Value(value.type) for value in node.outputs)
        nodes.append(replace(rename(node, renamed), outputs=outputs))
        renamed.update(zip(node.outputs, outputs, strict=True))
    return nodes, [renamed[value] for value in graph.outputs]
