"""Turns `x[mask] = f(x[mask], y[mask])` into a `where`, which fuses and needs no temporaries.

`f` then runs on the elements outside the mask too. That is harmless, since it cannot fail and no
floating-point errors are being watched.
"""

from dataclasses import replace
from typing import Any

from jitinterp_ir import Graph, Node, SymbolicDim, Value
from jitinterp_ir.dims import symbols_in

from ..ops import OPS, Kind, infer_types
from ..ops.libraries import ELEMENTARY
from ..ops.updates import PATH_ATTRIBUTES
from .dead_code import remove_dead_code
from .fusion import Fusable
from .rewrite import rewrite
from .subgraphs import nodes_inside

# Beyond these, computing every element could cost more than picking out the few of a sparse mask.
MAX_OPS = 24
MAX_ELEMENTARY = 2


def blend_masked_updates(graph: Graph, fusable: Fusable) -> Graph:
    if len(graph.stages) > 1 or not any(node.op == "compress" for node in graph.nodes):
        return graph
    makers = {value: node for node in graph.nodes for value in node.outputs}
    masks = {n.attrs["binds"][0]: n.inputs[1] for n in graph.nodes if n.op == "compress"}

    def visit(node: Node) -> list[Node]:
        if node.op == "assume" and _compares_counts_of_one_mask(node.attrs["dim"], masks):
            return []
        is_masked = node.op == "write" and len(node.inputs) == 3 and node.inputs[2].dtype == bool
        if is_masked and not node.attrs.get("combine"):
            return _Blend(node, makers, fusable).rewritten() or [node]
        return [node]

    return _without_unused_selections(remove_dead_code(rewrite(graph, visit)))


def _compares_counts_of_one_mask(margin: Any, masks: dict[str, Value]) -> bool:
    if not isinstance(margin, SymbolicDim) or sorted(k for _, k in margin.terms) != [-1, 1]:
        return False
    found = [masks.get(factors[0]) if len(factors) == 1 else None for factors, _ in margin.terms]  # type: ignore[arg-type]
    return found[0] is not None and found[0] is found[1]


class _Blend:
    """The nodes that replace one write."""

    def __init__(self, write: Node, makers: dict[Value, Node], fusable: Fusable) -> None:
        self.write, self.makers, self.fusable = write, makers, fusable
        self.mask, self.nodes = write.inputs[2], list[Node]()
        self.found: dict[Value, Value | None] = {}

    def add(self, op: str, *inputs: Value, **attrs: Any) -> Value:
        (kind,) = infer_types(op, [value.type for value in inputs], attrs)
        self.nodes.append(Node(op, inputs, (Value(kind),), attrs, self.write.location))
        return self.nodes[-1].outputs[0]

    def rewritten(self) -> list[Node] | None:
        base, value, mask = self.write.inputs
        if (new := self.everywhere(value)) is None:
            return None
        if sum(node.op in ELEMENTARY for node in self.nodes) > MAX_ELEMENTARY:
            return None
        old = base
        for op, attribute in self.write.attrs.get("path", ()):
            old = self.add(op, old, **{PATH_ATTRIBUTES[op]: attribute})
        if old.shape != mask.shape:
            return None
        blended = self.add("where", mask, new, old)
        return [*self.nodes, replace(self.write, inputs=(base, blended))]

    def everywhere(self, value: Value) -> Value | None:
        """What `value` would be with a mask that is all true, in the mask's shape."""
        if value not in self.found:
            self.found[value] = None
            if len(self.found) <= 2 * MAX_OPS and len(self.nodes) < MAX_OPS:
                self.found[value] = self._everywhere(value)
        return self.found[value]

    def _everywhere(self, value: Value) -> Value | None:
        node = self.makers.get(value)
        if not value.shape:
            return value
        if node is None or len(value.shape) != 1:
            return None
        if node.op == "compress":
            return node.inputs[0] if node.inputs[1] is self.mask else None
        if node.op == "reshape" and len(node.inputs[0].shape) == 1:
            return self.everywhere(node.inputs[0])
        if node.op == "write" and len(node.inputs) == 2 and not any(node.attrs.values()):
            return self.everywhere(node.inputs[1]) if node.inputs[1].shape else None  # of a `+=`
        if OPS[node.op].kind is not Kind.POINTWISE or not self.fusable(node):
            return None
        operands = [found for x in node.inputs if (found := self.everywhere(x)) is not None]
        if len(operands) < len(node.inputs):
            return None
        return self.add(node.op, *operands, **node.attrs)


def _without_unused_selections(graph: Graph) -> Graph:
    """Dead code keeps every `compress`, since others may need the size that it binds."""
    read = {*graph.outputs, *(value for node in graph.nodes for value in node.inputs)}
    idle = {n for n in graph.nodes if n.op == "compress" and n.outputs[0] not in read}
    kept = (each for n in graph.nodes if n not in idle for each in (n, *nodes_inside(n)))
    mentioned = symbols_in(
        tuple((*node.attrs.values(), *(v.shape for v in node.outputs)) for node in kept)
    )
    idle = {node for node in idle if node.attrs["binds"][0] not in mentioned}
    return remove_dead_code(rewrite(graph, lambda node: [] if node in idle else [node]))
