"""Which floating-point errors the caller has asked to hear of."""

from typing import Any

import numpy as np

# NumPy's own flag for each kind of error.
FLAGS = {"divide": 1, "over": 2, "under": 4, "invalid": 8}


def watched() -> int:
    """The flags of the errors that do more than warn."""
    return sum(FLAGS[kind] for kind, mode in np.geterr().items() if mode not in ("ignore", "warn"))


def raising(flags: int) -> np.errstate:
    """Raise on these errors and say nothing of others, so that a second run doubles nothing."""
    modes: Any = {kind: "raise" if flags & flag else "ignore" for kind, flag in FLAGS.items()}
    return np.errstate(**modes)
