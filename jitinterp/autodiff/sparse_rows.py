"""Follows the rows of an identity matrix through a linear function, for as long as they are sparse.

A stack of rows is held as a sum of layers, each the size of one row. In a layer every element
belongs to a single row, so moving or scaling elements costs what it would for one row. The
Jacobian of a stencil stays in this form to the end, with a layer for each band.
"""

from collections.abc import Hashable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from jitinterp_ir import Node, TensorType, Value
from jitinterp_ir.dims import product

from ..ops.selection import INT64
from .terms import Emitter, Term

MAX_SEARCHED = 64
MAX_LAYERS = 10
FEW_LAYERS = 3  # even a scalar may have these, as at the boundary of a stencil
MIN_ROWS = 9  # layers save nothing on fewer

# For each op that only moves elements, the operands that they come from.
_MOVES = {
    **dict.fromkeys(["index", "split", "reshape", "transpose", "broadcast"], slice(1)),
    **dict.fromkeys(["diagonal", "gather"], slice(1)),
    **dict.fromkeys(["concatenate", "stack"], slice(None)),
    "write": slice(2),
}
# For each op that scales one operand and leaves zeros as they are, where that one may stand.
_SCALES: dict[str, tuple[int, ...]] = {"multiply": (0, 1), "chain": (0, 1), "where": (1, 2)}
_SCALES |= dict.fromkeys(["divide", "negative", "positive", "cast", "copy"], (0,))


class Layer(NamedTuple):
    """Row `r` is `where(owners == r, weights, 0)`."""

    owners: Value
    weights: Term


class SparseRows:
    def __init__(self, emitter: Emitter, seed: Value) -> None:
        self.emitter, self.count = emitter, product(seed.shape)
        self.steps = emitter.iota(self.count)
        owners = self.steps.reshape(seed.shape).value
        self.layers = {seed: [Layer(owners, emitter.full(1, seed.type))]}
        self._diagonals = {owners}  # the owners that still count 0, 1, ... in C order
        self._moved: dict[Hashable, list[Value]] = {}  # so that equal owners are one value

    def dense(self, value: Value) -> Term:
        steps = self.steps.expand(*range(1, 1 + len(value.shape)))
        # With the constant layers first, their sum is folded to one array.
        layers = sorted(self.layers[value], key=lambda x: not self._is_constant(x.weights.value))
        return reduce(
            Term.__add__, (steps.equals(self.emitter.term(o)).where(w, 0) for o, w in layers)
        )

    def follow(self, node: Node) -> bool:
        """Give the outputs layers, if they can have them. No input may be a dense stack."""
        if isinstance(self.count, int) and self.count < MIN_ROWS:
            return False
        if any(value.dtype.kind != "f" for value in node.outputs):
            return False
        if node.op in _MOVES:
            found = self._move(node)
        else:
            layers = self._add(node) if node.op in ("add", "subtract") else self._scale(node)
            found = [layers] if layers else []
        self.layers.update(zip(node.outputs, found, strict=False))
        return bool(found)

    def contract(self, node: Node) -> Term | None:
        """The dense result of a sum or a product over a diagonal, where each sum has one term."""
        places = [k for k, value in enumerate(node.inputs) if value in self.layers]
        if node.op not in ("sum", "matmul") or len(places) > 1:
            return None
        (owners, weights), *others = self.layers[node.inputs[places[0]]]
        if others or owners not in self._diagonals:
            return None
        (output,) = node.outputs
        shape = (self.count, *output.shape)
        if node.op == "sum":
            is_total = product(output.shape) == 1
            return weights.cast(output.dtype).reshape(shape) if is_total else None
        other = self.emitter.term(node.inputs[1 - places[0]])
        if other.ndim > 2 or node.inputs[0].shape[-1] != self.count:
            return None
        other = other.mT if places == [1] and other.ndim == 2 else other
        return weights.reshape((self.count, 1)[: other.ndim]).times(other).reshape(shape)

    def _is_constant(self, value: Value) -> bool:
        pending, seen = [value], {value}
        while pending:
            maker = self.emitter.makers.get(pending.pop())
            if maker is None or len(seen) > MAX_SEARCHED:
                return False
            pending += set(maker.inputs) - seen
            seen.update(maker.inputs)
        return True

    def _are_linear(self, values: Sequence[Value]) -> bool:
        return all(x in self.layers or self.emitter.term(x).number == 0 for x in values)

    def _move(self, node: Node) -> list[list[Layer]]:
        emitter, sources = self.emitter, node.inputs[_MOVES[node.op]]
        if node.attrs.get("combine") or not self._are_linear(sources):
            return []
        indices = node.inputs[len(sources) :]
        attrs = {name: x for name, x in node.attrs.items() if name != "source"}
        found: list[list[Layer]] = [[] for _ in node.outputs]
        for depth in range(max(len(self.layers.get(x, ())) for x in sources)):
            layers = [self._layer(x, depth) for x in sources]
            owners = self._move_owners(node.op, [*(x.owners for x in layers), *indices], attrs)
            operands = [*(x.weights for x in layers), *map(emitter.term, indices)]
            weights = emitter.node(node.op, *operands, **attrs)
            for output, layer in zip(found, map(Layer, owners, weights), strict=True):
                output.append(layer)
        return found

    def _layer(self, value: Value, depth: int) -> Layer:
        if depth < len(layers := self.layers.get(value, [])):
            return layers[depth]
        zero = self.emitter.constant(0, INT64).value
        (owners,) = self._move_owners("broadcast", [zero], {"shape": value.shape})
        return Layer(owners, self.emitter.full(0, value.type))

    def _move_owners(self, op: str, inputs: Sequence[Value], attrs: dict[str, Any]) -> list[Value]:
        if op in ("broadcast", "reshape") and attrs["shape"] == inputs[0].shape:
            return [inputs[0]]
        key = (op, *inputs, *attrs.items())
        if key not in self._moved:
            terms = self.emitter.node(op, *map(self.emitter.term, inputs), **attrs)
            self._moved[key] = [x.value for x in terms]
            if inputs[0] in self._diagonals and _keeps_order(op, inputs[0].type, attrs, terms[0]):
                self._diagonals.add(terms[0].value)
        return self._moved[key]

    def _stretched(self, owners: Value, node: Node) -> Value:
        return self._move_owners("broadcast", [owners], {"shape": node.outputs[0].shape})[0]

    def _add(self, node: Node) -> list[Layer]:
        if not self._are_linear(node.inputs):
            return []
        totals: dict[Value, Term] = {}
        for place, value in enumerate(node.inputs):
            for owners, weights in self.layers.get(value, []):
                key = self._stretched(owners, node)
                part = (-weights if place and node.op == "subtract" else weights).broadcast(
                    key.shape
                )
                totals[key] = totals[key] + part if key in totals else part
        size = product(node.outputs[0].shape)
        limit = min(max(size, FEW_LAYERS), MAX_LAYERS) if isinstance(size, int) else MAX_LAYERS
        return [Layer(*item) for item in totals.items()] if len(totals) <= limit else []

    def _scale(self, node: Node) -> list[Layer]:
        place, *others = (k for k, value in enumerate(node.inputs) if value in self.layers)
        if others or place not in _SCALES.get(node.op, ()):
            return []
        if node.op == "where" and not self._are_linear(node.inputs[1:]):
            return []
        operands, found = list(map(self.emitter.term, node.inputs)), []
        for owners, weights in self.layers[node.inputs[place]]:
            operands[place] = weights
            # The zeros that pad a layer belong to no row, so they must not turn into NaNs.
            if node.op == "multiply" or (node.op == "chain" and place):
                scaled = weights.times(operands[1 - place])
            elif node.op == "divide":
                scaled = weights.times(1 / operands[1])
            else:
                scaled = self.emitter.op(node.op, *operands, **node.attrs)
            found.append(Layer(self._stretched(owners, node), scaled))
        return found


def _keeps_order(op: str, before: TensorType, attrs: dict[str, Any], after: Term) -> bool:
    if op == "transpose":
        axes = [axis for axis in attrs["axes"] if before.shape[axis] != 1]
        return axes == sorted(axes)
    if op == "index" and any(isinstance(item, tuple) and item[1] != 1 for item in attrs["key"]):
        return False
    return op in ("index", "reshape", "broadcast") and product(before.shape) == product(after.shape)
