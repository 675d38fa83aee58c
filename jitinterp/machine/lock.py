"""Lets go of the compile lock while a user's code runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .loader import LOCK


@contextmanager
def unlocked() -> Iterator[None]:
    """Release LOCK, however many times this thread holds it, as `threading.Condition` does."""
    lock: Any = LOCK
    state = lock._release_save() if lock._is_owned() else None
    try:
        yield
    finally:
        if state is not None:
            lock._acquire_restore(state)
