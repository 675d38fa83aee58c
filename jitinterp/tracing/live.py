"""Placeholder."""

from typing import Any

from .tracer import record
from .world import History


def run_live(function: Any, args: Any, kwargs: Any) -> Any:
    stop = record(function, args, kwargs, History()).stop
    assert stop is not None
    raise stop.__cause__ or NotImplementedError(stop.cause)
