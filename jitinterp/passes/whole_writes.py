"""Turns an assignment to all of a new array into a copy, so that what it replaces is never made."""

from dataclasses import replace

from jitinterp_ir import Graph, Node

from .dead_code import remove_dead_code
from .rewrite import rewrite


def copy_whole_writes(graph: Graph) -> Graph:
    copies = (node for node in graph.nodes if node.op == "copy")
    dense = {
        n.outputs[0] for n in copies if n.attrs["order"] == "C" or len(n.outputs[0].shape) == 1
    }

    def is_whole(node: Node) -> bool:
        if node.op != "write" or len(node.inputs) != 2 or any(node.attrs.values()):
            return False
        base, value = node.inputs
        return base in dense and base.type == value.type and bool(base.shape)

    def visit(node: Node) -> list[Node]:
        if not is_whole(node):
            return [node]
        dense.update(node.outputs)
        return [replace(node, op="copy", inputs=node.inputs[1:], attrs={"order": "C"})]

    return remove_dead_code(rewrite(graph, visit)) if any(map(is_whole, graph.nodes)) else graph
