"""Turns kernel IR into machine code for this CPU, by way of the disk cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from llvmlite import ir

from .. import settings
from ..machine import compiler, loader, sources
from .cpu import late_bodies
from .cpu.renderer import FUNCTION_PREFIX, render
from .ir import INT64, Builder, Function, Pointer, apply, cast, text_of, verify

# Loaded code is never freed. Five times as many may load that have no good substitute.
MAX_KERNELS_IN_PROCESS = 2000

# Beside a function's text, these modules decide its machine code.
_RENDERER = sources.digest(
    "machine", *(f"kernels.{name}" for name in ("ir", "cpu", "elementary", "coefficients", "build"))
)
_WORDS = Pointer(INT64)


@dataclass(frozen=True)
class Kernel:
    """Kernels with the same text are the same kernel. `spec.py` gives the calling convention."""

    text: str
    function: Function = field(compare=False)
    is_wide: bool = True  # or else its rows are short and unaligned, as in a user's loop

    @classmethod
    def of(cls, function: Function, *, is_wide: bool = True) -> "Kernel":
        return cls(text_of(function), function, is_wide)


def has_room_for(kernel: Kernel, *, is_needed: bool = False) -> bool:
    is_loaded = loader.is_loaded(_RENDERER + kernel.text)
    return is_loaded or loader.loaded_count() < MAX_KERNELS_IN_PROCESS * (5 if is_needed else 1)


def kernel_address(kernel: Kernel) -> int:
    """The address of the C function `int64 kernel(int64 *call, part, begin, end)`."""
    text, name = _RENDERER + kernel.text, compiler.KERNEL
    if not loader.is_loaded(text):
        settings.debug("kernels", "a new kernel", lambda: kernel.text)
    return loader.load(text, [name], lambda: compiler.object_code(optimised(kernel)))[0]


def optimised(kernel: Kernel) -> compiler.Module:
    verify(kernel.function)
    function = _with_call_block(kernel.function)
    module = compiler.lower_kernel(lambda module: render(module, [function])[0])
    compiler.optimise(module, [compiler.KERNEL], vectorise=True, is_wide=kernel.is_wide)
    if declared := [f.name for f in module.functions if f.name.startswith(late_bodies.PREFIX)]:
        compiler.inline(module, late_bodies.definitions(declared), [compiler.KERNEL])
    return module


def module_addresses(
    text: str, functions: Callable[[], Sequence[Function]], names: Sequence[str]
) -> list[int]:
    """The addresses of the named functions of a module of control code, such as the VM.

    `functions` is called only on a cache miss, so `text` must say all that they depend on.
    """
    symbols = [FUNCTION_PREFIX + name for name in names]

    def compile_module() -> bytes:
        verify(*(parsed := functions()))
        render(rendered := ir.Module(), parsed)
        module = compiler.parsed(rendered)
        compiler.optimise(module, symbols, vectorise=False)
        return compiler.object_code(module)

    return loader.load(_RENDERER + text, symbols, compile_module)


def _with_call_block(kernel: Function) -> Function:
    """The kernel as the VM calls it: each parameter after `end` is read from a word of `call`."""
    out = Builder("body", INT64)
    call = cast(out.parameter("call", INT64), _WORDS)
    out.function.parameters += kernel.parameters[:3]
    for word, name in enumerate(kernel.parameters[3:]):
        if isinstance(name.type, Pointer):
            out.assign(name, cast(call[word], name.type))
        else:
            address = cast(apply("offset", call, word), INT64)
            out.assign(name, cast(address, Pointer(name.type))[0])  # type: ignore[arg-type]
    out.function.body += kernel.body
    out.function.is_inlined = True
    return out.function
