"""Lets calls go straight to the plain function, while the search for a trace keeps ending there.

A search runs the guards of each trace in Python, and may trace again. That costs many plain calls.
"""

ERRORS_BEFORE_SKIPPING = 50
MISSES_BEFORE_SKIPPING = 4
MAX_SKIPS = 1024


class Backoff:
    """It sees only the calls that no native program has served."""

    def __init__(self) -> None:
        self.errors = 0  # in a row
        self._misses = self._skips = 0

    def skips(self) -> bool:
        if self._skips:
            self._skips -= 1
            return True
        return self.errors >= ERRORS_BEFORE_SKIPPING

    def note_futile_search(self) -> None:
        """Each doubles the calls until the next."""
        self._misses += 1
        if self._misses > MISSES_BEFORE_SKIPPING:
            self._skips = min(1 << min(self._misses - MISSES_BEFORE_SKIPPING, 32), MAX_SKIPS)

    def reset(self) -> None:
        self.errors = self._misses = self._skips = 0
