"""Divides a fused group into the bodies of loop nests: one for each shape that it computes at."""

from dataclasses import dataclass
from typing import NamedTuple

from jitinterp_ir import Graph, Node, Shape, Value

from ..ops import OPS, Kind
from .expressions import cost

HEAVY = 8  # the cost of an elementary function


class BodyInput(NamedTuple):
    """Reads an input of the group, or a concatenation of them, broadcast against the body's shape.

    The first `indexed` axes of a gather's table follow its indices, not the loops. Those indices
    stop `skipped` axes short of the body's last.
    """

    value: Value
    indexed: int = 0
    skipped: int = 0


class BodyOutput(NamedTuple):
    """Writes `value` to the group's `output`: to all of it, or to one `piece` of a join."""

    value: Value
    output: Value
    piece: int | None = None


@dataclass(frozen=True)
class Body:
    """One pass over `shape`. Its operands are its reads, its stores, then its reductions' results.

    The reductions are all over the same axes.
    """

    shape: Shape
    reads: tuple[BodyInput, ...]
    nodes: tuple[Node, ...]
    stores: tuple[BodyOutput, ...]
    reductions: tuple[Node, ...]

    @property
    def is_heavy(self) -> bool:
        return any(cost(node) >= HEAVY for node in self.nodes)

    @property
    def has_float_product(self) -> bool:
        """That must be taken in order: a part might overflow that a zero comes before."""
        return any(n.op == "prod" and n.outputs[0].dtype.kind == "f" for n in self.reductions)

    @property
    def may_stay_scalar(self) -> bool:
        """Whether it has work that LLVM may not vectorise."""
        divides = any(node.op in ("floor_divide", "remainder") for node in self.nodes)
        return divides or self.has_float_product


def reads_of(node: Node) -> list[BodyInput]:
    if node.op != "gather":
        return [BodyInput(value) for value in node.inputs]
    table, *indices = node.inputs
    rest = len(table.shape) - len(indices)
    return [
        BodyInput(table, indexed=len(indices)),
        *(BodyInput(index, skipped=rest) for index in indices),
    ]


def split_into_bodies(group: Graph) -> list[Body]:
    maker = {node.outputs[0]: node for node in group.nodes}
    stores: dict[Shape, list[BodyOutput]] = {}
    reductions: dict[Shape, list[Node]] = {}
    for output in group.outputs:
        node = maker[output]
        kind = OPS[node.op].kind
        if kind is Kind.REDUCTION:
            reductions.setdefault(node.inputs[0].shape, []).append(node)
            stores.setdefault(node.inputs[0].shape, [])
        elif kind is Kind.JOIN:
            for piece, value in enumerate(node.inputs):
                stores.setdefault(value.shape, []).append(BodyOutput(value, output, piece))
        else:
            stores.setdefault(output.shape, []).append(BodyOutput(output, output))
    return [
        _body(group, shape, found, reductions.get(shape, [])) for shape, found in stores.items()
    ]


def _body(group: Graph, shape: Shape, stores: list[BodyOutput], reductions: list[Node]) -> Body:
    results = [store.value for store in stores] + [node.inputs[0] for node in reductions]
    needed, nodes = set(results), list[Node]()
    for node in reversed(list(group.nodes)):
        if node.outputs[0] in needed and node.op != "concatenate":
            nodes.insert(0, node)
            needed.update(node.inputs)
    made = {node.outputs[0] for node in nodes}
    every = [*(read for node in nodes for read in reads_of(node)), *map(BodyInput, results)]
    reads = dict.fromkeys(read for read in every if read.value not in made)
    return Body(shape, tuple(reads), tuple(nodes), tuple(stores), tuple(reductions))
