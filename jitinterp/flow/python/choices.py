"""Which loops and branches a trace keeps as such. All of it rests on counts, and none on a clock.

A short loop is unrolled, since its passes then fuse and its index is a constant. A branch outside
a loop is a guard, since only the path that is taken then needs to be traced.
"""

from dataclasses import dataclass, field
from typing import TypeAlias

from ...tracing.stops import Unsupported
from .patterns import Pattern

Site: TypeAlias = tuple[int, int]  # the id of a code object, and a position in it

ALWAYS_UNROLLED = 3  # passes, even if they branch on values
MAX_UNROLLED = 16  # passes of one loop
MAX_UNROLLED_NEST = 64  # passes of the innermost of several loops, in all
MAX_UNROLLED_WHEN_RELUCTANT = 200  # where the graph itself is wanted, or is differentiated
MAX_UNROLLED_COST = 6000  # as `Budget.spent` counts, if Python could run the loop instead
UNKNOWN_COUNT = 1024  # the passes to expect of a loop that does not say


class Retrace(BaseException):
    """The choices have changed, and the trace must start again."""


@dataclass
class Choices:
    is_enabled: bool = True  # or else every loop is unrolled, and every branch is a guard
    is_reluctant: bool = False
    may_unroll: bool = True  # all of them, if the trace stops
    may_split: bool = False  # so Python can run a loop, and call compiled code in each pass
    is_last_resort: bool = False  # structure has failed, and a long unrolling is not worth a try
    is_thrifty: bool = False  # see `Budget`
    merges_branches: bool = False  # outside loops too
    runs_regions: bool = False  # while tracing, since the code after them needs their values
    room: int = 1  # a factor on the items that a list is expected to get
    # What earlier attempts at this trace have found out.
    rolled: set[Site] = field(default_factory=set)
    unrolled: dict[Site, Unsupported] = field(default_factory=dict)  # each with the reason
    guarded: set[Site] = field(default_factory=set)  # branches whose paths do not merge
    as_python: set[Site] = field(default_factory=set)  # calls of `cond`, `while_loop` and `scan`
    consumed: set[int] = field(default_factory=set)  # generators, by their code's id
    items: dict[Site, Pattern] = field(default_factory=dict)  # of the lists that loops change
    capacities: dict[Site, int] = field(default_factory=dict)
