"""Removes nodes whose outputs nobody reads, unless they can fail."""

from jitinterp_ir import Graph

from ..ops import OPS
from .rewrite import rewrite


def remove_dead_code(graph: Graph) -> Graph:
    live = set(graph.outputs)
    kept = set()
    for node in reversed(list(graph.nodes)):
        if not live.isdisjoint(node.outputs) or OPS[node.op].can_fail(node):
            kept.add(node)
            live.update(node.inputs)
    return rewrite(graph, lambda node: [node] if node in kept else [])
