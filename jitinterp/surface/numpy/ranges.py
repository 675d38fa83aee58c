"""Arrays that are made from positions: ranges, grids, diagonals and triangles."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jitinterp_ir import Dim

from ...tracing.recording.recorder import current
from ...tracing.recording.rules import F, adopt, leaves, method, rule, substitute
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported
from ..core import (
    FLOAT64,
    INT64,
    LARGEST_SIZE,
    as_axis,
    as_dim,
    as_shape,
    asarray,
    broadcast_to,
    cast,
    convert,
    not_negative,
    op,
    require,
    result_type,
    ufunc,
    where,
    with_unit_axes,
)
from .creation import zeros
from .indexing import nonzero
from .joining import concatenate
from .mutation import setitem
from .reductions import reduce, totalled_in
from .shapes import flatten, moveaxis

LONG_DIAGONAL = 2048  # from here on, it is written to zeros, most of which then take no memory


def maker(function: Callable[..., Any]) -> Callable[[F], F]:
    """Like `rule`, except that a call with no changing argument gives a constant."""

    def register(record: F) -> F:
        @rule(function)
        def make(*args: Any, **kwargs: Any) -> Any:
            if not all(x.fixed and x.form is not Form.ARRAY for x in leaves((args, kwargs))):
                return record(*args, **kwargs)
            args, kwargs = substitute((args, kwargs), Traced.real)
            return adopt(function(*args, **kwargs))

        return record

    return register


def iota(size: Dim) -> Traced:
    not_negative((size,))
    return op("iota", size=size)


def along(axis: int, ndim: int, vector: Traced) -> Traced:
    """A vector, laid along one of `ndim` axes."""
    return with_unit_axes(vector, [other for other in range(ndim) if other != axis])


@maker(np.arange)
def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Traced:
    start, stop = (0, start) if stop is None else (start, stop)
    step = 1 if step is None else step
    kinds = {asarray(x).dtype for x in (start, stop, step)}
    natural = np.result_type(INT64, *kinds)
    dtype = natural if dtype is None else np.dtype(dtype)
    is_count = type(start) is type(step) is int and (start, step) == (0, 1)
    if natural == INT64 and (dtype in (INT64, FLOAT64) or (is_count and dtype.itemsize >= 4)):
        stride = current().concrete(step)
        span = (as_dim(stop) - as_dim(start)) * (1 if stride > 0 else -1)
        size = (span + abs(stride) - 1) // abs(stride) if current().at_least(span, 0) else 0
        return cast(iota(size) if is_count else iota(size) * step + start, dtype)
    if dtype != FLOAT64 or not kinds <= {INT64, FLOAT64}:
        raise Unsupported("np.arange has no rule for these dtypes")
    first, last, step = (convert(x, FLOAT64).in_form(Form.SCALAR) for x in (start, stop, step))
    steps = (last - first) / step
    require((abs(steps) < 2.0**53) & ((steps != 0) | (last == first)), "the length is in range")
    index = iota(as_dim(cast(ufunc(np.maximum, ufunc(np.ceil, steps), 0), INT64)))
    second = first + step  # NumPy's spacing is that of the first two elements, once rounded
    return where(index == 0, first, where(index == 1, second, first + index * (second - first)))


@maker(np.linspace)
def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, *, dtype: Any = None
) -> Traced:
    kind = result_type(start, stop, 1.0)
    first, last = (convert(x, kind).in_form(Form.SCALAR) for x in (start, stop))
    size = as_dim(num)
    gaps = size - 1 if endpoint else size
    if first.ndim or last.ndim:
        raise Unsupported("np.linspace has no rule for arrays as its ends")
    index, span = cast(places := iota(size), kind), last - first
    if current().at_least(gaps, 1):
        step = span / current().size(gaps)
        points = where(step == 0, index / current().size(gaps) * span, index * step) + first
        points = where(places == current().size(gaps), last, points) if endpoint else points
    else:
        points = index * span + first
    dtype = kind if dtype is None else np.dtype(dtype)
    return cast(ufunc(np.floor, points) if dtype.kind in "iu" else points, dtype)


@maker(np.logspace)
def _logspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0) -> Any:
    if asarray(base).ndim:
        raise Unsupported("np.logspace has no rule for an array of bases")
    return ufunc(np.power, base, _linspace(start, stop, num, endpoint))


def offsets(rows: Dim, columns: Dim) -> Any:
    """For each element of a matrix, how far above the main diagonal it lies."""
    return iota(columns) - iota(rows)[:, None]


def _diagonal_number(k: Any) -> Any:
    """NumPy's own arithmetic on one near 2**63 overflows."""
    if isinstance(k, Traced) and k.dim is None:
        require(abs(cast(k, FLOAT64).in_form(Form.SCALAR)) < LARGEST_SIZE, "an offset is not huge")
    return k


@maker(np.eye)
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Traced:
    return cast(
        offsets(as_dim(N), as_dim(N if M is None else M)) == _diagonal_number(k), np.dtype(dtype)
    )


@maker(np.identity)
def _identity(n: Any, dtype: Any = None) -> Traced:
    return _eye(n, dtype=dtype)


@maker(np.tri)
def _tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Traced:
    return cast(
        offsets(as_dim(N), as_dim(N if M is None else M)) <= _diagonal_number(k), np.dtype(dtype)
    )


@rule(np.tril)
def _tril(m: Any, k: Any = 0) -> Traced:
    x = asarray(m)
    return where(
        offsets(x.shape[-2:][0], x.shape[-1]) <= _diagonal_number(k), x, convert(0, x.dtype)
    )


@rule(np.triu)
def _triu(m: Any, k: Any = 0) -> Traced:
    x = asarray(m)
    return where(
        offsets(x.shape[-2:][0], x.shape[-1]) >= _diagonal_number(k), x, convert(0, x.dtype)
    )


@maker(np.tril_indices)
def _tril_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Traced, ...]:
    return nonzero(_tri(n, m, k, bool))


@maker(np.triu_indices)
def _triu_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Traced, ...]:
    return nonzero(~_tri(n, m, k - 1, bool))


@maker(np.indices)
def _indices(dimensions: Any, dtype: Any = int) -> Traced:
    shape = as_shape(dimensions)
    grids = [broadcast_to(along(i, len(shape), iota(n)), shape) for i, n in enumerate(shape)]
    return op("copy", cast(op("stack", *grids, axis=0), np.dtype(dtype)), order="C")


@rule(np.meshgrid)
def _meshgrid(*xi: Any, sparse: Any = False, indexing: Any = "xy") -> tuple[Traced, ...]:
    vectors, axes = [flatten(asarray(x)) for x in xi], list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = tuple(vectors[axis].shape[0] for axis in axes)
    grids = [along(axis, len(axes), x) for axis, x in zip(axes, vectors, strict=True)]
    return tuple(x if sparse else op("copy", broadcast_to(x, shape), order="C") for x in grids)


@rule(np.diagonal)
@method("diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Traced:
    x, k = asarray(a), as_dim(offset)
    x = moveaxis(x, (as_axis(axis1, x.ndim), as_axis(axis2, x.ndim)), (-2, -1))
    x = x[..., offset:] if current().at_least(k, 0) else x[..., -offset:, :]
    rows, columns = x.shape[-2:]
    size = current().size(rows if current().at_least(columns, rows) else columns)
    x = x[..., :size, :size]
    result = op("diagonal", x)
    return broadcast_to(result, result.shape)  # which makes it read-only, as NumPy's is


@rule(np.linalg.diagonal)
def _last_diagonal(x: Any, /, *, offset: Any = 0) -> Traced:
    return diagonal(x, offset, -2, -1)


@rule(np.trace)
@method("trace")
def _trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Traced:
    x = diagonal(a, offset, axis1, axis2)
    return reduce("sum", x, -1, False, totalled_in(x, dtype))


@rule(np.linalg.trace)
def _last_trace(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Traced:
    return _trace(x, offset, -2, -1, dtype)


@rule(np.diag)
def _diag(v: Any, k: Any = 0) -> Traced:
    return diagonal(v, k) if asarray(v).ndim == 2 else _diagflat(v, k)


@rule(np.diagflat)
def _diagflat(v: Any, k: Any = 0) -> Traced:
    x, k = flatten(asarray(v)), k.__index__()
    recorder, size = current(), x.shape[0] + abs(k)
    if recorder.only_runs and recorder.at_least(size, LONG_DIAGONAL):
        result, places = zeros((recorder.size(size),) * 2, x.dtype), iota(x.shape[0])
        setitem(result, (places + max(-k, 0), places + max(k, 0)), x)
        return result
    gap = zeros(abs(k), x.dtype)
    row = concatenate([gap, x] if k > 0 else [x, gap]) if k else x
    places = cast(iota(size), np.dtype(np.int16) if recorder.only_runs else INT64)
    return where(places == (places + k)[:, None], row, convert(0, x.dtype))
