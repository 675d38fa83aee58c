"""Finds the arrays whose order in memory NumPy itself does not settle.

From 256 kB, an operator may write its result over an operand that nothing else refers to. That
operand's order then takes the place of the usual one. Whether it does depends on reference counts
and on the platform, so a trace stops where the difference would change a value.
"""

from collections.abc import Callable, Sequence

from jitinterp_ir import Dim, Value
from jitinterp_ir.dims import product

from .deferred import long_axes
from .stops import Unsupported
from .traced import Traced

SMALLEST = 256 * 1024  # bytes
_OPERATORS = set(
    """add subtract multiply divide floor_divide remainder power bitwise_and bitwise_or bitwise_xor
    left_shift right_shift""".split()  # noqa: SIM905
)


class OrderInDoubt(Unsupported):
    """A PythonOp is no way round this, since it would be given the same array."""


class Elision:
    def __init__(self, at_least: Callable[[Dim, Dim], bool]) -> None:
        self._at_least = at_least
        # For each value in doubt, the bytes of the temporaries that its order may come from.
        self._doubts: dict[Value, frozenset[Dim]] = {}
        self._maybe_shared: list[tuple[Traced, frozenset[Dim]]] = []

    def note(self, op: str, operands: Sequence[Traced], results: Sequence[Traced]) -> None:
        """An op has been recorded, and its results are linked to what they view."""
        if op in _OPERATORS and _has_temporary_in_other_order(results[0], *operands):
            size = product(results[0].shape) * results[0].dtype.itemsize
            if not isinstance(size, int) or size >= SMALLEST:
                self._doubts[results[0].value] = frozenset([size])
        if self._doubts:
            for result in results:
                if result.view or result.ndim > 1:
                    self.pass_on(operands[:1] if op == "write" else operands, result)

    def pass_on(self, sources: Sequence[Traced], result: Traced) -> None:
        """The order of `result` follows from that of `sources`."""
        if doubts := frozenset().union(*(self._of(x) for x in (*sources, result))):
            self._doubts[result.value] = doubts

    def may_share(self, x: Traced, result: Traced) -> None:
        """The order of `x` has decided whether `result` is a view of it or a copy."""
        if doubts := self._of(x):
            self._maybe_shared += [(x.root, doubts), (result.root, doubts)]

    def check_order(self, x: Traced) -> None:
        self._check(self._of(x))

    def check_write(self, root: Traced) -> None:
        for other, doubts in self._maybe_shared:
            if other is root:
                self._check(doubts)

    def _of(self, x: Traced) -> frozenset[Dim]:
        return self._doubts.get(x.value, frozenset())

    def _check(self, doubts: frozenset[Dim]) -> None:
        if any(self._at_least(size, SMALLEST) for size in sorted(doubts, key=str)):
            raise OrderInDoubt(
                "it relies on the order in memory of a large result whose operands differ in order",
                'Give that result an order, as with `.copy(order="C")`',
            )


def _has_temporary_in_other_order(result: Traced, a: Traced, b: Traced) -> bool:
    if result.ndim < 2 or a.outline.shape != b.outline.shape:
        return False
    order = long_axes(result.outline)
    return any(x.root.row is None and long_axes(x.outline) != order for x in (a, b))
