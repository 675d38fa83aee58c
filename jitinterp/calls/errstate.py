"""Which floating-point errors the caller has asked to hear of."""

from typing import Any, NamedTuple

import numpy as np

# NumPy's own flag for each kind of error.
FLAGS = {"divide": 1, "over": 2, "under": 4, "invalid": 8}


class Watch(NamedTuple):
    """What a trace assumes about errors."""

    flags: int  # as `watched` gives them
    filtered: int | None  # as `filters.raising` gives them, or None if filters are not heeded


def watched(filtered: int = 0) -> int:
    """The flags of the errors that do more than warn. A warning of a `filtered` kind raises."""
    modes = {FLAGS[kind]: mode for kind, mode in np.geterr().items() if mode != "ignore"}
    return sum(flag for flag, mode in modes.items() if mode != "warn" or flag & filtered)


def raising(flags: int) -> np.errstate:
    """Raise on these errors and say nothing of others, so that a second run doubles nothing."""
    modes: Any = {kind: "raise" if flags & flag else "ignore" for kind, flag in FLAGS.items()}
    return np.errstate(**modes)
