"""Raw memory and raw calls, for compiled code. Only this and `elements` emit loads and stores.

An address is a plain 64-bit integer.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .loader import SYMBOL_PREFIX

WORD = ir.IntType(64)
_INT = ir.IntType(32)


def emitter(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)` into an intrinsic with a fixed signature."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = emit(builder, *values)
            return context.get_dummy_value() if result is types.none else value

        typed = result(*parameters), generate
        # numba reads the number of arguments off the typing function.
        typers = [
            lambda _: typed,
            lambda _, a: typed,
            lambda _, a, b: typed,
            lambda _, a, b, c: typed,
        ]
        return intrinsic(typers[len(parameters)])

    return define


def _pointer(builder: Any, address: Any, pointee: Any = WORD) -> Any:
    return builder.inttoptr(address, pointee.as_pointer())


@emitter(types.CPointer(types.int64), types.int64)
def words(builder: Any, address: Any) -> Any:
    """The memory at `address`, to index as 64-bit words."""
    return _pointer(builder, address)


@emitter(types.int64, types.CPointer(types.int64), types.int64)
def address_at(builder: Any, pointer: Any, index: Any) -> Any:
    """The address of `pointer[index]`."""
    return builder.ptrtoint(builder.gep(pointer, [index]), WORD)


@emitter(types.int64, types.int64)
def load_int(builder: Any, address: Any) -> Any:
    """The C `int` at `address`."""
    return builder.sext(builder.load(_pointer(builder, address, _INT)), WORD)


@emitter(types.int64, types.int64)
def load_byte(builder: Any, address: Any) -> Any:
    return builder.zext(builder.load(_pointer(builder, address, ir.IntType(8))), WORD)


@emitter(types.none)
def inline_this(builder: Any) -> None:
    """Have LLVM inline the calling function everywhere. Each use makes compiling slower."""
    builder.function.attributes.add("alwaysinline")


SCRATCH_WORDS = 64  # a ufunc may have this many operands


@emitter(types.CPointer(types.int64))
def scratch(builder: Any) -> Any:
    """SCRATCH_WORDS words on the calling function's stack."""
    return cgutils.alloca_once(builder, WORD, SCRATCH_WORDS)


@emitter(types.int64, types.int64)
def atomic_load(builder: Any, address: Any) -> Any:
    return builder.load_atomic(_pointer(builder, address), "seq_cst", 8)


@emitter(types.int64, types.int64, types.int64)
def atomic_swap(builder: Any, address: Any, value: Any) -> Any:
    return builder.atomic_rmw("xchg", _pointer(builder, address), value, "seq_cst")


@emitter(types.int64, types.int64, types.int64)
def atomic_add(builder: Any, address: Any, value: Any) -> Any:
    """Returns the value from before."""
    return builder.atomic_rmw("add", _pointer(builder, address), value, "seq_cst")


@emitter(types.boolean, types.int64, types.int64, types.int64)
def atomic_replace(builder: Any, address: Any, old: Any, new: Any) -> Any:
    """Store `new` if the word is `old`, and say whether it was."""
    outcome = builder.cmpxchg(_pointer(builder, address), old, new, "seq_cst")
    return builder.extract_value(outcome, 1)


def exported(name: str) -> Any:
    """An intrinsic that gives the address that `loader.export` registered under `name`."""

    @emitter(types.int64)
    def address(builder: Any) -> Any:
        symbol = builder.module.globals.get(SYMBOL_PREFIX + name)
        if symbol is None:
            symbol = ir.GlobalVariable(builder.module, WORD, SYMBOL_PREFIX + name)
        return builder.ptrtoint(symbol, WORD)

    return address


def c_function(name: str | None, *, returns_int: bool = False) -> Any:
    """An intrinsic that calls an exported C function, with every argument passed as a word.

    Without a name, the first argument is the function's address. `returns_int` is for a C `int`,
    which fills only half of the result.
    """

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        values = cgutils.unpack_tuple(builder, packed[0])
        pairs = zip(values, signature.args[0], strict=True)
        values = [context.cast(builder, value, kind, types.int64) for value, kind in pairs]
        kind = ir.FunctionType(_INT if returns_int else WORD, [WORD] * (len(values) - (not name)))
        if name:
            callee = cgutils.get_or_insert_function(builder.module, kind, SYMBOL_PREFIX + name)
        else:
            callee = _pointer(builder, values.pop(0), kind)
        # Code that calls C is control code. Vectorising its short loops only costs time.
        builder.function.attributes.add("optsize")
        result = builder.call(callee, values)
        return builder.sext(result, WORD) if returns_int else result

    return intrinsic(lambda _, *args: (types.int64(types.StarArgTuple(args)), generate))
