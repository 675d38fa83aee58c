"""The product of a compressed sparse matrix and a dense vector or matrix."""

import numpy as np

from jitinterp_ir import Array, Dim, TensorType

from .registry import Function, Kind, Op, always, check_same_dtype, define, is_dim, require


def _infer_product(
    data: TensorType,
    indices: TensorType,
    pointers: TensorType,
    x: TensorType,
    /,
    *,
    rows: Dim,
    by_rows: bool,
) -> TensorType:
    """Entries `pointers[i]` to `pointers[i + 1]` are those of row i, or else of column i.

    `indices` has the other coordinate of each. The terms are added in the order of the entries.
    """
    check_same_dtype([data, x])
    require(x.dtype in (np.float32, np.float64), "works in float32 or float64")
    require(x.ndim in (1, 2), f"{x} is neither a vector nor a matrix")
    require(is_dim(rows) and type(by_rows) is bool, "needs a number of rows and a bool")
    require(data.ndim == 1 and data.shape == indices.shape, f"{indices} does not fit {data}")
    is_integer = all(part.dtype in (np.int32, np.int64) for part in (indices, pointers))
    require(is_integer, "takes positions in int32 or int64")
    count = (rows if by_rows else x.shape[0]) + 1
    require(pointers.shape == (count,), f"needs {count} pointers, not {pointers}")
    return TensorType(x.dtype, (rows, *x.shape[1:]))


def _product(*, rows: int, by_rows: bool) -> Function:
    def multiply(data: Array, indices: Array, pointers: Array, x: Array) -> Array:
        result, counts = np.zeros((rows, *x.shape[1:]), x.dtype), np.diff(pointers.astype(int))
        if not counts.size or 0 in x.shape[1:]:
            return result
        if pointers.min() < 0 or pointers.max() > len(data) or counts.min() < 0:
            raise IndexError("the pointers of a sparse matrix are out of order or out of range")
        used = slice(pointers[0], pointers[-1])
        major, minor = np.repeat(np.arange(len(counts)), counts), indices[used]
        if (minor < 0).any():
            raise IndexError("an index of a sparse matrix is negative")
        targets, sources = (major, minor) if by_rows else (minor, major)
        if len(targets) < result[0:1].size:  # the loop in Python is the shorter one
            for target, factor, source in zip(targets, data[used], sources, strict=True):
                result[target] += factor * x[source]
            return result
        for column in np.ndindex(x.shape[1:]):
            np.add.at(result[:, *column], targets, data[used] * x[:, *column][sources])
        return result

    return multiply


define(Op("sparse_matmul", Kind.OTHER, _infer_product, _product, can_fail=always))
