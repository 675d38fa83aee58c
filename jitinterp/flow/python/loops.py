"""Traces a loop's body for all its passes at once, and records a `while` node.

The body is traced again until the pattern of each slot covers what the body leaves in it. The node
carries those slots, the outer arrays that the body writes, a counter, and the rank at which the
frame goes on: that of the next pass, or of a `break` or a `return`.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...surface.core import INT64, op
from ...surface.numpy.changing_indices import calculate
from ...tracing.recording.counted import Counted
from ...tracing.recording.region import Region
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import NeedsPeeling, Unsupported
from .branches import holds, joined
from .merging import (
    RESULT,
    Path,
    StructuredHost,
    Subgraph,
    arrays_in,
    at_end_of,
    contents,
    dense_example,
    give_contents,
    record_node,
    surviving,
    trace_path,
)
from .packing import has_packed, is_an_object, packed, sole_references
from .patterns import (
    ABSENT,
    Leaf,
    Pattern,
    Same,
    as_leaf,
    filled,
    flatten,
    leaf_of,
    scalar,
    types_of,
    unflatten,
)
from .rotations import Rotation
from .state import LOCALS, Loan, Slot, Snapshot

MAX_ROUNDS = 8


class WritesBorrowed(NeedsPeeling):
    """The first pass writes, through a variable that the loop rebinds, to an array from before."""

    def __init__(self) -> None:
        super().__init__("a loop rebinds and writes an array that has other names", "Copy it first")


class Loop(NamedTuple):
    """`run_pass(item)` gives the rank at which the frame goes on, which is `again` to repeat."""

    counted: Counted | None  # for a `for` loop
    run_pass: Callable[[Any], int | Traced]
    again: int
    assigned: list[int]  # the locals that the body assigns


@dataclass
class _Carry:
    patterns: dict[Slot, Pattern] = field(default_factory=dict)
    roots: list[Traced] = field(default_factory=list)
    sources: dict[int, Traced] = field(default_factory=dict)  # of its loans


def roll(host: StructuredHost, loop: Loop) -> tuple[int | Traced, Traced]:
    """The rank at which the frame goes on, and the passes. `again` is for a `for` that ran out."""
    host.recorder.loop_depth += 1
    try:
        return _Roller(host, loop).roll()
    finally:
        host.recorder.loop_depth -= 1


class _Roller:
    def __init__(self, host: StructuredHost, loop: Loop) -> None:
        self.host, self.loop, self.recorder = host, loop, host.recorder
        self.snapshot, self.carry = Snapshot(host.frames, host.world.pending), _Carry()
        self.entry = Path(Region(), host.ownership())
        self.entry.may_move = sole_references(self.entry.ownership, host.frames)
        self.replaced: set[Slot] = set()  # those that a pass leaves with a new container
        self.live = host.frames[-1].live_locals(ABSENT)
        self.parameters: list[Traced] = []
        self.given: dict[Slot, Any] = {}
        self.rotation: Rotation | None = None

    def initial(self, slot: Slot) -> Any:
        if slot == RESULT:
            return self.loop.again
        first = self.live[slot[1]] if slot[0] == LOCALS else self.snapshot.before(slot)
        return packed(first, self.entry.may_move) if slot in self.replaced else first

    def roll(self) -> tuple[int | Traced, Traced]:
        origins = self.entry.origins(self.snapshot)
        for slot in ((LOCALS, index) for index in self.loop.assigned):  # this saves a round
            leaf = as_leaf(Same(self.initial(slot)), origins)
            if leaf and leaf.form is not Form.ARRAY:
                self.carry.patterns[slot] = (leaf,)
        for _ in range(MAX_ROUNDS):
            start = self.starting_values()
            path = trace_path(self.host, self.snapshot, lambda start=start: self.run_pass(start))  # type: ignore[misc]
            if not self.widen(path):
                self.check_loans(path)
                return self.record(start, path)
        raise Unsupported("the variables of a loop keep changing their types")

    def starting_values(self, borrowed: Collection[Slot] = ()) -> list[Traced]:
        """The counter, the slots and the written arrays."""
        counted, origins = self.loop.counted, self.entry.origins(self.snapshot)
        values = [scalar(counted.done if counted else 0, INT64)]
        for slot, pattern in self.carry.patterns.items():
            values += filled(
                flatten(
                    self.initial(slot),
                    pattern,
                    origins._replace(shared=lambda x: False) if slot in borrowed else origins,
                ),
                types_of(pattern),
            )
        return [*values, *map(contents, self.carry.roots)]

    def install(self, values: list[Traced]) -> int | Traced:
        """Put the carry in the state, and return its rank."""
        remaining, self.given = iter(values[1:]), {RESULT: self.loop.again}
        for slot, pattern in self.carry.patterns.items():
            item = unflatten(pattern, remaining, self.lend)
            self.given[slot] = packed(item, lambda x: not self.snapshot.is_old(x))
            if slot != RESULT:
                self.snapshot.assign(slot, item)
        for root, crossed in zip(self.carry.roots, remaining, strict=True):
            give_contents(self.host, root, crossed)
        rank: int | Traced = self.given[RESULT]
        return rank

    def lend(self, array: Traced, is_shared: Traced) -> None:
        self.host.loans.append(Loan(array, is_shared, self.carry.sources))

    def placeholders(self, start: list[Traced]) -> list[Traced]:
        recorder, made = self.recorder, []
        for x in start:
            made.append(
                Traced(recorder.builder.placeholder(x.value.type), dense_example(x), Form.ARRAY)
            )
            made[-1].region = recorder.region
            recorder.guesses.add(made[-1].value)
        return made

    def run_pass(self, start: list[Traced]) -> int | Traced:
        counted, self.parameters = self.loop.counted, self.placeholders(start)
        self.install(self.parameters)
        if counted is None:
            return self.loop.run_pass(None)
        # A pass in the middle makes the best example: its slices are neither empty nor whole.
        count, counter = counted.count(), self.parameters[0]
        middle = max(counted.done, int(count.example if isinstance(count, Traced) else count) // 2)
        counter.set(counter.value, np.array(middle, INT64), False)
        return self.loop.run_pass(counted.item(counter.in_form(Form.PYTHON)))

    def final(self, path: Path, slot: Slot) -> Any:
        return path.changes[slot] if slot in path.changes else self.snapshot.before(slot)

    def widen(self, path: Path) -> bool:
        """Make the carry cover what the pass has left. Returns whether that changed it."""
        carry, snapshot = self.carry, self.snapshot
        before = dict(carry.patterns), len(carry.roots), len(carry.sources)
        for slot, last in path.changes.items():
            self.replaced.update([slot] * has_packed(last))
            first, known = self.initial(slot), carry.patterns.get(slot, ())
            if has_packed(last) and is_an_object(first):
                raise NeedsPeeling(
                    "a loop replaces an object that has other names", "Copy it first"
                )
            if last is ABSENT or (last is first and not known):
                continue
            pattern = joined(snapshot, [(first, self.entry), (last, path)], known)
            if types_of(pattern) or first is ABSENT:
                carry.patterns[slot] = pattern
        for slot in carry.patterns:
            for each, item in ((self.entry, self.initial(slot)), (path, self.final(path, slot))):
                for x in (x for x in arrays_in(item) if not holds(carry.patterns[slot], x)):
                    found = each.ownership.sources(x).items()
                    carry.sources |= {key: root for key, root in found if snapshot.is_old(root)}
        roots = surviving([path], lambda path, root: False)
        carry.roots = list({id(root): root for root in (*carry.roots, *roots)}.values())
        new = (
            pattern for slot, pattern in carry.patterns.items() if pattern != before[0].get(slot)
        )
        if any(kind.shape for pattern in new for kind in types_of(pattern)):
            carry.roots = []  # the writes may now go to the arrays that the slots carry
        return before != (carry.patterns, len(carry.roots), len(carry.sources))

    def check_loans(self, path: Path) -> None:
        """The guard on a loan would fail in some pass, if the loop starts with that loan."""
        slots = [slot for slot in self.given if any(True for _ in arrays_in(self.given[slot]))]
        first = {slot: self.initial(slot) for slot in slots}
        self.rotation = Rotation.find(first, self.given, {s: self.final(path, s) for s in slots})
        turning = self.rotation.arrays if self.rotation else {}

        def is_written(slot: Slot) -> bool:
            return any(
                x.version for x in arrays_in(self.given[slot]) if not self.snapshot.is_old(x)
            )

        def is_lent(slot: Slot) -> bool:
            return any(self.entry.ownership.shared(x) is True for x in arrays_in(first[slot]))

        if not (any(map(is_written, turning)) and any(map(is_lent, turning))):
            self.rotation, turning = None, {}
        others = [slot for slot in slots if slot not in turning]
        if any(is_written(slot) and is_lent(slot) for slot in others):
            raise WritesBorrowed
        if turning and not self.are_only_borrowed(path, list(turning.values()), others):
            raise WritesBorrowed

    def are_only_borrowed(self, path: Path, arrays: list[Traced], others: list[Slot]) -> bool:
        """Whether the body reaches these arrays by no other way than the rotating slots."""
        loose = (option for slot in others for option in self.carry.patterns[slot])
        if any(isinstance(option, Leaf) and option.may_be_shared for option in loose):
            return False
        if len({leaf_of(x) for x in arrays}) > 1 or any(
            x.why_read_only or id(x) in path.written for x in arrays
        ):
            return False
        known = (
            x for x in self.entry.ownership.references.objects.values() if isinstance(x, Traced)
        )
        aliases = {x.value for x in (*known, *arrays) if any(x.root is array for array in arrays)}
        return not any(aliases.intersection(node.inputs) for node in path.nodes)

    def record(self, start: list[Traced], path: Path) -> tuple[int | Traced, Traced]:
        host, carry, origins = self.host, self.carry, path.origins(self.snapshot)
        parameters = [x.value for x in self.parameters]
        with at_end_of(host, path):
            values: list[Traced | None] = [calculate("add", self.parameters[0], 1)]
            for slot, pattern in carry.patterns.items():
                values += flatten(self.final(path, slot), pattern, origins)
            values += map(contents, carry.roots)
            ends = [
                old if new is None else new
                for new, old in zip(values, self.parameters, strict=True)
            ]
            body = Subgraph.ending(host, path.nodes, parameters, ends)
        tests: list[Subgraph] = []
        tested = trace_path(host, self.snapshot, lambda: tests.append(self.test(start)))
        tests[0].nodes = tested.nodes
        if self.rotation:  # the body has these arrays to itself, so its guards on loans hold
            start = self.starting_values(self.rotation.arrays)
        results = record_node(host, "while", start, {"test": tests[0], "body": body})
        loans, rank = len(host.loans), self.install(results)
        if self.rotation:
            del host.loans[loans:]
            count = self.loop.counted.count() if self.loop.counted else None
            passes = (
                max(count, 0)
                if isinstance(count, int) and not isinstance(rank, Traced)
                else results[0]
            )
            for slot, item in self.rotation.give_back(host, self.given, passes).items():
                self.snapshot.assign(slot, item)
        return rank, results[0]

    def test(self, start: list[Traced]) -> Subgraph:
        parameters, loop = self.placeholders(start), self.loop
        values = [x.value for x in parameters]
        rank = self.install(parameters)
        conditions = [calculate("equal", rank, loop.again)] if isinstance(rank, Traced) else []
        if loop.counted:
            conditions.append(calculate("less", parameters[0], loop.counted.count()))
        if not conditions:
            raise Unsupported("nothing in a loop can end it")
        goes_on = op("logical_and", *conditions) if conditions[1:] else conditions[0]
        return Subgraph.ending(self.host, [], values, [goes_on])
