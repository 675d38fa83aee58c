"""Ops that depend on the order of the elements along an axis: scans, sorts and searches."""

from typing import Any

import numpy as np

from jitinterp_ir import Array, Dim, Node, TensorType

from .pointwise import UFUNCS, loop_outputs
from .registry import (
    Function,
    Kind,
    Op,
    always,
    check_axis,
    check_same_dtype,
    define,
    is_dim,
    require,
)
from .selection import INT64

CORRELATION_MODES = ("valid", "same", "full")  # in the order of NumPy's numbers for them


def _infer_iota(*, size: Dim) -> TensorType:
    """0, 1, ... up to `size`, which is left out."""
    require(is_dim(size), f"{size!r} is not a dimension")
    return TensorType(INT64, (size,))


def _iota(*, size: int) -> Function:
    return lambda: np.arange(size, dtype=INT64)


def _infer_accumulate(x: TensorType, /, *, combine: str, axis: int) -> TensorType:
    check_axis(axis, x.ndim)
    require(type(combine) is str and combine in UFUNCS, f"{combine!r} is not a ufunc")
    outputs = loop_outputs(UFUNCS[combine], (x.dtype,) * 2)
    require(outputs == (x.dtype,), f"{combine} does not give {x.dtype}")
    return x


def _accumulate(*, combine: str, axis: int) -> Function:
    return lambda x: UFUNCS[combine].accumulate(x, axis, x.dtype.type)


def _is_power(node: Node) -> bool:
    return bool(node.attrs["combine"] == "power")  # of integers, to a negative exponent


def _infer_extreme(x: TensorType, /, *, axis: int) -> TensorType:
    """The first of equal elements wins, and a NaN beats any number."""
    check_axis(axis, x.ndim)
    require(x.shape[axis] != 0, "cannot search an empty axis")
    return TensorType(INT64, x.shape[:axis] + x.shape[axis + 1 :])


def _may_be_empty(node: Node) -> bool:
    return not isinstance(node.inputs[0].shape[node.attrs["axis"]], int)


def _define_extreme(name: str) -> None:
    def reference(*, axis: int) -> Function:
        return lambda x: getattr(x, name)(axis)

    define(Op(name, Kind.REDUCTION, _infer_extreme, reference, can_fail=_may_be_empty))


def _infer_sort(x: TensorType, /, *, axis: int, stable: bool) -> TensorType:
    """Ascending, with NaNs last."""
    check_axis(axis, x.ndim)
    require(type(stable) is bool, "`stable` must be a bool")
    return x


def _infer_argsort(x: TensorType, /, *, axis: int, stable: bool) -> TensorType:
    return TensorType(INT64, _infer_sort(x, axis=axis, stable=stable).shape)


def _sort(*, axis: int, stable: bool) -> Function:
    return lambda x: np.sort(x, axis, "stable" if stable else None)


def _argsort(*, axis: int, stable: bool) -> Function:
    return lambda x: np.ascontiguousarray(x.argsort(axis, "stable" if stable else None))


def _infer_searchsorted(table: TensorType, keys: TensorType, /, *, right: bool) -> TensorType:
    check_same_dtype([table, keys])
    require(table.ndim == 1 and type(right) is bool, "takes a vector to search, and a bool")
    return TensorType(INT64, keys.shape)


def _searchsorted(*, right: bool) -> Function:
    return lambda table, keys: table.searchsorted(keys, "right" if right else "left")


def _infer_correlate(x: TensorType, window: TensorType, /, *, mode: str) -> TensorType:
    """As `np.correlate`, with no conjugation. The window is neither empty nor the longer."""
    check_same_dtype([x, window])
    require(x.ndim == window.ndim == 1, "takes two vectors")
    require(type(mode) is str and mode in CORRELATION_MODES, f"{mode!r} is not a mode")
    margin = (CORRELATION_MODES.index(mode) - 1) * (window.shape[0] - 1)
    return TensorType(x.dtype, (x.shape[0] + margin,))


def _correlate(*, mode: str) -> Function:
    def correlate(x: Array, window: Array) -> Any:
        if len(window) > len(x):
            raise ValueError("the window is longer than the vector")
        return np.correlate(x, window.conj(), mode)  # type: ignore[call-overload]

    return correlate


define(Op("correlate", Kind.OTHER, _infer_correlate, _correlate, can_fail=always))
define(Op("iota", Kind.OTHER, _infer_iota, _iota))
define(Op("accumulate", Kind.OTHER, _infer_accumulate, _accumulate, can_fail=_is_power))
_define_extreme("argmax")
_define_extreme("argmin")
define(Op("sort", Kind.OTHER, _infer_sort, _sort))
define(Op("argsort", Kind.OTHER, _infer_argsort, _argsort))
define(Op("searchsorted", Kind.OTHER, _infer_searchsorted, _searchsorted))
