"""A call of the C library for rare inputs, such as huge angles, in a loop that still vectorises.

LLVM does not vectorise a loop with a call under a condition. So the loop calls a function that is
only declared, as are its vector forms. Their bodies are inlined once the loop has been vectorised:
each tests a whole vector at once, and goes lane by lane only if one of them is rare.
"""

from typing import Any

from llvmlite import ir

from ...machine.compiler import KEPT_PREFIX

PREFIX = "jitinterp_rare."
LANES = (2, 4, 8, 16)
_PURE = ("nounwind", "willreturn", "memory(none)")


def rare_call(builder: Any, name: str, mask: Any, usual: Any, *arguments: Any) -> Any:
    """The C library's double function `name` of `arguments` if `mask` is set, or else `usual`."""
    module, operands = builder.module, [mask, usual, *arguments]
    symbol = f"{PREFIX}{name}.{len(arguments)}.{usual.type}"
    if symbol not in module.globals:
        scalar = _declare(module, f"{symbol}", [value.type for value in operands])
        forms = [
            _declare(module, f"{symbol}.{n}", [ir.VectorType(value.type, n) for value in operands])
            for n in LANES
        ]
        listed = (f"_ZGV_LLVM_N{n}{'v' * len(operands)}_{symbol}({symbol}.{n})" for n in LANES)
        set.add(scalar.attributes, f'"vector-function-abi-variant"="{",".join(listed)}"')
        # Without a use, the vector forms would be gone before the vectoriser looks for them.
        uses = ir.Constant.literal_struct(forms)
        ir.GlobalVariable(module, uses.type, f"{KEPT_PREFIX}{symbol}").initializer = uses
    return builder.call(module.globals[symbol], operands)


def _declare(module: Any, symbol: str, parameters: list[Any]) -> Any:
    function = ir.Function(module, ir.FunctionType(parameters[1], parameters), symbol)
    set.update(function.attributes, _PURE)  # llvmlite's own `add` knows few attributes
    return function


def definitions(symbols: list[str]) -> ir.Module:
    """A module with the bodies of these declared functions."""
    module = ir.Module()
    for symbol in symbols:
        name, arity, kind, *lanes = symbol.removeprefix(PREFIX).split(".")
        scalar = ir.FloatType() if kind == "float" else ir.DoubleType()
        _define(module, symbol, name, int(arity), scalar, int(lanes[0]) if lanes else 0)
    return module


def _define(module: Any, symbol: str, name: str, arity: int, scalar: Any, lanes: int) -> None:
    bit, double, index = ir.IntType(1), ir.DoubleType(), ir.IntType(32)
    mask_type, kind = (ir.VectorType(t, lanes) if lanes else t for t in (bit, scalar))
    signature = ir.FunctionType(kind, [mask_type, *[kind] * (1 + arity)])
    function, slow = (ir.Function(module, signature, symbol + end) for end in ("", ".slow"))
    function.attributes.add("alwaysinline")
    slow.attributes.add("noinline")
    slow.attributes.add("cold")

    builder = ir.IRBuilder(function.append_basic_block())
    bits = builder.bitcast(function.args[0], ir.IntType(lanes or 1))
    with builder.if_then(builder.icmp_unsigned("!=", bits, bits.type(0)), likely=False):
        builder.ret(builder.call(slow, function.args))
    builder.ret(function.args[1])

    libm = module.globals.get(name)
    libm = libm or ir.Function(module, ir.FunctionType(double, [double] * arity), name)
    builder = ir.IRBuilder(slow.append_basic_block())
    result = slow.args[1]
    for lane in range(lanes or 1):
        mask, usual, *arguments = (
            builder.extract_element(value, index(lane)) if lanes else value for value in slow.args
        )
        found = builder.call(libm, [builder.fpext(value, double) for value in arguments])
        chosen = builder.select(mask, builder.fptrunc(found, scalar), usual)
        result = builder.insert_element(result, chosen, index(lane)) if lanes else chosen
    builder.ret(result)
