"""Divides a fused group into loop nests: one for each shape that it computes at."""

from dataclasses import dataclass
from typing import NamedTuple

from jitinterp_ir import Graph, Node, Shape, Value

from ..ops import OPS, Kind


class Store(NamedTuple):
    """Writes `value` to the group's `output`: to all of it, or to one `piece` of a join."""

    value: Value
    output: Value
    piece: int | None = None


@dataclass(frozen=True)
class Nest:
    """One pass over `shape`. Its operands are its sources, its stores, then the reduction's."""

    shape: Shape
    sources: tuple[Value, ...]
    nodes: tuple[Node, ...]
    stores: tuple[Store, ...]
    reduction: Node | None


def split_into_nests(body: Graph) -> list[Nest]:
    maker = {node.outputs[0]: node for node in body.nodes}
    stores: dict[Shape, list[Store]] = {}
    reductions: dict[Shape, Node] = {}
    for output in body.outputs:
        node = maker[output]
        kind = OPS[node.op].kind
        if kind is Kind.REDUCTION:
            reductions[node.inputs[0].shape] = node
            stores.setdefault(node.inputs[0].shape, [])
        elif kind is Kind.JOIN:
            for piece, value in enumerate(node.inputs):
                stores.setdefault(value.shape, []).append(Store(value, output, piece))
        else:
            stores.setdefault(output.shape, []).append(Store(output, output))
    return [_nest(body, shape, found, reductions.get(shape)) for shape, found in stores.items()]


def _nest(body: Graph, shape: Shape, stores: list[Store], reduction: Node | None) -> Nest:
    needed = {store.value for store in stores}.union(reduction.inputs if reduction else ())
    nodes = []
    for node in reversed(list(body.nodes)):
        if node.outputs[0] in needed:
            nodes.append(node)
            needed.update(node.inputs)
    sources = tuple(value for value in body.inputs if value in needed)
    return Nest(shape, sources, tuple(reversed(nodes)), tuple(stores), reduction)
