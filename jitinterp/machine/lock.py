"""The one lock around tracing, compiling and linking."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# A fork waits for it, or the child would inherit it, and numba's own lock, held by a thread that it
# does not have.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire,
        after_in_parent=LOCK.release,
        after_in_child=LOCK._at_fork_reinit,  # type: ignore[attr-defined]
    )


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
