"""A call of the C library for rare inputs, such as huge angles, in a loop that still vectorises.

It tests a whole vector at once, and goes lane by lane only if one of them is rare.
"""

from functools import partial
from typing import Any

from llvmlite import ir

from .late_bodies import lanes_of, late_call

_DOUBLE, _LANE = ir.DoubleType(), ir.IntType(32)


def rare_call(builder: Any, name: str, mask: Any, usual: Any, *arguments: Any) -> Any:
    """The C library's double function `name` of `arguments` if `mask` is set, or else `usual`."""
    operands = [usual, mask, *arguments]
    return late_call(builder, f"rare.{name}", partial(_if_any, name), operands, "v" * len(operands))


def _if_any(name: str, builder: Any, usual: Any, mask: Any, *arguments: Any) -> Any:
    slow = ir.Function(builder.module, builder.function.ftype, builder.function.name + ".slow")
    slow.attributes.add("noinline")
    slow.attributes.add("cold")
    inside = ir.IRBuilder(slow.append_basic_block())
    inside.ret(_lane_by_lane(name, inside, *slow.args))
    bits = builder.bitcast(mask, ir.IntType(lanes_of(mask) or 1))
    with builder.if_then(builder.icmp_unsigned("!=", bits, bits.type(0)), likely=False):
        builder.ret(builder.call(slow, [usual, mask, *arguments]))
    return usual


def _lane_by_lane(name: str, builder: Any, *operands: Any) -> Any:
    result, lanes, module = operands[0], lanes_of(operands[0]), builder.module
    kind = ir.FunctionType(_DOUBLE, [_DOUBLE] * (len(operands) - 2))
    libm = module.globals.get(name) or ir.Function(module, kind, name)
    for lane in range(lanes or 1):
        usual, mask, *arguments = (
            builder.extract_element(value, _LANE(lane)) if lanes else value for value in operands
        )
        found = builder.call(libm, [builder.fpext(value, _DOUBLE) for value in arguments])
        chosen = builder.select(mask, builder.fptrunc(found, usual.type), usual)
        result = builder.insert_element(result, chosen, _LANE(lane)) if lanes else chosen
    return result
