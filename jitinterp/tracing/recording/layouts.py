"""Gives the result of a call NumPy's order in memory, where its ops alone might not.

There are three such cases. A function that is built of several ops has been compared with NumPy
only for this call's layout. Passes may take slices of a large result's operands, which can have
another order than the whole. And from 256 kB, an operator writes its result over an operand that
nothing else refers to, and so keeps that operand's order.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from jitinterp_ir.dims import product

from .lazy_examples import LARGE, long_axes
from .memory_order import SMALLEST_REUSED
from .recorder import current
from .rules import Rule, leaves
from .traced import Form, Traced

IsTemporary = Callable[[Traced], bool | None]  # None if it cannot be told

_COMMUTATIVE = (operator.add, operator.mul, operator.and_, operator.or_, operator.xor)
_ONE_SIDED = (operator.sub, operator.truediv, operator.floordiv, operator.lshift, operator.rshift)
# The linker lays these out as NumPy does, whatever their operands.
_PRIMITIVE = set(
    """truediv floordiv mod pow neg pos abs invert and_ or_ xor lshift rshift add sub mul lt le gt
    ge eq ne matmul where clip astype copy sum prod mean max min any all argmax argmin concatenate
    zeros ones empty full zeros_like ones_like empty_like full_like""".split()  # noqa: SIM905
)


def in_order(x: Traced, order: Sequence[int]) -> Traced:
    """A copy with these axes outermost in memory. A kernel that makes `x` writes it directly."""
    recorder, axes = current(), [*order, *(axis for axis in range(x.ndim) if axis not in order)]
    if axes == sorted(axes):
        return recorder.op("copy", x, order="C")
    dense = recorder.op("copy", recorder.op("transpose", x, axes=tuple(axes)), order="C")
    result = recorder.op("transpose", dense, axes=tuple(map(axes.index, range(x.ndim))))
    result.view = None  # nothing else has the copy
    return result


def laid_out(rule: Rule, arguments: Any, result: Any, is_temporary: IsTemporary) -> Any:
    """`result` is what the rule has made of `arguments`."""
    recorder, operands = current(), [x for x in leaves(arguments) if x.form is Form.ARRAY]
    orders, name = recorder.orders, rule.name.split(".")[-1]
    made = [x for x in leaves(result) if x.ndim > 1 and all(x.root is not y.root for y in operands)]
    wide = [x for x in operands if x.ndim > 1]
    if not (made and recorder.may_fix_sizes) or recorder.is_live:
        return result
    is_composite = not isinstance(rule.function, np.ufunc) and name not in _PRIMITIVE
    counts = [product(x.shape) for x in made]
    may_be_large = any(not isinstance(count, int) or count >= LARGE for count in counts)
    if wide and (is_composite or (may_be_large and len(wide) > 1)):
        owned, differ = made[0].value in orders.owners, not _agree([*wide, *made])
        is_varying = not isinstance(counts[0], int)
        doubts = [counts[0] * made[0].dtype.itemsize]
        if made[0] is result and may_be_large and (differ or _has_thin_pieces(name, wide[0])):
            order = _reused_order(rule.function, operands, result, is_temporary)
            if order is not None and not (is_composite and is_varying and len(wide) > 1):
                made, doubts = [result := in_order(result, order)], []
                orders.pass_on(wide, result)
                orders.owners.update([result.value] if owned else [])
        elif not (differ and is_varying and len(wide) > 1):
            doubts = []
        for x in made:
            orders.mark(x, *doubts)
    if made[0] is result and result.value in orders.owners:
        orders.newest = result
    return result


def _agree(arrays: Sequence[Traced]) -> bool:
    """Whether each two axes lie in the same order in all the arrays."""
    pairs = set[tuple[int, int]]()
    for x in arrays:
        axes = [axis - x.ndim for axis in long_axes(x.layout) if x.layout.strides[axis]]
        pairs.update((a, b) for k, a in enumerate(axes) for b in axes[k + 1 :])
    return not any((b, a) in pairs for a, b in pairs)


def _has_thin_pieces(name: str, x: Traced) -> bool:
    """These join pieces of `x`, and a piece of one row has no order to pass on."""
    return name in ("roll", "pad") and not _is_c_ordered(x.layout)


def _is_c_ordered(x: Any) -> bool:
    axes = long_axes(x)
    return axes == sorted(axes) and all(x.strides[axis] for axis in axes)


def _reused_order(
    function: Any, operands: Sequence[Traced], result: Traced, is_temporary: IsTemporary
) -> list[int] | None:
    """The order that NumPy gives the result of a call, or None if it cannot be told."""
    usual, size = long_axes(result.layout), product(result.shape) * result.dtype.itemsize
    if function not in (*_COMMUTATIVE, *_ONE_SIDED) or not _reuses_temporaries():
        return usual
    if any(x.layout.shape != result.layout.shape for x in operands):
        return usual
    possible = []
    for x in operands if function in _COMMUTATIVE else operands[:1]:
        answer = is_temporary(x) if x.dtype == result.dtype else False
        possible += [] if answer is False else [long_axes(x.layout)]
        if answer:
            break
    else:
        possible.append(usual)
    if all(order == usual for order in possible) or not current().at_least(size, SMALLEST_REUSED):
        return usual
    return possible[0] if all(order == possible[0] for order in possible) else None


@cache
def _reuses_temporaries() -> bool:
    """That depends on the platform, and on how NumPy was built."""
    x = np.zeros((2, SMALLEST_REUSED), np.uint8)
    return bool((x.copy(order="F") + x).flags.f_contiguous)
