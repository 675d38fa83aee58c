"""Tracks the arrays whose order of axes in memory the graph alone does not settle.

Most ops lay out their result as NumPy does for any inputs. `layouts.py` deals with the others, and
marks their results here. A mark passes on to what is computed from the array, and counts only where
the order shows: in a result, in `order="K"`, or in whether a reshape is a view.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from jitinterp_ir import Dim, Value

from ..stops import Unsupported
from .traced import Traced

SMALLEST_REUSED = 256 * 1024  # from this many bytes, NumPy may write over a temporary operand


class OrderInDoubt(Unsupported):
    """A PythonOp is no way round this, since it would be given the same array."""


class _Mark(NamedTuple):
    """The order is right for inputs in this call's order, unless one of `doubts` is large."""

    doubts: frozenset[Dim]  # the bytes of temporaries that NumPy may or may not have reused


class MemoryOrder:
    def __init__(self, at_least: Callable[[Dim, Dim], bool]) -> None:
        self.is_guarded = False  # the trace holds only for inputs with this call's order
        self.owners: set[Value] = set()  # results that own their memory in NumPy
        self.newest: Traced | None = None  # such a result, if no instruction has run since
        self._at_least = at_least
        self._marks: dict[Value, _Mark] = {}
        self._maybe_shared: list[tuple[Traced, _Mark]] = []

    def mark(self, x: Traced, *doubts: Dim) -> None:
        earlier = self._marks.get(x.value, _Mark(frozenset()))
        self._marks[x.value] = _Mark(earlier.doubts | set(doubts))

    def note(self, op: str, operands: Sequence[Traced], results: Sequence[Traced]) -> None:
        """An op has been recorded, and its results are linked to what they view."""
        for result in results if self._marks else ():
            if result.view or result.ndim > 1:
                self.pass_on(operands[:1] if op == "write" else operands, result)

    def pass_on(self, sources: Sequence[Traced], result: Traced) -> None:
        """The order of `result` follows from that of `sources`."""
        for source in sources:
            if mark := self._marks.get(source.value):
                self.mark(result, *mark.doubts)

    def may_share(self, x: Traced, result: Traced) -> None:
        """The order of `x` has decided whether `result` is a view of it or a copy."""
        if mark := self._marks.get(x.value):
            self._maybe_shared += [(x.root, mark), (result.root, mark)]

    def check_order(self, x: Traced) -> None:
        if mark := self._marks.get(x.value):
            self._check(mark)

    def check_write(self, root: Traced) -> None:
        for other, mark in self._maybe_shared:
            if other is root:
                self._check(mark)

    def _check(self, mark: _Mark) -> None:
        self.is_guarded = True
        if any(self._at_least(size, SMALLEST_REUSED) for size in sorted(mark.doubts, key=str)):
            raise OrderInDoubt(
                "it relies on the order in memory of a large result whose operands differ in order",
                'Give that result an order, as with `.copy(order="C")`',
            )
