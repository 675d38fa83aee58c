"""What the VM's source may use beside the text form of the kernel IR, and how it is read.

`loop`, `checks`, `workers`, `long_loops` and `capi` are Python that is never run. Each function in
them is parsed as kernel IR, with its module's globals as constants. An address is an `int`.
"""

import ast
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from ..kernels.ir import INT32, INT64, Expr, Function, Operand, Pointer, apply, cast
from ..kernels.ir.expressions import Prototype, c_call, symbol
from ..kernels.ir.parser import FunctionParser
from ..kernels.ir.types import SCALARS

F = TypeVar("F")

SCRATCH_WORDS = 64  # a ufunc may have this many operands

if TYPE_CHECKING:

    class Words:
        """The memory at an address, to index as 64-bit words."""

        def __init__(self, address: int) -> None: ...
        def __getitem__(self, index: int) -> int: ...
        def __setitem__(self, index: int, word: int) -> None: ...

else:
    Words = Pointer(INT64)


def inlined(function: F) -> F:
    """Have the function inlined everywhere. Each use makes compiling slower."""
    return function


def local(element: type[int], count: int) -> Words:
    """`name = local(int, count)` is the statement that makes room on the stack."""
    raise TypeError("`local` must be all that is assigned to a name")


def _macro(build: Callable[..., Expr]) -> Callable[..., int]:
    """The parser calls it with expressions, where the source has integers."""
    return build  # type: ignore[return-value]


address_at = _macro(lambda words, index: cast(apply("offset", words, index), INT64))
load_int = _macro(lambda address: cast(cast(address, Pointer(INT32))[0], INT64))  # a C `int`
load_byte = _macro(lambda address: cast(cast(address, Pointer(SCALARS["uint8"]))[0], INT64))
atomic_load = _macro(lambda address: apply("atomic_load", address))
atomic_swap = _macro(lambda address, word: apply("atomic_swap", address, word))
atomic_add = _macro(lambda address, word: apply("atomic_add", address, word))
atomic_replace = _macro(lambda address, old, new: apply("atomic_replace", address, old, new))


def exported(name: str) -> Callable[[], int]:
    """It gives the address that `loader.export` registered under `name`."""
    return _macro(lambda: symbol(name))


def c_function(name: str | None, *, returns_int: bool = False) -> Callable[..., int]:
    """It calls an exported C function, with every argument passed as a word.

    Without a name, the first argument is the function's address. `returns_int` is for a C `int`,
    which fills only half of the result.
    """

    def call(*words: Operand) -> Expr:
        address, *arguments = (symbol(name), *words) if name else words
        return cast(c_call(INT32 if returns_int else INT64, address, *arguments), INT64)

    return _macro(call)


def parse_modules(texts: Mapping[ModuleType, str]) -> list[Function]:
    prototypes: dict[Any, Prototype] = {}
    parsers = []
    for module, text in texts.items():
        if not text:
            raise RuntimeError(f"{module.__name__} was installed without its source")
        for node in ast.parse(text).body:
            if isinstance(node, ast.FunctionDef):
                parsers.append(FunctionParser(node, vars(module), prototypes))
                prototypes[vars(module)[node.name]] = parsers[-1].prototype
    return [parser.function() for parser in parsers]
