"""The names that a kernel's loops, reductions and gathers use. Importing this imports numba."""

from math import nan
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..machine.elements import borrow, give_back, local, local_in, prefetch
from ..machine.vectors import transpose_block


def _extreme(which: str) -> Any:
    """Of floats, the result is meaningless if either is NaN."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, flags = signature.return_type, ()
        if isinstance(kind, types.Float):
            name, flags = f"llvm.{which}num", ("nnan", "nsz")  # type: ignore[assignment]
        else:
            name = f"llvm.{'s' if kind.signed else 'u'}{which}"
        word = values[0].type
        callee = builder.module.declare_intrinsic(name, [word], ir.FunctionType(word, [word] * 2))
        return builder.call(callee, values, fastmath=flags)

    return intrinsic(lambda _, a, b: (a(a, a), generate))


def _choose(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    return yes(mask, yes, yes), lambda context, builder, signature, values: builder.select(*values)


def _position(_: Any, index: Any, size: Any) -> Any:
    """The position that an index stands for, or -1 if it is out of bounds."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        index, size = values
        is_negative = builder.icmp_signed("<", index, index.type(0))
        wrapped = builder.select(is_negative, builder.add(index, size), index)
        return builder.select(builder.icmp_unsigned("<", wrapped, size), wrapped, index.type(-1))

    return types.int64(types.int64, types.int64), generate


def _two_vectors_a_pass(_: Any) -> Any:
    """A hint to the vectoriser. It must be the last statement of its loop."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.block.interleave = 2
        return context.get_dummy_value()

    return types.none(), generate


NAMES: dict[str, Any] = {
    "max_of_numbers": _extreme("max"),
    "min_of_numbers": _extreme("min"),
    "choose": intrinsic(_choose),
    "position": intrinsic(_position),
    "local": local,
    "borrow": borrow,
    "local_in": local_in,
    "give_back": give_back,
    "transpose_block": transpose_block,
    "prefetch": prefetch,
    "two_vectors_a_pass": intrinsic(_two_vectors_a_pass),
    "nan": nan,
}
