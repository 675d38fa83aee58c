"""A list that a loop changes holds copies of its arrays. These checks keep that from showing.

Inside the trace such arrays are read-only. So it could only show in `is`, or to whoever gets the
same array twice when the trace ends.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...tracing.recording.recorder import current
from ...tracing.recording.stores import LISTED
from ...tracing.recording.traced import Traced
from ...tracing.stops import Unsupported
from .state import Loan

_CAUSE = "it keeps an array both in a list that a loop changes and by another name"


@dataclass
class Aliases:
    """What is known of the arrays of one list."""

    has_older: bool = False  # one that is also an input, is from before the loop, or is in twice
    has_named: bool = False  # one that a variable had too
    taken: dict[int, Traced] = field(default_factory=dict)  # those that were read, by id

    def note_put(self, x: Traced) -> None:
        root = x.root
        is_older = current().loop_depth > (root.region.loop_depth if root.region else 0)
        self.has_older |= is_older or root.guard is not None or root.why_read_only == LISTED
        root.why_read_only = LISTED

    def note_taken(self, x: Traced) -> None:
        x.root.why_read_only, self.taken[id(x.root)] = LISTED, x.root


def refuse_if(flag: Traced | bool) -> None:
    recorder = current()
    if isinstance(flag, Traced) and (recorder.is_unsure(flag) or not flag.example):
        recorder.require(flag, "an array in a list has no other name", expect=False)
    elif flag is not False:
        raise Unsupported(_CAUSE)


def check_identity_test(arrays: Sequence[Traced], lists: Sequence[Any]) -> None:
    refuse_if(any(id(x.root) in items.aliases.taken for x in arrays for items in lists))


def check_results(seen: Mapping[int, Any], lists: Sequence[Any], loans: Sequence[Loan]) -> None:
    """`seen` has all that the caller gets, `lists` are those with arrays, and `loans` are seen."""
    kept = [items for items in lists if id(items) in seen]
    listed = {id(x) for x in seen.values() if isinstance(x, Traced) and x.why_read_only == LISTED}
    refuse_if(len(listed) + bool(kept) > 1)
    for items in lists:
        aliases = items.aliases
        is_seen = id(items) in seen or not listed.isdisjoint(aliases.taken)
        if is_seen:
            refuse_if(aliases.has_older)
            refuse_if(items.has_lent_arrays)
        may_be_seen_twice = is_seen or listed or loans[1:] or aliases.has_older
        if (aliases.taken and may_be_seen_twice) or (aliases.has_named and is_seen):
            for loan in loans:
                refuse_if(loan.is_shared)
