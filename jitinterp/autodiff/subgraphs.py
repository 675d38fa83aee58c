"""What both modes need for the subgraphs of branches and loops."""

from collections.abc import Iterable, Sequence
from typing import Any

from jitinterp_ir import Graph, TensorType

from ..passes.rewrite import instantiate
from .reverse import active_values, pull_back
from .terms import Emitter, Term


class Body(Emitter):
    """A subgraph in the making."""

    def __init__(self, outer: Emitter) -> None:
        super().__init__()
        self.follow(outer)

    def take(self, terms: Sequence[Term], *, rows: bool = False) -> list[Term]:
        """A parameter for each term, or for a row of it."""
        kinds = [TensorType(x.dtype, x.shape[rows:]) for x in terms]
        return [self.placeholder(k).masked(x.is_masked) for k, x in zip(kinds, terms, strict=True)]

    def run(self, graph: Graph, operands: Sequence[Term]) -> list[Term]:
        nodes, results = instantiate(graph, [x.value for x in operands])
        self.append(*nodes)
        return list(map(self.term, results))

    def back(self, seeds: Sequence[tuple[Term, Term]], variables: Sequence[Term]) -> list[Term]:
        pairs = [(x.value, g) for x, g in seeds]
        return pull_back(self, list(self.nodes), pairs, [x.value for x in variables])


def pick(terms: Sequence[Any], places: Iterable[int]) -> list[Any]:
    return [terms[place] for place in places]


def active_operands(body: Graph, given: Iterable[int], carried: int) -> list[int]:
    """A carry that starts as a constant may come to depend on the variables."""
    places = set(given)
    while True:
        active = active_values(body.nodes, pick(body.inputs, places))
        reached = {k for k in range(carried) if body.outputs[k] in active}
        if reached <= places:
            return sorted(places)
        places |= reached
