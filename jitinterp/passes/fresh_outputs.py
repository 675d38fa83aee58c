"""Copies each constant that a caller could see, so that every call returns its own array."""

from dataclasses import replace

from jitinterp_ir import Graph, Node, Value

from .rewrite import escaping, rewrite


def copy_constant_outputs(graph: Graph) -> Graph:
    visible = escaping(graph)

    def visit(node: Node) -> list[Node]:
        if node.op != "constant" or node.outputs[0] not in visible:
            return [node]
        original = (Value(node.outputs[0].type),)
        copy = Node("copy", original, node.outputs, {"order": "C"}, node.location)
        return [replace(node, outputs=original), copy]

    return rewrite(graph, visit)
