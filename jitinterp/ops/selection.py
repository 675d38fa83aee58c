"""Selecting elements by other arrays, and sizes that depend on values.

An op with a `binds` attribute defines those symbols as it runs. `typical` may give the values to
expect, which only guides choices such as the number of threads.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jitinterp_ir import Array, Shape, TensorType
from jitinterp_ir.dims import symbol

from .registry import Function, Kind, Op, always, broadcast_shapes, check_binds, define, require
from .structure import GuardFailed

INT64 = np.dtype(np.int64)


def gathered_shape(x: TensorType, indices: Sequence[TensorType]) -> Shape:
    require(0 < len(indices) <= x.ndim, f"cannot index {x} with {len(indices)} arrays")
    require(all(index.dtype == INT64 for index in indices), "the indices must be i64")
    return broadcast_shapes(*(index.shape for index in indices)) + x.shape[len(indices) :]


def check_mask(x: TensorType, mask: TensorType) -> None:
    fits = mask.dtype == bool and mask.ndim and mask.shape == x.shape[: mask.ndim]
    require(fits, f"{mask} is not a mask of the leading axes of {x}")


def _infer_gather(x: TensorType, /, *indices: TensorType, is_lookup: bool = False) -> TensorType:
    """`x[indices]`, on the leading axes. A negative index counts from the end.

    A pass makes a lookup of pointwise ops. Its result is laid out as its one index is.
    """
    require(is_lookup is False or x.ndim == len(indices) == 1, "a lookup is in a vector")
    return TensorType(x.dtype, gathered_shape(x, indices))


def _select(**attrs: object) -> Function:
    order: Any = "K" if attrs.get("is_lookup") else "C"
    return lambda x, *indices: np.asarray(x[tuple(map(np.asarray, indices))], order=order)


def _infer_compress(
    x: TensorType, mask: TensorType, /, *, binds: tuple[str], typical: tuple[int, ...] = ()
) -> TensorType:
    """`x[mask]`."""
    check_binds(binds, typical, 1)
    check_mask(x, mask)
    return TensorType(x.dtype, (symbol(binds[0]), *x.shape[mask.ndim :]))


def _infer_nonzero(
    x: TensorType, /, *, binds: tuple[str], typical: tuple[int, ...] = ()
) -> list[TensorType]:
    check_binds(binds, typical, 1)
    require(x.ndim, "takes no scalar")
    return [TensorType(INT64, (symbol(binds[0]),))] * x.ndim


def _nonzero(**attrs: object) -> Function:
    return lambda x: [np.ascontiguousarray(positions) for positions in x.nonzero()]


def _infer_dimension(
    x: TensorType, /, *, binds: tuple[str], sign: int = 1, typical: tuple[int, ...] = ()
) -> list[TensorType]:
    """Makes a symbol of `sign * x`, which must not be negative."""
    check_binds(binds, typical, 1)
    require(x == TensorType(INT64, ()), f"takes i64[], not {x}")
    require(type(sign) is int and sign in (1, -1), "the sign must be 1 or -1")
    return []


def _dimension(*, sign: int = 1, **attrs: object) -> Function:
    def check(x: Array) -> tuple[()]:
        if not 0 <= sign * int(x) < 2**62:
            raise GuardFailed(f"the graph does not hold for the size or position {x}")
        return ()

    return check


define(Op("gather", Kind.OTHER, _infer_gather, _select, can_fail=always))
define(Op("compress", Kind.OTHER, _infer_compress, _select, can_fail=always))
define(Op("nonzero", Kind.OTHER, _infer_nonzero, _nonzero, multiple=True, can_fail=always))
define(Op("dimension", Kind.OTHER, _infer_dimension, _dimension, multiple=True, can_fail=always))
