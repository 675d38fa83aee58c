"""What a profile is made of. Times are in seconds, and count from the start of their run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from jitinterp_ir import Location

from .stats import EMPTY, Stats


class OpInfo(NamedTuple):
    """What is known of an op without running it. Two programs are the same if these are."""

    name: str  # a kernel's lists the ops that were fused into it
    type: str
    lines: tuple[tuple[Location, float], ...] = ()  # each with its estimated share of the time
    follows: tuple[int, ...] = ()  # the earlier ops that it depends on


class Event(NamedTuple):
    """A stretch of time in one op. In a compiled loop it goes from the first call to the last."""

    op: int
    start: float
    end: float
    thread: str


class Sample(NamedTuple):
    """One op in one run. The bytes are for all its calls."""

    start: float
    end: float
    time: float
    calls: int
    output_bytes: int
    moved_bytes: int  # read and written, if that is known
    threads: frozenset[str]

    def joined(self, other: Sample) -> Sample:
        """With further calls in the same run."""
        sums: list[Any] = [a + b for a, b in zip(self[2:-1], other[2:-1], strict=True)]
        span = min(self.start, other.start), max(self.end, other.end)
        return Sample._make([*span, *sums, self.threads | other.threads])


@dataclass(frozen=True)
class OpProfile:
    """An op over all runs. `start` and `end` leave out the runs that did not reach it."""

    info: OpInfo
    time: Stats = EMPTY
    start: Stats = EMPTY
    end: Stats = EMPTY
    calls: Stats = EMPTY
    output_bytes: Stats = EMPTY
    moved_bytes: Stats = EMPTY
    threads: frozenset[str] = frozenset()

    @staticmethod
    def of(info: OpInfo, sample: Sample | None) -> OpProfile:
        if sample is None:
            zero = Stats.of(0.0)
            return OpProfile(info, zero, EMPTY, EMPTY, zero, zero, zero)
        start, end, time, calls, output_bytes, moved_bytes = map(Stats.of, sample[:-1])
        return OpProfile(info, time, start, end, calls, output_bytes, moved_bytes, sample.threads)

    def __add__(self, other: OpProfile) -> OpProfile:
        return OpProfile(
            self.info,
            self.time + other.time,
            self.start + other.start,
            self.end + other.end,
            self.calls + other.calls,
            self.output_bytes + other.output_bytes,
            self.moved_bytes + other.moved_bytes,
            self.threads | other.threads,
        )

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def gigabytes_per_second(self) -> float | None:
        is_known = self.moved_bytes.mean and self.time.mean
        return self.moved_bytes.mean / self.time.mean / 1e9 if is_known else None
