"""The primitives of the kernel IR, and the types that each takes and gives.

Every primitive is defined for every input, with one exception: `add`, `subtract`, `multiply` and
`negative` of integers are for index arithmetic, and must not overflow. Data uses the wrapping ones.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from .types import BOOLEAN, INT64, VOID, KernelError, Pointer, Scalar, Type, Vector

# It gives the result's type, or None if it does not take these operands.
Signature: TypeAlias = Callable[[Sequence[Type]], Type | None]

UNARY_ELEMENTARY = (
    *("exp", "exp2", "expm1", "expit", "erf", "log", "log2", "log10", "log1p", "cbrt"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
    *("erfc", "erfcx", "ndtr", "log_ndtr", "gammaln"),
)
BINARY_ELEMENTARY = ("logaddexp", "logaddexp2", "power", "hypot", "arctan2", "xlogy", "xlog1py")
# The C library's own functions, with their numbers of operands. They do not vectorise.
IN_LIBM = {
    **dict.fromkeys(["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt"], 1),
    **{a + name + h: 1 for a in ("", "a") for name in ("sin", "cos", "tan") for h in ("", "h")},
    **dict.fromkeys(["pow", "atan2"], 2),
}
TRANSPOSED = 8  # the side of the block that `transpose_block` copies
COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")


def _alike(count: int, kinds: str, result: Type | None = None) -> Signature:
    """All operands have one type, of one of these kinds. The kind of a vector is "v"."""

    def signature(types: Sequence[Type]) -> Type | None:
        if len(types) != count or types.count(first := types[0]) != count:
            return None
        kind = first.kind if isinstance(first, Scalar) else "v" * isinstance(first, Vector)
        return result or first if kind and kind in kinds else None

    return signature


def _select(types: Sequence[Type]) -> Type | None:
    return types[1] if len(types) == 3 and types[0] is BOOLEAN and types[1] == types[2] else None


def _add_lanes(types: Sequence[Type]) -> Type | None:
    return types[0].element if len(types) == 1 and isinstance(types[0], Vector) else None


def _on_memory(words: int, result: Type | None) -> Signature:
    """A pointer, and then this many int64s. With no `result`, it gives a pointer like its own."""

    def signature(types: Sequence[Type]) -> Type | None:
        fits = types and isinstance(types[0], Pointer) and list(types[1:]) == [INT64] * words
        return result or types[0] if fits else None

    return signature


def _with_prefetch(types: Sequence[Type]) -> Type | None:
    match types:
        case [Scalar(kind="f"), Pointer(Scalar(kind="f")), index] if index is INT64:
            return types[0]
    return None


def _transpose_block(types: Sequence[Type]) -> Type | None:
    match types:
        case [Pointer(first), to_step, Pointer(second), step] if first is second:
            return VOID if to_step is step is INT64 else None
    return None


SIGNATURES: dict[str, Signature] = {
    **dict.fromkeys(["add", "subtract", "multiply"], _alike(2, "iufv")),
    "negative": _alike(1, "ifv"),
    "divide": _alike(2, "fv"),
    **dict.fromkeys(["wrapping_add", "wrapping_subtract", "wrapping_multiply"], _alike(2, "iu")),
    # As in NumPy, a zero divisor gives 0, and a count out of range shifts every bit out.
    **dict.fromkeys(["floor_divide", "remainder", "left_shift", "right_shift"], _alike(2, "iu")),
    **dict.fromkeys(["and", "or", "xor"], _alike(2, "biu")),
    "invert": _alike(1, "biu"),
    **dict.fromkeys(COMPARISONS, _alike(2, "biuf", BOOLEAN)),
    "select": _select,  # both values are computed first
    # These give NaN if either operand is NaN. With `min` and `max` the result is then arbitrary.
    **dict.fromkeys(["minimum", "maximum"], _alike(2, "f")),
    **dict.fromkeys(["min", "max"], _alike(2, "iuf")),
    **dict.fromkeys(["fabs", "sqrt", "floor", "ceil", "trunc", "rint"], _alike(1, "f")),
    **dict.fromkeys(["copysign", "fmod"], _alike(2, "f")),
    **dict.fromkeys(UNARY_ELEMENTARY, _alike(1, "f")),
    **dict.fromkeys(BINARY_ELEMENTARY, _alike(2, "f")),
    **{f"libm_{name}": _alike(count, "f") for name, count in IN_LIBM.items()},
    # The one addition that may be reordered with others, which is what lets a sum vectorise.
    "add_in_any_order": _alike(2, "f"),
    "multiply_add": _alike(3, "fv"),  # rounded once where the processor can
    "add_lanes": _add_lanes,
    "offset": _on_memory(1, None),  # the pointer to an element
    "prefetch": _on_memory(1, VOID),  # the element may lie outside its array
    # (x, pointer, counter) gives x. If the counter's loop is vectorised, it prefetches as it goes.
    "with_prefetch": _with_prefetch,
    "true_bits": _on_memory(1, INT64),  # of the 64 booleans from there on, the first the lowest
    **dict.fromkeys(["count_ones", "trailing_zeros"], _alike(1, "iu")),
    # (to, step, from, step): eight runs of eight elements become the columns of eight rows.
    "transpose_block": _transpose_block,
    # On the word at an address. `atomic_swap` and `atomic_add` give the value from before.
    "atomic_load": _alike(1, "i"),
    **dict.fromkeys(["atomic_swap", "atomic_add"], _alike(2, "i")),
    "atomic_replace": _alike(3, "i", BOOLEAN),  # (address, old, new): whether it held `old`
}


def result_type(name: str, types: Sequence[Type]) -> Type:
    if name not in SIGNATURES:
        raise KernelError(f"there is no primitive `{name}`")
    result = SIGNATURES[name](types)
    if result is None:
        raise KernelError(f"`{name}` does not take ({', '.join(map(str, types))})")
    return result
