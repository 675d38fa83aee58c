"""Products of scipy.sparse's CSR and CSC matrices with arrays, and their transposes."""

import sys
from functools import partial
from typing import Any

import numpy as np

from jitinterp_ir import Dim

from ...tracing.python.attributes import class_of
from ...tracing.python.host import Host
from ...tracing.recording.proxies import Instance
from ...tracing.recording.rules import by_name
from ...tracing.recording.traced import Traced
from ...tracing.stops import Unsupported
from ..core import as_dim, cast, op, with_shape
from .core import apply, check_version

_CLASSES = ("csr_array", "csc_array", "csr_matrix", "csc_matrix")
_PARTS = ("data", "indices", "indptr")


def _opened(host: Host, matrix: Any) -> tuple[type, list[Traced], tuple[Any, Any]]:
    """The class, the three arrays and the shape."""
    check_version()
    cls, sparse = class_of(matrix), sys.modules["scipy.sparse"]
    if not any(cls is getattr(sparse, name) for name in _CLASSES):
        raise Unsupported(f"it uses a {cls.__name__}, which has no rule", "Convert it to CSR")
    *parts, shape = (host.attributes.get(matrix, name) for name in (*_PARTS, "_shape"))
    if len(shape) != 2 or not all(isinstance(x, Traced) for x in parts):
        raise Unsupported("it uses a sparse array that is not a matrix of plain numbers")
    return cls, parts, shape


def _product(by_rows: bool, parts: list[Traced], shape: tuple[Any, Any], x: Traced) -> Traced:
    data, indices, pointers = parts
    dtype = np.result_type(data.dtype, x.dtype)
    if dtype not in (np.float32, np.float64):
        raise Unsupported(f"it takes a sparse product in {dtype}, which has no rule")
    rows: Dim = as_dim(shape[0])
    x = with_shape(cast(x, dtype), (as_dim(shape[1]), *x.shape[1:]))
    pointers = with_shape(pointers, ((rows if by_rows else x.shape[0]) + 1,))
    data = with_shape(cast(data, dtype), indices.shape)
    return op("sparse_matmul", data, indices, pointers, x, rows=rows, by_rows=by_rows)


def _is_dense(item: Any) -> bool:
    return isinstance(item, Traced) and item.ndim in (1, 2)


@by_name("scipy.sparse._base", "_spbase.__matmul__", "_spbase._matmul_dispatch")
def _matmul(host: Host, _: Any, original: Any, self: Any, other: Any) -> Any:
    if not _is_dense(other):
        raise Unsupported("it multiplies a sparse matrix by other than a vector or a matrix")
    cls, parts, shape = _opened(host, self)

    def matmul(parts: list[Any], shape: tuple[int, int], x: Any) -> Any:
        return cls(tuple(part.copy() for part in parts), shape=shape) @ x

    matmul.__name__, matmul.__module__ = f"{cls.__name__}.__matmul__", "scipy.sparse"
    return apply(
        host, matmul, partial(_product, cls.__name__.startswith("csr")), parts, shape, other
    )


@by_name("scipy.sparse._base", "_spbase.__rmatmul__", "_spbase._rmatmul_dispatch")
def _from_the_left(host: Host, function: Any, original: Any, self: Any, other: Any) -> Any:
    if not _is_dense(other):
        raise Unsupported("it multiplies a sparse matrix by other than a vector or a matrix")
    turned = _transpose(host, function, original, self), host.call(np.transpose, other)
    return host.call(np.transpose, _matmul(host, function, original, *turned))


@by_name("scipy.sparse._csr", "_csr_base.transpose")
@by_name("scipy.sparse._csc", "_csc_base.transpose")
def _transpose(host: Host, _: Any, original: Any, self: Any, *args: Any, **kwargs: Any) -> Instance:
    """The rows of a CSR matrix are the columns of a CSC one, in the same arrays."""
    if args or kwargs:
        raise Unsupported("it transposes a sparse matrix with options")
    cls, parts, shape = _opened(host, self)
    other = getattr(sys.modules["scipy.sparse"], _CLASSES[_CLASSES.index(cls.__name__) ^ 1])
    attributes = {"_shape": shape[::-1], "maxprint": other((1, 1)).maxprint}
    views = {name: x[:] for name, x in zip(_PARTS, parts, strict=True)}
    return Instance(host.attributes.class_value(other), attributes | views)
