"""Numbers as people read them: three significant digits, and a unit."""

import math
from collections.abc import Sequence


def seconds(time: float) -> str:
    """As in `850 ns`, `12.5 µs` and `3.00 s`."""
    return _scaled(time * 1e9, ("ns", "µs", "ms", "s")) if time else "0 s"


def size(count: float) -> str:
    """As in `96 B` and `1.50 MB`. A kilobyte has 1,000 bytes, as it does in GB/s."""
    return _scaled(count, ("B", "kB", "MB", "GB", "TB"))


def _scaled(value: float, units: Sequence[str]) -> str:
    """`value` is in the first unit, which has no fractions. Each is 1,000 of the one before."""
    if not math.isfinite(value):
        return "-"
    step = 0
    while abs(value) >= 999.5 and step < len(units) - 1:
        value, step = value / 1000, step + 1
    decimals = 0 if step == 0 or abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2
    return f"{value:.{decimals}f} {units[step]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
