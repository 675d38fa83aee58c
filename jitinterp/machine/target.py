"""The processor that code is compiled for: this one, unless numba's settings name another."""

import os
import platform
import sys
from functools import cache
from types import ModuleType
from typing import Any

# Of LLVM's two linkers, only JITLink keeps the sections of an object file together. llvmlite
# refuses it on Windows.
HAS_JITLINK = sys.platform != "win32"


@cache
def llvm() -> ModuleType:
    """llvmlite's binding, which is slow to import."""
    import llvmlite.binding as binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding  # type: ignore[no-any-return]


@cache
def processor() -> tuple[str, str, str]:
    """Its triple, its name and its features."""
    name = os.environ.get("NUMBA_CPU_NAME") or llvm().get_host_cpu_name()
    try:
        features = "" if name == "generic" else llvm().get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system
        features = ""
    return llvm().get_process_triple(), name, os.environ.get("NUMBA_CPU_FEATURES", features)


def has_feature(name: str) -> bool:
    return f"+{name}" in processor()[2].split(",")


def has_fma() -> bool:
    return has_feature("fma") or platform.machine().lower() in ("aarch64", "arm64")


@cache
def target_machine(*, is_wide: bool = True) -> Any:
    triple, name, features = processor()
    if has_feature("avx2"):  # microcode has made these several times slower than LLVM believes
        features += ",+prefer-no-gather,+prefer-no-scatter"
    if is_wide and has_feature("avx512f"):  # on Intel's, LLVM would use half the width
        features += ",-prefer-256-bit"
    # Constants near their code are operands of the instructions. The default loads each address.
    model = {"reloc": "pic", "codemodel": "small"} if HAS_JITLINK else {}
    target = llvm().Target.from_triple(triple)
    return target.create_target_machine(cpu=name, features=features, opt=3, jit=True, **model)
