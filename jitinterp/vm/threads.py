"""How many threads run large kernels. The workers themselves start when first needed."""

import operator
import os

import numpy as np

from ..version import __version__
from .cgroups import cpu_quotas
from .opcodes import MAX_THREADS, WORKER_WORDS, Pool

POOL = np.zeros(Pool.WORKERS + MAX_THREADS * WORKER_WORDS, np.int64)


def set_num_threads(n: int) -> None:
    """Use `n` threads, the caller among them, and at most 64. No result depends on it."""
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise TypeError(f"the number of threads must be an integer, not {n!r}")
    if n < 1:
        raise ValueError(f"the number of threads must be at least 1, not {n}")
    POOL[Pool.WANTED] = min(operator.index(n), MAX_THREADS)


def get_num_threads() -> int:
    """By default the least of this process's CPUs, its container's quota and OMP_NUM_THREADS."""
    return int(POOL[Pool.WANTED])


def _default() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cpus = min([cpus, *cpu_quotas()])
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cpus, int(limit)) if limit.isdecimal() and int(limit) else cpus


def _forget_workers() -> None:
    """A forked child has none of its parent's threads."""
    POOL[Pool.BUSY :] = 0


def _register_with_threadpoolctl() -> None:
    """It finds pools by way of loaded libraries. Ours has none, so it names NumPy's core."""
    try:
        from threadpoolctl import LibController, register
    except ImportError:  # it is not installed, or is older than 3.2
        return

    class Controller(LibController):  # type: ignore[misc]
        user_api = internal_api = "jitinterp"
        filename_prefixes = ("_multiarray_umath",)
        check_symbols = ("PyInit__multiarray_umath",)

        def get_num_threads(self) -> int:
            return get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            set_num_threads(num_threads if num_threads > 0 else _default())

        def get_version(self) -> str:
            return __version__

    register(Controller)


set_num_threads(_default())
_register_with_threadpoolctl()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
