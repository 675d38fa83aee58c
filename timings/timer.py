"""An interleaved timer, for calls that take anything from 100 ns to a second."""

import statistics
import time
import timeit
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

Key = TypeVar("Key")

UNROLL = 10
UNROLL_BELOW_SECONDS = 20e-6
GLANCE_SECONDS = 0.012  # more than a tick, at which other threads' time is counted
LONGEST_WAIT_IN_GLANCES = 50


@dataclass(frozen=True)
class Call:
    """`function(*arguments)`, inside `statement` if it takes more than that to finish the work."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    statement: str = "{call}"

    def __call__(self) -> Any:
        return self.function(*self.arguments)


class Loop:
    """Repeats a Call with as little as possible around it.

    The loop is generated source over local variables: a lambda or `*arguments` would add a good
    part of the fastest calls' time.
    """

    def __init__(self, call: Call) -> None:
        self.call = call
        self.compile(copies=1)
        self.run_for(0.01)  # The first calls may compile, so they say nothing about speed.
        if self.run_for(0.01) < UNROLL_BELOW_SECONDS:
            self.compile(copies=UNROLL)

    def compile(self, copies: int) -> None:
        names = ", ".join(f"a{i}" for i in range(len(self.call.arguments)))
        line = self.call.statement.format(call=f"f({names})")
        self.copies = copies
        self.timer = timeit.Timer(
            "\n".join([line] * copies),
            setup=f"f = call.function; [{names}] = call.arguments",
            globals={"call": self.call},
        )

    def run_for(self, seconds: float) -> float:
        """Call for at least this long, and return the seconds a call."""
        elapsed, done = 0.0, 0
        while elapsed < seconds:
            # Batches grow, so that the clock is read only a few times.
            batch = max(1, done // 2)
            elapsed += self.timer.timeit(batch)
            done += batch
        return elapsed / (done * self.copies)


def wait_until_idle() -> None:
    """Thread pools spin for a while after their work: OpenBLAS's for about 0.1 s."""
    for _ in range(LONGEST_WAIT_IN_GLANCES):
        before = time.process_time()
        time.sleep(GLANCE_SECONDS)
        if time.process_time() - before < 0.1 * GLANCE_SECONDS:
            return


def interleave(calls: Mapping[Key, Call], *, rounds: int, sample: float) -> dict[Key, float]:
    """Each call's median seconds over `rounds` samples that last `sample` seconds.

    The calls take turns, so a machine that speeds up or slows down affects them all alike. Each
    starts only once the threads of the one before have gone idle.
    """
    loops = [(key, Loop(call)) for key, call in calls.items()]
    samples: dict[Key, list[float]] = {key: [] for key in calls}
    for _ in range(rounds):
        for key, loop in loops:
            wait_until_idle()
            loop.run_for(sample / 2)  # Wake its threads and refill the caches.
            samples[key].append(loop.run_for(sample))
        loops.reverse()  # so that none always runs after the same neighbour
    return {key: statistics.median(times) for key, times in samples.items()}
