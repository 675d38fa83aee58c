"""Gathers pointwise nodes, with a reduction or a join that ends them, into `fused` nodes.

The walk goes backwards. A group sits where its last node was, and a node may join it only if
nothing before that place reads the node. So work is only ever delayed, and no cycle can form.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from jitinterp_ir import Graph, Node, Shape, Stage, Value

from ..ops import OPS, Kind
from .rewrite import rename, rewrite, users

Fusable: TypeAlias = Callable[[Node], bool]

# These bound a kernel's compile time, and keep its loop within LLVM's will to vectorise.
MAX_NODES = 96
MAX_OPERANDS = 40


@dataclass(eq=False)
class _Group:
    place: int
    shapes: set[Shape]  # a member has one of these, so that no element is computed twice
    nodes: list[Node] = field(default_factory=list)  # last first
    inputs: set[Value] = field(default_factory=set)

    def add(self, node: Node) -> None:
        self.nodes.append(node)
        self.inputs = self.inputs.difference(node.outputs).union(node.inputs)

    def has_room(self, node: Node) -> bool:
        operands = len(self.inputs.union(node.inputs))
        fits = len(self.nodes) < MAX_NODES and operands <= MAX_OPERANDS
        return fits and node.outputs[0].shape in self.shapes


def fuse(graph: Graph, fusable: Fusable) -> Graph:
    readers = users(graph)
    group_of: dict[Node, _Group] = {}
    for stage in graph.stages:
        group_of |= _form_groups(stage, readers, fusable)

    def visit(node: Node) -> list[Node]:
        group = group_of.get(node)
        if group is None:
            return [node]
        return [_fused_node(group.nodes[::-1], readers)] if node is group.nodes[0] else []

    return rewrite(graph, visit)


def _form_groups(
    stage: Stage, readers: Mapping[Value, list[Node | None]], fusable: Fusable
) -> dict[Node, _Group]:
    end = len(stage.nodes)
    runs_at: dict[Node | None, int] = {}
    group_of: dict[Node, _Group] = {}
    group_at: dict[int, _Group] = {}
    latest: dict[Shape, _Group] = {}
    for place in reversed(range(end)):
        node = stage.nodes[place]
        runs_at[node] = place
        if not fusable(node) or len(node.inputs) > MAX_OPERANDS:
            continue
        group = None
        if OPS[node.op].kind is Kind.POINTWISE:
            shapes = {node.outputs[0].shape}
            needed = min((runs_at.get(user, end) for user in readers[node.outputs[0]]), default=end)
            group = _choose(node, needed, group_at.get(needed), latest.get(node.outputs[0].shape))
        else:
            shapes = {value.shape for value in node.inputs}
        if group is None:
            group = group_at[place] = _Group(place, shapes)
            latest |= dict.fromkeys(shapes, group)
        group.add(node)
        group_of[node], runs_at[node] = group, group.place
    return group_of


def _choose(node: Node, needed: int, reader: _Group | None, other: _Group | None) -> _Group | None:
    """The group of the node's first reader, or else a sibling that it shares a pass with."""
    if reader and reader.has_room(node):
        return reader
    if other and other.place < needed and other.has_room(node):
        shares_a_pass = any(value.shape and value in other.inputs for value in node.inputs)
        if shares_a_pass or not node.outputs[0].shape:
            return other
    return None


def _fused_node(nodes: list[Node], readers: Mapping[Value, list[Node | None]]) -> Node:
    members = set(nodes)
    made = [node.outputs[0] for node in nodes]
    inputs = list(dict.fromkeys(v for node in nodes for v in node.inputs if v not in made))
    outputs = [v for v in made if not readers[v] or not members.issuperset(readers[v])]
    inner = {value: Value(value.type, f"x{index}") for index, value in enumerate(inputs)}
    inner |= {value: Value(value.type) for value in made}
    body = Stage(
        tuple(inner[value] for value in inputs),
        tuple(replace(rename(node, inner), outputs=(inner[node.outputs[0]],)) for node in nodes),
        tuple(inner[value] for value in outputs),
    )
    attrs = {"body": Graph("kernel", (body,))}
    return Node("fused", tuple(inputs), tuple(outputs), attrs, nodes[-1].location)


def inline(fused: Node) -> list[Node]:
    """The nodes of a group, in terms of the values around it."""
    body: Graph = fused.attrs["body"]
    outer = {node.outputs[0]: Value(node.outputs[0].type) for node in body.nodes}
    outer |= dict(zip(body.inputs + body.outputs, fused.inputs + fused.outputs, strict=True))
    return [replace(rename(n, outer), outputs=(outer[n.outputs[0]],)) for n in body.nodes]


def unfuse(graph: Graph) -> Graph:
    """Dissolve every group, so that kernels only ever see groups that `fuse` made."""
    return rewrite(graph, lambda node: inline(node) if node.op == "fused" else [node])
