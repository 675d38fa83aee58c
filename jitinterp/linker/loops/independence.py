"""Proves that the passes of a counted loop touch separate elements, so that threads may share them.

The counter runs up from 0. Each array of the carry must have an axis along which every read and
write is at `scale * counter + offset`, with offsets that stay between two multiples of the scale.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from jitinterp_ir import Graph, Node, TensorType, Value
from jitinterp_ir.dims import symbol

LARGEST = 1 << 30  # scale or offset, so that an index is out of bounds long before it overflows
_INTEGER = TensorType(np.dtype(np.int64), ())


class Index(NamedTuple):
    scale: int
    offset: int


class Carried(NamedTuple):
    place: int


class Band(NamedTuple):
    """The rows that a pass has to itself."""

    axis: int
    scale: int
    shift: int


Fact: TypeAlias = Index | Carried | bool | None


class _Dependent(Exception):
    pass


def own_bands(loop: Node, constants: Sequence[int | None]) -> dict[int, Band] | None:
    """For each array of the carry, by its place. `constants` has the operands that are known."""
    test, body, count = loop.attrs["test"], loop.attrs["body"], len(loop.outputs)
    arrays = [place for place in range(count) if loop.outputs[place].shape]
    read = {value for graph in (test, body) for node in graph.nodes for value in node.inputs}
    read.update(body.outputs)
    unread = [*test.inputs[1:count], *(value for value in body.inputs[1:count] if not value.shape)]
    if constants[0] != 0 or not arrays or not read.isdisjoint(unread):
        return None
    facts: list[Fact] = [Carried(k) if k in arrays else None for k in range(count)]
    facts += [None if value is None else _index(0, value) for value in constants[count:]]
    proof = _Proof()
    try:
        results = proof.walk(body, [Index(1, 0), *facts[1:]])
    except _Dependent:
        return None
    if any(results[k] != Carried(k) or not proof.bands.get(k) for k in arrays):
        return None
    return {place: min(proof.bands[place]) for place in arrays}


def _index(scale: int, offset: int) -> Index | None:
    return Index(scale, offset) if max(abs(scale), abs(offset)) <= LARGEST else None


class _Proof:
    def __init__(self) -> None:
        self.bands: dict[int, set[Band]] = {}  # those that every use so far has kept to

    def walk(
        self, graph: Graph, given: Sequence[Fact], sizes: dict[Any, Fact] | None = None
    ) -> list[Fact]:
        facts: dict[Value, Fact] = dict(zip(graph.inputs, given, strict=True))
        sizes = dict(sizes or {})
        for node in graph.nodes:
            found = self._results(node, [facts.get(value) for value in node.inputs], sizes)
            facts.update(zip(node.outputs, found, strict=False))
        return [facts.get(value) for value in graph.outputs]

    def _results(self, node: Node, operands: list[Fact], sizes: dict[Any, Fact]) -> Sequence[Fact]:
        if node.op in ("python", "draw") or "sampler" in node.attrs or node.op.startswith("random"):
            raise _Dependent
        if node.op == "cond":
            sides = (self.walk(node.attrs[x], operands[1:], sizes) for x in ("then", "otherwise"))
            return list(map(_either, *sides))
        if node.op == "while":
            count = len(node.outputs)
            carry = [x if isinstance(x, Carried) else None for x in operands[:count]]
            self.walk(node.attrs["test"], carry + operands[count:], sizes)
            return list(
                map(_either, carry, self.walk(node.attrs["body"], carry + operands[count:], sizes))
            )
        if any(isinstance(x, Carried) for x in operands[1:]):
            raise _Dependent
        if operands and isinstance(array := operands[0], Carried):
            self._use(array, _keys(node, operands, sizes))
            return [array] if node.op == "write" else []
        if node.op == "dimension" and node.attrs.get("sign", 1) == 1:
            sizes[symbol(node.attrs["binds"][0])] = operands[0]
        return [_arithmetic(node, operands)] if len(node.outputs) == 1 else []

    def _use(self, array: Carried, keys: Sequence[Fact]) -> None:
        bands = {
            Band(axis, key.scale, key.offset // key.scale)
            for axis, key in enumerate(keys)
            if isinstance(key, Index) and key.scale > 0 and key.offset >= 0
        }
        self.bands[array.place] = self.bands.get(array.place, bands) & bands


def _either(a: Fact, b: Fact) -> Fact:
    if isinstance(a, Carried) or isinstance(b, Carried):
        if type(a) is not type(b) or a != b:
            raise _Dependent
        return a
    return None


def _keys(node: Node, operands: Sequence[Fact], sizes: dict[Any, Fact]) -> Sequence[Fact]:
    """What is known of the position along each axis, where a node uses its first operand."""
    path = [("index", node.attrs["key"])] if node.op == "index" else node.attrs.get("path", ())
    if path:
        op, key = path[0]
        is_plain = op == "index" and len(key) == len(node.inputs[0].shape) and None not in key
        return [sizes.get(part) for part in key] if is_plain else []
    if node.op not in ("gather", "write") or any(
        v.dtype == bool for v in node.inputs[1 + (node.op == "write") :]
    ):
        return []
    return operands[1 + (node.op == "write") :]


def _arithmetic(node: Node, operands: Sequence[Fact]) -> Fact:
    match node.op, operands:
        case "constant", _ if node.outputs[0].type == _INTEGER:
            return _index(0, int(node.attrs["value"]))
        case "add", [Index() as a, Index() as b]:
            return _index(a.scale + b.scale, a.offset + b.offset)
        case "subtract", [Index() as a, Index() as b]:
            return _index(a.scale - b.scale, a.offset - b.offset)
        case "multiply", [Index() as a, Index() as b] if not (a.scale and b.scale):
            return _index(a.scale * b.offset + b.scale * a.offset, a.offset * b.offset)
        case "cast", [Index() as a] if node.outputs[0].type == _INTEGER:
            return a
        case "less", [Index() as a, Index(0, 0)] if min(a) >= 0:
            return False
        case "where", [False, _, Index() as b] if node.outputs[0].type == _INTEGER:
            return b
    return None
