"""Symbolic sizes while linking: a question is answered for this call, and the answer recorded.

A data-dependent size gets its value only in the middle of a run, as the length of `x[x > 0]` does.
No choice may rely on one, and what is required of one is checked where it is needed.
"""

from collections.abc import Callable, Sequence

from jitinterp_ir import Dim, Shape, SymbolicDim
from jitinterp_ir.dims import evaluate, symbols_in, terms

from ..vm.opcodes import Relation

TYPICAL_SIZE = 100


class Unlinkable(Exception):
    """At these sizes the stage cannot run. The reference loop says why."""


class Sizes:
    """The program checks the `assumptions`, so it serves every size that would answer the same."""

    def __init__(self, values: dict[str, int]) -> None:
        self.values = values
        self.assumptions: dict[tuple[SymbolicDim, Relation], None] = {}
        self.found: set[str] = set()
        self.check_later: Callable[[Dim], None] = lambda dim: None

    def define(self, names: Sequence[str], typical: Sequence[int]) -> None:
        self.found.update(names)
        for index, name in enumerate(names):
            self.values[name] = max(typical[index], 2) if typical else TYPICAL_SIZE

    def is_data_dependent(self, item: Dim | Shape) -> bool:
        return bool(self.found) and not self.found.isdisjoint(symbols_in(item))

    def hint(self, dim: Dim) -> int:
        """The value in this call, for choices that are safe whichever way they go."""
        return evaluate(dim, self.values)

    def equal(self, a: Dim, b: Dim) -> bool:
        """False may also mean that it is too early to tell."""
        if self.is_data_dependent(a - b):
            return False
        holds = self.hint(a - b) == 0
        self._assume(a - b, Relation.ZERO if holds else Relation.NOT_ZERO)
        return holds

    def at_least(self, a: Dim, b: Dim) -> bool:
        """Of data-dependent sizes this is only a guess."""
        holds = self.hint(a - b) >= 0
        if not self.is_data_dependent(a - b):
            self._assume(a - b if holds else b - a - 1, Relation.NOT_NEGATIVE)
        return holds

    def require(self, margin: Dim) -> None:
        """The stage fails unless `margin` is not negative."""
        if not self.is_data_dependent(margin):
            if not self.at_least(margin, 0):
                raise Unlinkable
        elif any(scale < 0 for _, scale in terms(margin)):
            self.check_later(margin)

    def settle(self, shape: Shape) -> Shape:
        """The shape with its sizes of 0 and 1 made literal, since those change every layout."""
        return tuple(dim if isinstance(dim, int) else self._settle(dim) for dim in shape)

    def _settle(self, dim: Dim) -> Dim:
        if self.is_data_dependent(dim) or self.hint(dim) < 0:
            self.require(dim)
            return dim
        value = self.hint(dim)
        return value if not self.at_least(dim, 2) and self.equal(dim, value) else dim

    def _assume(self, difference: Dim, relation: Relation) -> None:
        if isinstance(difference, SymbolicDim):
            self.assumptions[difference, relation] = None
