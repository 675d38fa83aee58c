"""Turns a dot product into a sum of products, where that can share a pass with its operand."""

from jitinterp_ir import Graph, Node

from ..ops import OPS, Kind
from .fusion import Fusable
from .kernel_products import is_real_product
from .rewrite import Nodes, rewrite


def expand_dot_products(graph: Graph, fusable: Fusable) -> Graph:
    fused = {n.outputs[0] for n in graph.nodes if OPS[n.op].kind is Kind.POINTWISE and fusable(n)}

    def visit(node: Node) -> list[Node]:
        is_dot = is_real_product(node) and all(len(x.shape) == 1 for x in node.inputs)
        if not is_dot or fused.isdisjoint(node.inputs):
            return [node]
        new = Nodes(node)
        terms = new.add("multiply", *node.inputs)
        return [*new, Node("sum", (terms,), node.outputs, {"axes": (0,)}, node.location)]

    return rewrite(graph, visit)
