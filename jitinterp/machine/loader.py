"""Gives the address of a compiled function: from memory, from disk, or by compiling it.

The cache holds plain object code, which llvmlite loads alone. So a process with a full cache never
imports numba, and numba's own cache, whose keys omit callees and options, is not used.
"""

import hashlib
import os
import sys
from collections.abc import Callable, Mapping
from functools import cache as once
from importlib import metadata
from pathlib import Path
from typing import Any

from .. import signals
from . import cache
from .lock import LOCK

SYMBOL_PREFIX = "jitinterp."

_PACKAGE = Path(__file__).parent.parent
# Of LLVM's two linkers, only JITLink keeps the sections of an object file together.
_HAS_JITLINK = sys.platform == "linux"
_loaded: dict[str, int] = {}
_exported: dict[str, int] = {}


def load(text: str, define: Callable[[], Any], arity: int, *, is_kernel: bool = False) -> int:
    """The address of a C function of `arity` 64-bit words that returns one.

    `define` gives its Python source function, and is called only on a cache miss. `text` must
    say all that the function depends on, apart from this package's own files.
    """
    with LOCK, signals.deferred():
        if text not in _loaded:
            key = hashlib.sha256((_fingerprint(is_kernel) + text).encode()).hexdigest()[:40]
            name = f"jitinterp_{key}"
            code = cache.read(key)
            if code is None:
                from .compiler import compile_function  # imports numba

                code = compile_function(define(), arity, name, target_machine(), lean=is_kernel)
                cache.write(key, code)
            _loaded[text] = _link(code, name, {} if is_kernel else _exported)
        return _loaded[text]


def is_loaded(text: str) -> bool:
    return text in _loaded


def loaded_count() -> int:
    return len(_loaded)


def export(symbols: Mapping[str, int]) -> None:
    """Make addresses known by name to the code that is loaded afterwards."""
    _exported.update(symbols)
    for name, address in symbols.items():  # numba loads a copy of each helper that it compiles
        _llvm().add_symbol(SYMBOL_PREFIX + name, address)


def target_machine() -> Any:
    llvm = _llvm()
    # Constants near their code are operands of the instructions. The default loads each address.
    model = {"reloc": "pic", "codemodel": "small"} if _HAS_JITLINK else {}
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=_cpu_features(), opt=3, jit=True, **model
    )


@once
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


@once
def _engine() -> Any:
    engine = _llvm().create_lljit_compiler(use_jit_link=_HAS_JITLINK)
    engine._owned = True  # never free the code: daemon threads may still run it as Python exits
    return engine


def _link(code: bytes, name: str, symbols: Mapping[str, int]) -> int:
    builder = _llvm().JITLibraryBuilder().add_object_img(code).add_current_process()
    for symbol, address in symbols.items():
        builder.import_symbol(SYMBOL_PREFIX + symbol, address)
    library = builder.export_symbol(name).link(_engine(), name)
    library._owned = True
    return int(library[name])


def _cpu_features() -> str:
    try:
        return str(_llvm().get_host_cpu_features().flatten())
    except RuntimeError:
        return ""


@once
def _fingerprint(is_kernel: bool) -> str:
    """Everything besides a function's own text that decides its machine code."""
    llvm = _llvm()
    options = {k: v for k, v in sorted(os.environ.items()) if k.startswith("NUMBA_")}
    for harmless in ("NUMBA_NUM_THREADS", "NUMBA_CACHE_DIR", "NUMBA_THREADING_LAYER"):
        options.pop(harmless, None)
    facts = [sys.version_info[:2], metadata.version("numba"), llvm.llvm_version_info, options]
    facts += [llvm.get_process_triple(), llvm.get_host_cpu_name(), _cpu_features()]
    digest = hashlib.sha256(repr(facts).encode())
    for folder in ("machine", "kernels" if is_kernel else "vm"):
        for path in sorted((_PACKAGE / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()
