"""The figures of a profile, apart from the ways of showing them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

from jitinterp_ir import Location

from .records import Event, OpInfo, OpProfile, Sample
from .stats import EMPTY, Stats

K = TypeVar("K")


@dataclass(frozen=True, repr=False)
class Summary:
    """Each series has one sample for each complete run. Times are in seconds."""

    title: str
    ops: tuple[OpProfile, ...]  # in the order of the program
    total: Stats = EMPTY
    types: Mapping[str, Stats] = field(default_factory=dict)  # of the sum of their ops' times
    lines: Mapping[Location, Stats] = field(default_factory=dict)
    peak_bytes: int = 0  # of the arrays that are live at once, apart from the arguments
    dropped: int = 0  # runs that did not complete, and are left out
    timer_cost: float = 0.0  # which is part of each call's time
    timeline: tuple[Event, ...] = ()  # of the last run
    notes: tuple[str, ...] = ()

    @classmethod
    def of_run(
        cls, title: str, program: Sequence[OpInfo], total: float, samples: Mapping[int, Sample]
    ) -> Self:
        types: dict[str, float] = defaultdict(float)
        lines: dict[Location, float] = defaultdict(float)
        for number, info in enumerate(program):
            time = samples[number].time if number in samples else 0.0
            types[info.type] += time
            for line, share in info.lines:
                lines[line] += share * time
        return cls(
            title,
            tuple(OpProfile.of(info, samples.get(k)) for k, info in enumerate(program)),
            Stats.of(total),
            {name: Stats.of(time) for name, time in types.items()},
            {line: Stats.of(time) for line, time in lines.items()},
        )

    @classmethod
    def of_no_run(cls, title: str, program: Sequence[OpInfo]) -> Self:
        return cls(title, tuple(map(OpProfile, program)))

    def __add__(self, other: Summary) -> Self:
        """The report of both sets of runs."""
        if not isinstance(other, Summary):
            return NotImplemented
        if (self.title, [op.info for op in self.ops]) != (
            other.title,
            [op.info for op in other.ops],
        ):
            raise ValueError(
                f"the profiles of {self.title} and {other.title} are of different programs"
            )
        return replace(
            self,
            ops=tuple(a + b for a, b in zip(self.ops, other.ops, strict=True)),
            total=self.total + other.total,
            types=_merged(self.types, other.types),
            lines=_merged(self.lines, other.lines),
            peak_bytes=max(self.peak_bytes, other.peak_bytes),
            dropped=self.dropped + other.dropped,
            timer_cost=max(self.timer_cost, other.timer_cost),
            timeline=other.timeline or self.timeline,
            notes=tuple(dict.fromkeys(self.notes + other.notes)),
        )

    @property
    def type_counts(self) -> Mapping[str, int]:
        return Counter(op.info.type for op in self.ops)

    @property
    def line_bytes(self) -> Mapping[Location, float]:
        """The bytes of outputs in a run, shared among an op's lines as its time is."""
        found: dict[Location, float] = defaultdict(float)
        for op in self.ops:
            for line, share in op.info.lines:
                found[line] += share * op.output_bytes.mean
        return dict(found)

    @property
    def order(self) -> list[int]:
        """The numbers of the ops that ran, by their mean start."""
        ran = (k for k, op in enumerate(self.ops) if op.start.count)
        return sorted(ran, key=lambda k: self.ops[k].start.mean)

    @property
    def edges(self) -> list[tuple[int, int]]:
        return [(earlier, k) for k, op in enumerate(self.ops) for earlier in op.info.follows]

    @property
    def critical_path(self) -> list[int]:
        """The chain of dependent ops whose mean times add up to the most."""
        lengths: list[float] = []
        before: list[int | None] = []
        for op in self.ops:
            before.append(last := max(op.info.follows, key=lengths.__getitem__, default=None))
            lengths.append(op.time.mean + (0.0 if last is None else lengths[last]))
        path, last = [], max(range(len(lengths)), key=lengths.__getitem__, default=None)
        while last is not None:
            path.append(last)
            last = before[last]
        return path[::-1]


def _merged(a: Mapping[K, Stats], b: Mapping[K, Stats]) -> dict[K, Stats]:
    return {key: a.get(key, EMPTY) + b.get(key, EMPTY) for key in {**a, **b}}
