"""Moves guards past scalar code, so that a run of it stays one kernel.

Running ahead of a guard is harmless: these ops cannot fail, and a dropped run leaves no trace.
"""

from dataclasses import replace

from jitinterp_ir import Graph, Node, Stage

from ..ops import OPS, Kind


def delay_guards(graph: Graph) -> Graph:
    return Graph(graph.name, tuple(map(_delay, graph.stages)))


def _delay(stage: Stage) -> Stage:
    nodes: list[Node] = []
    waiting: list[Node] = []
    for node in stage.nodes:
        if node.op == "guard":
            waiting.append(node)
            continue
        if not _is_cheap_and_safe(node):
            nodes += waiting
            waiting = []
        nodes.append(node)
    return replace(stage, nodes=(*nodes, *waiting))


def _is_cheap_and_safe(node: Node) -> bool:
    op = OPS[node.op]
    if op.kind is Kind.VIEW or node.op in ("constant", "size"):
        return True
    is_scalar = not any(value.shape for value in node.inputs)
    return is_scalar and op.kind is not Kind.OTHER and not op.can_fail(node)
