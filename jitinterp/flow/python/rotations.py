"""Variables that take turns with arrays from before a loop, as in `old, new = new, old`.

If the loop also writes to those arrays, each must end up with what was written to it, and each
variable must be the very array that it would be. So the loop borrows the arrays' contents, and
gives them back by the number of passes.
"""

from collections.abc import Mapping
from typing import Any

from ...surface.core import op
from ...surface.numpy.changing_indices import calculate
from ...tracing.recording.traced import Form, Traced
from .merging import StructuredHost, contents, give_contents
from .patterns import Variant
from .state import Slot


class Rotation:
    def __init__(self, sources: Mapping[Slot, Slot], arrays: Mapping[Slot, Traced]) -> None:
        """In each pass a slot gets what its source had. `arrays` are what they start with."""
        self.sources, self.arrays = sources, arrays
        self.turns = [dict(arrays)]  # for each number of passes, the array in each slot
        turn = self._after(arrays)
        while any(x is not arrays[slot] for slot, x in turn.items()):
            self.turns.append(turn)
            turn = self._after(turn)

    def _after(self, turn: Mapping[Slot, Traced]) -> dict[Slot, Traced]:
        return {slot: turn[source] for slot, source in self.sources.items()}

    @classmethod
    def find(
        cls, first: Mapping[Slot, Any], given: Mapping[Slot, Any], last: Mapping[Slot, Any]
    ) -> "Rotation | None":
        """The slots' values before the loop, at the start of a pass and at its end."""
        slots = [
            s
            for s, x in first.items()
            if isinstance(x, Traced) and x.form is Form.ARRAY and not x.view
        ]
        sources = {slot: other for slot in slots for other in slots if last[slot] is given[other]}
        arrays = {slot: first[slot] for slot in sources}
        is_closed = len(sources) > 1 and set(sources.values()) == set(sources)
        return (
            cls(sources, arrays)
            if is_closed and len(set(map(id, arrays.values()))) == len(arrays)
            else None
        )

    def give_back(
        self, host: StructuredHost, results: Mapping[Slot, Traced], passes: int | Traced
    ) -> dict[Slot, Any]:
        """Returns what each slot holds after the loop."""
        phase = calculate("remainder", passes, len(self.turns)).in_form(Form.SCALAR)
        turns = (
            {int(phase.example): self.turns[int(phase.example)]}
            if phase.fixed
            else dict(enumerate(self.turns))
        )
        for array in self.arrays.values():
            holders = {
                k: next(s for s, x in turn.items() if x is array) for k, turn in turns.items()
            }
            (_, slot), *others = holders.items()
            value = contents(results[slot])
            for k, slot in others:
                value = op("where", calculate("equal", phase, k), contents(results[slot]), value)
            if array.guard is not None:
                host.recorder.before_outside_write(array)
            host.recorder.before_write(array)
            give_contents(host, array, value)
        options = {slot: tuple(turn[slot] for turn in turns.values()) for slot in self.arrays}
        return {
            slot: Variant(phase, each) if each[1:] else each[0] for slot, each in options.items()
        }
