"""Notices a function that finds its variables equal to what it has kept from an earlier call.

It is about to use a result that it kept too, and that would count as a constant. Nothing tells the
result from other outside data, so the gradient raises.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitinterp_ir import Value

from ..errors import TraceError
from ..ops import OPS, Kind
from ..tracing.python.host import Host
from ..tracing.recording.traced import Traced
from ..tracing.stops import MEMO_REMEDY

TOLERANCE = 1e-4  # a test with a wider one asks about distance, and not about sameness
_MAX_CARRIED = 8

_ORDERINGS = ("less", "less_equal", "greater", "greater_equal")


class _Comparison(NamedTuple):
    """Of something that depends on the variables with something from outside."""

    own: Traced
    kept: Traced
    is_exact: bool  # or else it is a difference
    bound: Traced | None = None  # what the difference has been compared with


class Memos:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.error: TraceError | None = None
        self.variables: set[Value] = set()  # with their views and casts
        self.arguments: set[Value] = set()  # the others, which the caller has given
        self._active: set[Value] = set()
        self._outside: set[Value] = set()  # views and casts of outside arrays
        self._comparisons: dict[Value, list[_Comparison]] = {}

    def note(self, op: str, operands: Sequence[Traced], results: Sequence[Traced]) -> None:
        values = [x.value for x in results]
        if op == "stop_gradient" or not operands:
            return
        if OPS[op].kind in (Kind.VIEW, Kind.JOIN) or op in ("cast", "copy"):
            self.variables.update(values if operands[0].value in self.variables else ())
            self._outside.update(values if self._is_outside(operands[0]) else ())
        if any(map(self._is_active, operands)):
            self._active.update(x.value for x in results if x.dtype.kind in "fc")
        found = [c for x in operands for c in self._comparisons.get(x.value, ())]
        for own, other in (operands, operands[::-1]) if len(operands) == 2 else ():
            if op in _ORDERINGS and own.value in self._comparisons:
                found += [c._replace(bound=other) for c in self._comparisons[own.value]]
            is_exact = op in ("equal", "not_equal") and self._is_active(own)
            if is_exact or (op == "subtract" and own.value in self.variables):
                if not self._is_active(other) and self._may_be_kept(other):
                    found.append(_Comparison(own, other, is_exact))
        if found:
            self._comparisons |= dict.fromkeys(values, found[-_MAX_CARRIED:])
        if op == "guard" and any(map(_is_hit, found)) and not self._is_a_check():
            self.error = self.error or TraceError(
                f"{self.host.location()}: the function finds its variables equal to values from "
                f"outside the call, so it may use a result that has no derivative. {MEMO_REMEDY}."
            )

    def _is_active(self, x: Traced) -> bool:
        return x.value in self._active or x.value in self.variables

    def _is_outside(self, x: Traced) -> bool:
        is_read = x.value.name is not None or x.root.guard is not None
        is_read &= self.arguments.isdisjoint([x.value, x.root.value]) and not self._is_active(x)
        return x.dtype.kind in "fc" and (is_read or x.value in self._outside)

    def _may_be_kept(self, x: Traced) -> bool:
        """A Python float from outside has become a constant, so it is looked for by value."""
        if self._is_outside(x) or not x.fixed or x.dtype.kind != "f" or x.layout.size != 1:
            return self._is_outside(x)
        number, frames = x.example.item(), self.host.frames
        if any(frame.has_constant(number) for frame in frames):
            return False
        return any(type(item) is float and item == number for item in self.host.world.objects)

    def _is_a_check(self) -> bool:
        return bool(self.host.frames and self.host.frames[-1].may_raise_at_this_branch())


def _is_hit(comparison: _Comparison) -> bool:
    own, kept, is_exact, bound = comparison
    if is_exact:
        return own.layout.size == kept.layout.size > 0 and bool((own.example == kept.example).all())
    if bound is None or own.layout.size != kept.layout.size:
        return False
    with np.errstate(all="ignore"):
        limit = TOLERANCE * max(1.0, float(np.max(abs(kept.example), initial=0)))
        return bool(
            (abs(bound.example) <= limit).all() & (abs(own.example - kept.example) <= limit).all()
        )
