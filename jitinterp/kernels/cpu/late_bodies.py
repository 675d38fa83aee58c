"""Functions that get their bodies only once the loop around their calls has been vectorised.

LLVM cannot vectorise a branch to a library, a prefetch or an instruction of one processor. So the
loop calls a function that is only declared, as are its vector forms, and those are inlined later.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir

from ...machine.compiler import KEPT_PREFIX

PREFIX = "jitinterp_late."
LANES = (2, 4, 8, 16)
_PURE = ("nounwind", "willreturn", "speculatable", "memory(none)")

# It takes a builder and the operands, which are scalars or vectors, and gives the result.
Body: TypeAlias = Callable[..., Any]
_BODIES: dict[str, tuple[Body, Any]] = {}  # by symbol, with the function's type


def late_call(builder: Any, name: str, body: Body, operands: Sequence[Any], passing: str) -> Any:
    """A pure function, whose result has the type of its first operand. `name` identifies `body`.

    `passing` has a letter for each operand, as the vector function ABI has: "v" for a vector, "u"
    for one that is the same in all lanes, and "l" for the first lane of a counter.
    """
    module, symbol = builder.module, f"{PREFIX}{name}.{operands[0].type}"

    def declare(suffix: str, lanes: int) -> Any:
        pairs = zip(operands, passing, strict=True)
        types = [ir.VectorType(x.type, lanes) if lanes and k == "v" else x.type for x, k in pairs]
        function = ir.Function(module, ir.FunctionType(types[0], types), symbol + suffix)
        set.update(function.attributes, _PURE)  # llvmlite's own `add` knows few attributes
        _BODIES[function.name] = body, function.ftype
        return function

    if symbol not in module.globals:
        listed = ",".join(f"_ZGV_LLVM_N{n}{passing}_{symbol}({symbol}.{n})" for n in LANES)
        set.add(declare("", 0).attributes, f'"vector-function-abi-variant"="{listed}"')
        # Without a use, the vector forms would be gone before the vectoriser looks for them.
        uses = ir.Constant.literal_struct([declare(f".{n}", n) for n in LANES])
        ir.GlobalVariable(module, uses.type, f"{KEPT_PREFIX}{symbol}").initializer = uses
    return builder.call(module.globals[symbol], operands)


def definitions(symbols: Iterable[str]) -> ir.Module:
    """A module with the bodies of these declared functions."""
    module = ir.Module()
    for symbol in symbols:
        body, kind = _BODIES[symbol]
        function = ir.Function(module, kind, symbol)
        function.attributes.add("alwaysinline")
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(body(builder, *function.args))
    return module


def lanes_of(value: Any) -> int:
    """0 for a scalar."""
    return value.type.count if isinstance(value.type, ir.VectorType) else 0
