"""Copies each constant that a caller could see, so that every call returns its own array."""

from dataclasses import replace

from jitinterp_ir import Graph, Node, Value

from ..ops import OPS, Kind
from .rewrite import escaping, rename, rewrite


def copy_constant_outputs(graph: Graph) -> Graph:
    visible = escaping(graph)
    originals: dict[Value, Value] = {}

    def visit(node: Node) -> list[Node]:
        if OPS[node.op].kind is Kind.POINTWISE:  # later passes should still see a constant
            return [rename(node, originals)]
        if node.op != "constant" or node.outputs[0] not in visible:
            return [node]
        original = (Value(node.outputs[0].type),)
        originals[node.outputs[0]] = original[0]
        copy = Node("copy", original, node.outputs, {"order": "C"}, node.location)
        return [replace(node, outputs=original), copy]

    return rewrite(graph, visit)
