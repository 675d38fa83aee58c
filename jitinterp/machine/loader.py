"""Gives the addresses of compiled functions: from memory, from disk, or by compiling them.

The cache holds plain object code, which llvmlite loads alone. So a process with a full cache never
imports numba, and numba's own cache, whose keys omit callees and options, is not used.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache as once
from typing import Any

from .. import signals
from . import cache
from .lock import LOCK
from .target import HAS_JITLINK, llvm, processor

SYMBOL_PREFIX = "jitinterp."

_loaded: dict[str, list[int]] = {}
_exported: dict[str, int] = {}


def load(text: str, names: Sequence[str], compile_code: Callable[[], bytes]) -> list[int]:
    """The addresses of these symbols in an object file.

    `compile_code` is called only on a cache miss, so `text` must say all that the code depends on,
    apart from LLVM and the processor.
    """
    with LOCK, signals.deferred():
        if text not in _loaded:
            facts = repr([llvm().llvm_version_info, processor(), text])
            key = hashlib.sha256(facts.encode()).hexdigest()[:40]
            code = cache.read(key)
            if code is None:
                cache.write(key, code := compile_code())
            _loaded[text] = _link(code, key, names)
        return _loaded[text]


def is_loaded(text: str) -> bool:
    return text in _loaded


def loaded_count() -> int:
    return len(_loaded)


def export(symbols: Mapping[str, int]) -> None:
    """Make addresses known by name to the code that is loaded afterwards."""
    _exported.update(symbols)


@once
def _engine() -> Any:
    engine = llvm().create_lljit_compiler(use_jit_link=HAS_JITLINK)
    engine._owned = True  # never free the code: daemon threads may still run it as Python exits
    return engine


def _link(code: bytes, key: str, names: Sequence[str]) -> list[int]:
    builder = llvm().JITLibraryBuilder().add_object_img(code).add_current_process()
    if SYMBOL_PREFIX.encode() in code:
        for symbol, address in _exported.items():
            builder.import_symbol(SYMBOL_PREFIX + symbol, address)
    for name in names:
        builder.export_symbol(name)
    library = builder.link(_engine(), key)
    library._owned = True
    return [int(library[name]) for name in names]
