"""Moves writes of whole arrays past pointwise code, so that `v += a; x += v` is one kernel.

What reads the array in between reads the written value instead. That may be laid out otherwise than
the array, so nothing whose layout the caller can see does so.
"""

from dataclasses import replace

from jitinterp_ir import Graph, Node, Stage, Value

from ..ops import OPS, Kind
from .fusion import Fusable
from .rewrite import rename

MAX_WAITING = 8


def gather_update_runs(graph: Graph, fusable: Fusable) -> Graph:
    shown = _shown_layouts(graph)
    return Graph(graph.name, tuple(_delay(stage, fusable, shown) for stage in graph.stages))


def _shown_layouts(graph: Graph) -> set[Value]:
    """The values whose order in memory an output may take on."""
    shown = {value for stage in graph.stages for value in stage.outputs if len(value.shape) > 1}
    for node in reversed(list(graph.nodes)):
        if not shown.isdisjoint(node.outputs):
            sources = node.inputs[:1] if node.op == "write" else node.inputs
            shown.update(value for value in sources if len(value.shape) > 1)
    return shown


def _delay(stage: Stage, fusable: Fusable, shown: set[Value]) -> Stage:
    nodes: list[Node] = []
    waiting: dict[Value, Node] = {}
    computed: set[Value] = set()  # in this run
    for node in stage.nodes:
        is_pointwise = OPS[node.op].kind is Kind.POINTWISE and fusable(node)
        if _is_whole_write(node) and node.inputs[1] in computed and len(waiting) < MAX_WAITING:
            base, value = node.inputs
            if base in waiting:  # the earlier write is now dead, unless something else reads it
                base = waiting[base].inputs[0]
            waiting[node.outputs[0]] = replace(node, inputs=(base, value))
            continue
        if is_pointwise or node.op == "constant":
            result, read = node.outputs[0], [value for value in node.inputs if value in waiting]
            if all(value.shape == result.shape and result not in shown for value in read):
                nodes.append(rename(node, {v: write.inputs[1] for v, write in waiting.items()}))
                computed.update(node.outputs if is_pointwise else ())
                continue
        nodes += [*waiting.values(), node]
        waiting, computed = {}, set()
    return replace(stage, nodes=(*nodes, *waiting.values()))


def _is_whole_write(node: Node) -> bool:
    if node.op != "write" or len(node.inputs) != 2 or any(node.attrs.values()):
        return False
    return node.attrs.get("source") is None and node.inputs[0].type == node.inputs[1].type
