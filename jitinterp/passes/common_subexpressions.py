"""Computes once what a stage computes twice."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from jitinterp_ir import Graph, Node, Value

from ..ops import OPS
from .rewrite import escaping, rewrite


def merge_common_subexpressions(graph: Graph) -> Graph:
    # Results are never merged: a write to one `exp(x)` must not show in the other. Nor are nodes
    # of different stages, which would keep more values alive between them.
    visible = escaping(graph, through_writes=True)
    stage_of = {node.outputs: stage for stage in graph.stages for node in stage.nodes}
    first: dict[Hashable, Node] = {}
    renamed: dict[Value, Value] = {}

    def visit(node: Node) -> list[Node]:
        if stage_of[node.outputs] is not graph.stages[-1] and not visible.isdisjoint(node.outputs):
            return [node]  # the caller may write to it before a later stage reads its twin
        attrs = frozenset((key, _exact(item)) for key, item in node.attrs.items())
        twin = first.setdefault((stage_of[node.outputs], node.op, node.inputs, attrs), node)
        if twin is node or OPS[node.op].is_opaque or not visible.isdisjoint(node.outputs):
            return [node]
        renamed.update(zip(node.outputs, twin.outputs, strict=True))
        return []

    return rewrite(graph, visit, renamed)


def _exact(item: Any) -> Any:
    """Arrays are compared by their bytes, because 0.0 == -0.0 and nan != nan."""
    return (item.dtype, item.shape, item.tobytes()) if isinstance(item, np.ndarray) else item
