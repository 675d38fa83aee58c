"""Statistics of a series that take constant memory, and merge."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Stats:
    """Of no samples, the mean and the variance are 0. The variance is the population's."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0  # of the distances from the mean, summed
    minimum: float = math.inf
    maximum: float = -math.inf

    @staticmethod
    def of(sample: float) -> Stats:
        return Stats(1, sample, 0.0, sample, sample)

    def __add__(self, other: Stats) -> Stats:
        """Chan, Golub and LeVeque's update, which no large mean can upset."""
        if not (self.count and other.count):
            return self if self.count else other
        count, gap = self.count + other.count, other.mean - self.mean
        return Stats(
            count,
            self.mean + gap * other.count / count,
            self.squares + other.squares + gap * gap * self.count * other.count / count,
            min(self.minimum, other.minimum),
            max(self.maximum, other.maximum),
        )

    @property
    def variance(self) -> float:
        return self.squares / self.count if self.count else 0.0

    @property
    def std(self) -> float:
        return math.sqrt(self.variance)


EMPTY = Stats()
