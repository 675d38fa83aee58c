"""Gives a generator's numbers back when a run that drew them is dropped.

No other thread may draw between the run's first draw and its end, or going back would repeat that
thread's numbers. So the run holds the generator's own lock, which NumPy's draws take too.
"""

import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from .samplers import spare_normal_offset

_BIT_GENERATORS = [vars(np.random)[x] for x in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")]
# Two threads may want two generators in opposite orders. One that waits this long drops its run.
PATIENCE_SECONDS = 2.0


class Lease:
    """The generator's state at the start. The lock is held until this object is freed."""

    # The finaliser is the lock's own C method: in Python code a signal could skip the release.
    __slots__ = ("__del__", "generator", "state")
    __del__: Callable[[], None]

    def __init__(self, generator: Any) -> None:
        lock = (generator._bit_generator if _is_legacy(generator) else generator.bit_generator).lock
        if not lock.acquire(timeout=PATIENCE_SECONDS):
            self.__del__ = tuple  # type: ignore[assignment]
            raise TimeoutError("another thread holds the generator")
        self.__del__ = lock.release
        self.generator, self.state = generator, state_of(generator)

    def restore(self) -> None:
        put_back(self.generator, self.state)


def state_words(generator: Any) -> tuple[range, range] | None:
    """Where its bit generator, and then the generator itself, keep all their state.

    With these the native loop takes a lease by itself. None is for a class that is not NumPy's.
    """
    kind, word = type(generator._bit_generator), 8
    spare = spare_normal_offset() // word if _is_legacy(generator) else 0
    if kind not in _BIT_GENERATORS or (_is_legacy(generator) and not spare):
        return None
    own = range(np.random.BitGenerator.__basicsize__ // word, kind.__basicsize__ // word)
    return own, range(spare, spare + 2 * bool(spare))


def position(generator: Any) -> bytes:
    """Equal for two generators that will give the same numbers."""
    return pickle.dumps(state_of(generator))


def _is_legacy(generator: Any) -> bool:
    return hasattr(generator, "get_state")  # a RandomState, which also caches a normal draw


def state_of(generator: Any) -> Any:
    if _is_legacy(generator):
        return generator.get_state(legacy=False)
    return generator.bit_generator.state


def put_back(generator: Any, state: Any) -> None:
    if _is_legacy(generator):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state
