"""Turns `split(a + b)` into sums of pieces, so that the split does not cut a kernel in two.

A split of a kernel's input is free: the pieces are views.
"""

from collections.abc import Sequence
from dataclasses import replace

from jitinterp_ir import Graph, Node, TensorType, Value

from ..ops import OPS, Kind, infer_types
from .fusion import Fusable
from .rewrite import rewrite, users

# Each hoisted op is repeated for each piece.
MAX_PIECES = 8
MAX_DEPTH = 4


def hoist_splits(graph: Graph, fusable: Fusable) -> Graph:
    readers = users(graph)
    maker = {value: node for node in graph.nodes for value in node.outputs}
    stage_of = {node: stage for stage in graph.stages for node in stage.nodes}

    def joins_kernel(node: Node | None, split: Node) -> bool:
        if node is None or stage_of[node] is not stage_of[split]:
            return False
        return OPS[node.op].kind is Kind.POINTWISE and fusable(node)

    def divide(value: Value, pieces: Sequence[Value], split: Node, depth: int) -> list[Node]:
        """Nodes that define `pieces` as the parts of `value`."""
        axis = split.attrs["axis"] - len(split.inputs[0].shape)  # from the end, to suit broadcasts
        node = maker.get(value)
        alone = len(set(readers[value])) == 1
        if not (node and alone and depth < MAX_DEPTH and joins_kernel(node, split)):
            attrs = {**split.attrs, "axis": axis + len(value.shape)}
            return [Node("split", (value,), tuple(pieces), attrs, split.location)]
        nodes = []
        parts: dict[Value, list[Value]] = {}
        for operand in dict.fromkeys(node.inputs):
            parts[operand] = [operand] * len(pieces)
            if len(operand.shape) >= -axis and operand.shape[axis] == value.shape[axis]:
                attrs = {**split.attrs, "axis": axis + len(operand.shape)}
                types: list[TensorType] = infer_types("split", [operand.type], attrs)
                parts[operand] = [Value(kind) for kind in types]
                nodes += divide(operand, parts[operand], split, depth + 1)
        for index, piece in enumerate(pieces):
            inputs = tuple(parts[operand][index] for operand in node.inputs)
            nodes.append(replace(node, inputs=inputs, outputs=(piece,)))
        return nodes

    def visit(node: Node) -> list[Node]:
        if node.op != "split" or len(node.outputs) > MAX_PIECES:
            return [node]
        if not all(joins_kernel(user, node) for piece in node.outputs for user in readers[piece]):
            return [node]
        return divide(node.inputs[0], node.outputs, node, 0)

    return rewrite(graph, visit)
