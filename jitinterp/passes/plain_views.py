"""Removes views that change nothing, since any view between two ops cuts a kernel in two."""

from jitinterp_ir import Graph, Node, Value

from ..ops.views import whole
from .rewrite import rewrite


def remove_plain_views(graph: Graph) -> Graph:
    outputs, renamed = set(graph.outputs), dict[Value, Value]()

    def visit(node: Node) -> list[Node]:
        if not _changes_nothing(node) or node.outputs[0] in outputs:
            return [node]
        renamed[node.outputs[0]] = node.inputs[0]
        return []

    return rewrite(graph, visit, renamed)


def _changes_nothing(node: Node) -> bool:
    match node.op:
        case "reshape":
            return node.outputs[0].type == node.inputs[0].type
        case "index":
            return bool(node.attrs["key"] == tuple(map(whole, node.inputs[0].shape)))
        case "transpose":
            return bool(node.attrs["axes"] == tuple(range(len(node.inputs[0].shape))))
    return False
