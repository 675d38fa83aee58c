"""Takes slices of a large temporary's operands instead, so that a stencil over it is one kernel.

In `f = u * u; f[1:] - f[:-1]`, squaring twice costs less than writing `f` and reading it back.
"""

from dataclasses import replace
from typing import Any

from jitinterp_ir import Graph, Node, Value

from ..ops import OPS, Kind, infer_types
from ..ops.views import Key, whole
from .dead_code import remove_dead_code
from .fusion import Fusable, is_large
from .rewrite import rewrite, users

MAX_ROUNDS, MAX_SLICES = 4, 9
MAX_REPEATED_OPS = 12  # for each element; about what a temporary costs
_CHEAP = {"add", "subtract", "multiply", "square", "negative", "absolute", "cast", "where"}
_CHEAP |= {"maximum", "minimum", "less", "less_equal", "greater", "greater_equal", "equal"}


def hoist_slices(graph: Graph, fusable: Fusable) -> Graph:
    """Each round makes new slices, of the operands, and so may dissolve the temporaries before."""
    for _ in range(MAX_ROUNDS):
        if (hoisted := _hoist_once(graph, fusable)) is graph:
            break
        graph = remove_dead_code(hoisted)
    return graph


def _hoist_once(graph: Graph, fusable: Fusable) -> Graph:
    readers = users(graph)
    stage_of = {node: stage for stage in graph.stages for node in stage.nodes}
    maker = {node.outputs[0]: node for node in graph.nodes if fusable(node)}

    def feeds_kernels(index: Node | None, source: Node) -> bool:
        if index is None or index.op != "index" or stage_of[index] is not stage_of[source]:
            return False
        after = readers[index.outputs[0]]
        return all(user and fusable(user) and user.op != "gather" for user in after)

    def tree(value: Value) -> list[Node]:
        """The cheap ops that lead to `value` and to nothing else."""
        found = [maker[value]]
        for node in found:  # the list grows on the way
            for operand in dict.fromkeys(node.inputs):
                source = maker.get(operand)
                if source and len(set(readers[operand])) == 1 and len(found) <= MAX_REPEATED_OPS:
                    is_near = stage_of[source] is stage_of[node] and is_large(operand.shape)
                    is_cheap = {source.op, node.op} <= _CHEAP and operand.shape == value.shape
                    if is_near and (is_cheap or source.op == node.op == "concatenate"):
                        found.append(source)
        return found

    dissolved: dict[Value, set[Node]] = {}
    for value, source in maker.items():
        slices = readers[value]
        if (source.op in _CHEAP or source.op == "concatenate") and is_large(value.shape):
            if len(slices) <= MAX_SLICES and all(feeds_kernels(node, source) for node in slices):
                nodes = tree(value)
                if (len(slices) - 1) * sum(n.op in _CHEAP for n in nodes) <= MAX_REPEATED_OPS:
                    dissolved[value] = set(nodes)

    def visit(node: Node) -> list[Node]:
        if node.op != "index" or node.inputs[0] not in dissolved:
            return [node]
        slicer = _Slicer(node, dissolved[node.inputs[0]])
        slicer.take(node.inputs[0], node.attrs["key"])
        *before, last = slicer.nodes
        return [*before, replace(last, outputs=node.outputs)]

    return rewrite(graph, visit) if dissolved else graph


class _Slicer:
    def __init__(self, index: Node, dissolved: set[Node]) -> None:
        self.index, self.nodes = index, list[Node]()
        self.maker = {node.outputs[0]: node for node in dissolved}

    def add(self, op: str, *inputs: Value, **attrs: Any) -> Value:
        (kind,) = infer_types(op, [value.type for value in inputs], attrs)
        self.nodes.append(Node(op, inputs, (Value(kind),), attrs, self.index.location))
        return self.nodes[-1].outputs[0]

    def take(self, value: Value, key: Key) -> Value:
        node = self.maker.get(value)
        if node and OPS[node.op].kind is Kind.POINTWISE:
            operands = {x: self.take_stretched(x, value, key) for x in dict.fromkeys(node.inputs)}
            return self.add(node.op, *map(operands.__getitem__, node.inputs), **node.attrs)
        if node and (pieces := self.take_pieces(node, key)):
            return pieces
        return self.add("index", value, key=key)

    def take_stretched(self, operand: Value, result: Value, key: Key) -> Value:
        if not operand.shape:
            return operand
        axes = iter(range(-len(result.shape), 0))
        own: list[Any] = []
        for item in key:
            axis = None if item is None else next(axes)
            if axis is None or (
                -axis <= len(operand.shape) and operand.shape[axis] == result.shape[axis]
            ):
                own.append(item)
            elif -axis <= len(operand.shape):
                own.append(whole(1) if isinstance(item, tuple) else 0)
            elif isinstance(item, tuple):
                own.append(None)
        return self.take(operand, tuple(own))

    def take_pieces(self, join: Node, key: Key) -> Value | None:
        """The pieces that a plain range meets, if that can be told without the symbols' values."""
        axis = join.attrs["axis"]
        place = [k for k, item in enumerate(key) if item is not None][axis]
        item, lengths = key[place], [piece.shape[axis] for piece in join.inputs]
        if not isinstance(item, tuple) or item[1] != 1:
            return None
        skipped, left = item[0], sum(lengths) - item[0] - item[2]
        if not (isinstance(skipped, int) and isinstance(left, int)):
            return None
        if min(skipped, left) < 0 or item[2] == 0:
            return None
        starts, counts = [0] * len(lengths), list(lengths)
        for order, excess in ((1, skipped), (-1, left)):
            for k in range(len(lengths))[::order]:
                size = counts[k]
                if excess and not isinstance(size, int):
                    return None
                cut = min(excess, size) if isinstance(size, int) else 0
                starts[k] += cut if order == 1 else 0
                counts[k], excess = size - cut, excess - cut
        pieces = [
            self.take(piece, (*key[:place], (start, 1, count), *key[place + 1 :]))
            for piece, start, count in zip(join.inputs, starts, counts, strict=True)
            if count != 0
        ]
        kept = sum(item is None or isinstance(item, tuple) for item in key[:place])
        return pieces[0] if len(pieces) == 1 else self.add("concatenate", *pieces, axis=kept)
