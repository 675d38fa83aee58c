"""Symbolic sizes while linking: a question is answered for this call, and the answer recorded."""

from jitinterp_ir import Dim, Shape, SymbolicDim
from jitinterp_ir.dims import evaluate

from .opcodes import Relation


class Unlinkable(Exception):
    """At these sizes the stage cannot run. The reference loop says why."""


class Sizes:
    """The program checks the `assumptions`, so it serves every size that would answer the same."""

    def __init__(self, values: dict[str, int]) -> None:
        self.values = values
        self.assumptions: dict[tuple[SymbolicDim, Relation], None] = {}

    def hint(self, dim: Dim) -> int:
        """The value in this call, for choices that are safe whichever way they go."""
        return evaluate(dim, self.values)

    def equal(self, a: Dim, b: Dim) -> bool:
        holds = self.hint(a - b) == 0
        self._assume(a - b, Relation.ZERO if holds else Relation.NOT_ZERO)
        return holds

    def at_least(self, a: Dim, b: Dim) -> bool:
        holds = self.hint(a - b) >= 0
        self._assume(a - b if holds else b - a - 1, Relation.NOT_NEGATIVE)
        return holds

    def settle(self, shape: Shape) -> Shape:
        """The shape with its sizes of 0 and 1 made literal, since those change every layout."""
        settled = []
        for dim in shape:
            value = self.hint(dim)
            if value < 0:
                raise Unlinkable
            settled.append(value if not self.at_least(dim, 2) and self.equal(dim, value) else dim)
        return tuple(settled)

    def _assume(self, difference: Dim, relation: Relation) -> None:
        if isinstance(difference, SymbolicDim):
            self.assumptions[difference, relation] = None
