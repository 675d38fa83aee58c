"""Removes reshapes that change nothing, since any view between two ops cuts a kernel in two."""

from jitinterp_ir import Graph, Node, Value

from .rewrite import rewrite


def remove_plain_views(graph: Graph) -> Graph:
    outputs, renamed = set(graph.outputs), dict[Value, Value]()

    def visit(node: Node) -> list[Node]:
        if (
            node.op != "reshape"
            or node.outputs[0] in outputs
            or node.outputs[0].type != node.inputs[0].type
        ):
            return [node]
        renamed[node.outputs[0]] = node.inputs[0]
        return []

    return rewrite(graph, visit, renamed)
