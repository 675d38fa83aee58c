"""Lets a kernel read `z.real` and `z.imag` of a value that it computes, without storing `z`."""

from dataclasses import replace

from jitinterp_ir import Graph, Node

from ..ops import OPS, Kind
from .fusion import Fusable
from .rewrite import rewrite, users


def fuse_complex_parts(graph: Graph, fusable: Fusable) -> Graph:
    """A `part` is a view, which ends a group. Between two fusable ops it becomes a `component`."""
    if not any(node.op == "part" for node in graph.nodes):
        return graph
    readers = users(graph)
    pointwise = (node for node in graph.nodes if OPS[node.op].kind is Kind.POINTWISE)
    computed = {node.outputs[0] for node in pointwise if fusable(node)}

    def visit(node: Node) -> list[Node]:
        if node.op != "part" or node.inputs[0] not in computed:
            return [node]
        is_inside = all(reader and fusable(reader) for reader in readers[node.outputs[0]])
        return [replace(node, op="component") if is_inside else node]

    return rewrite(graph, visit)
