"""Moves guards and writes past scalar code, so that a run of it stays one kernel.

Running ahead of a guard is harmless: these ops cannot fail, and a dropped run leaves no trace.
"""

from dataclasses import replace

from jitinterp_ir import Graph, Node, Stage, Value

from ..ops import OPS, Kind

MAX_WAITING = 32  # each write keeps a value alive, and one kernel has only so many outputs


def gather_scalar_runs(graph: Graph) -> Graph:
    return Graph(graph.name, tuple(map(_delay, graph.stages)))


def _delay(stage: Stage) -> Stage:
    nodes: list[Node] = []
    waiting: list[Node] = []
    unwritten: set[Value] = set()
    for node in stage.nodes:
        is_scalar_write = node.op == "write" and not any(v.shape for v in node.inputs[1:])
        if (node.op == "guard" or is_scalar_write) and len(waiting) < MAX_WAITING:
            waiting.append(node)
            unwritten.update(node.outputs)
            continue
        if not (_is_cheap_and_safe(node) and unwritten.isdisjoint(node.inputs)):
            nodes += waiting
            waiting, unwritten = [], set()
        nodes.append(node)
    return replace(stage, nodes=(*nodes, *waiting))


def _is_cheap_and_safe(node: Node) -> bool:
    op = OPS[node.op]
    if op.kind is Kind.VIEW or node.op in ("constant", "size", "assume"):
        return True
    is_scalar = not any(value.shape for value in node.inputs)
    return is_scalar and op.kind is not Kind.OTHER and not op.can_fail(node)
