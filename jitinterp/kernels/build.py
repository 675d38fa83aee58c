"""Turns a kernel's source into a function pointer."""

from typing import Any

from .. import settings
from ..machine import loader

# numba never frees what it compiles, about 1 MB a kernel.
MAX_KERNELS_IN_PROCESS = 2000


def has_room_for(source: str) -> bool:
    return loader.is_loaded(source) or loader.loaded_count() < MAX_KERNELS_IN_PROCESS


def kernel_address(source: str) -> int:
    if not loader.is_loaded(source):
        settings.debug("kernels", "a new kernel", lambda: source)
    return loader.load(source, lambda: _define(source), arity=4, is_kernel=True)


def _define(source: str) -> Any:
    from .prelude import NAMES  # imports numba, which a cached kernel does not need

    namespace = {"__name__": __name__, **NAMES}
    exec(compile(source, "<jitinterp kernel>", "exec"), namespace)
    return namespace["kernel"]
