"""Which of NumPy's warnings the caller's filters may turn into errors.

The answer is a set of flags. It errs towards "may", which costs speed and never an answer.
"""

import re
import sys
import warnings
from functools import cache, lru_cache
from typing import Any

import numpy as np

from .errstate import FLAGS

STATISTICS = 16  # the RuntimeWarnings that are not floating-point errors
_CATEGORIES: dict[type[Warning], int] = {
    np.exceptions.ComplexWarning: 32,
    DeprecationWarning: 64,
    **dict.fromkeys([FutureWarning, UserWarning, np.exceptions.VisibleDeprecationWarning], 128),
}
_ERRORS = {1: "divide by zero", 2: "overflow", 4: "underflow", 8: "invalid value"}
_STATISTICS = (
    *("Mean of empty slice", "Mean of empty slice.", "Degrees of freedom <= 0 for slice."),
    *("All-NaN slice encountered", "All-NaN axis encountered"),
)

# The filters as they last were, and their flags. The native loop compares the two lists, and calls
# `raising` only if they differ. The flags are below 256, so that they compare by identity.
LAST_SEEN: list[Any] = [[None], 0]
IS_PER_CONTEXT = bool(getattr(sys.flags, "context_aware_warnings", False))


def raising() -> int:
    filters: list[Any] = list(
        vars(warnings)["_get_filters"]() if IS_PER_CONTEXT else warnings.filters
    )
    flags = _flags(tuple(filters))
    LAST_SEEN[:] = [None] if IS_PER_CONTEXT else filters, flags
    return flags


def flag_of(category: type) -> int:
    """The flag for a warning that is not a floating-point error."""
    flags = (_CATEGORIES.get(base) for base in category.__mro__)
    return next(filter(None, flags), STATISTICS if issubclass(category, RuntimeWarning) else 0)


@lru_cache(maxsize=32)
def _flags(filters: tuple[Any, ...]) -> int:
    flags = 0
    for action, message, category, module, line in reversed(filters):  # the first one wins
        if action == "error":
            flags |= _covered(category, message)
        elif message is None and module is None and not line:
            spared = {flag for kind, flag in _CATEGORIES.items() if not _is_under(kind, category)}
            flags &= ~_covered(category, None) | sum(spared)  # categories may share a flag
    return flags


def _is_under(kind: type, category: type | tuple[type, ...]) -> bool:
    """`issubclass` would ask the tracer's own filter, which takes that for a warning."""
    return not set(kind.__mro__).isdisjoint(category if type(category) is tuple else [category])


def _covered(category: type | tuple[type, ...], message: re.Pattern[str] | str | None) -> int:
    flags = sum({flag for kind, flag in _CATEGORIES.items() if _is_under(kind, category)})
    if _is_under(RuntimeWarning, category):
        flags |= sum(flag for flag in (*FLAGS.values(), STATISTICS) if _may_match(message, flag))
    return flags


def _may_match(message: re.Pattern[str] | str | None, flag: int) -> bool:
    if not isinstance(message, re.Pattern):
        return True
    if flag == STATISTICS:
        return any(map(message.match, _STATISTICS))
    start = f"{_ERRORS[flag]} encountered in "
    names_a_ufunc = message.pattern.lower().replace("\\", "").startswith(start)
    return names_a_ufunc or any(message.match(start + name) for name in _operations())


@cache
def _operations() -> list[str]:
    ufuncs = [item.__name__ for item in vars(np).values() if isinstance(item, np.ufunc)]
    others = ["cast", "reduce", "reduceat", "accumulate", "dot", "clip", "det", "slogdet"]
    return [*ufuncs, *(f"scalar {name}" for name in ufuncs), *others]
