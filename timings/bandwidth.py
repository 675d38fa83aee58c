"""A plain copy on all cores, as the yardstick for workloads that are bound by memory."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import jitinterp
from timer import Call

_THREADS = jitinterp.get_num_threads()
_POOL = ThreadPoolExecutor(_THREADS)


def least_traffic(item: Any) -> int:
    """The bytes of the arrays in `item`: each is read or written at least once."""
    if isinstance(item, tuple | list):
        return sum(map(least_traffic, item))
    return int(item.nbytes) if isinstance(item, np.ndarray) else 0


def copy_with(traffic: int) -> Call:
    """Reads and writes this many bytes in all, so that the caches help it as much as a workload."""
    share = max(1, traffic // (2 * _THREADS))
    mine, *others = [(np.ones(share, np.uint8), np.ones(share, np.uint8)) for _ in range(_THREADS)]

    def copy() -> None:
        running = [_POOL.submit(np.copyto, *pair) for pair in others]
        np.copyto(*mine)
        for future in running:
            future.result()

    return Call(copy, ())
