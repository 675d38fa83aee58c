"""`bincount`, histograms and `median`, where `jit` can do better than a call of NumPy's Python.

A count is a Python loop, which the tracer compiles like one of the user's. It needs no temporary.
Any call that these rules do not cover stays a PythonOp, which also has the derivatives.
"""

import operator
from typing import Any

import numpy as np

from jitinterp_ir.dims import product

from ...calls.guards import MISSING
from ...tracing.python.attributes import class_of
from ...tracing.python.host import Host
from ...tracing.recording.rules import handles
from ...tracing.recording.traced import Form, Traced
from ..core import FLOAT64, INT64, as_axis, asarray, call, cast, is_array, require, with_shape
from .followed import run_python

MAX_SORTED = 512  # elements in a row, beyond which a partition beats a sort
BLOCK = 2048  # elements whose bins are found together, so that no count waits for a search
FEW = 16  # elements, up to which a loop would be unrolled
_INTEGERS = (int, np.int64)


def _applies(host: Host, *arrays: Any) -> bool:
    recorder = host.recorder
    is_free = recorder.only_runs and not recorder.filtered
    return is_free and all(is_array(x) and x.ndim for x in arrays)


def _is_long(x: Traced) -> bool:
    return x.layout.size > FEW or not all(isinstance(size, int) for size in x.shape)


def count_indices(indices: Any, weights: Any, totals: Any) -> None:
    for k in range(len(indices)):
        totals[indices[k]] += 1 if weights is None else weights[k]


@handles(np.bincount)
def _bincount(host: Host, _: Any, x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    given = [x] if weights is None else [x, weights]
    if not (host.keeps_loops and _applies(host, *given)):
        return MISSING
    if any(y.ndim != 1 or y.dtype.kind == "c" for y in given):
        return MISSING
    if x.dtype.kind not in "iu" or x.dtype == np.uint64 or class_of(minlength) not in _INTEGERS:
        return MISSING
    if not (_is_long(x) or host.recorder.loop_depth) or not x.layout.size or x.fixed:
        return MISSING
    require(asarray(minlength) >= 0, "the least length is not negative")
    require(call(np.min, x) >= 0, "no index is negative")
    length = call(np.maximum, cast(call(np.max, x), INT64) + 1, minlength)
    if not host.recorder.is_unsure(length) and int(length.example) == minlength:
        require(length == minlength, "no index is beyond the least length")
        length = minlength
    totals = call(np.zeros, length, INT64 if weights is None else FLOAT64)
    weights = None if weights is None else with_shape(cast(weights, FLOAT64), x.shape)
    run_python(host, count_indices, x, weights, totals)
    return totals


def count_block(samples: Any, axes: Any, weights: Any, totals: Any, block: slice) -> None:
    """The last of `totals` takes what is in no bin. Each estimate is off by one bin at most."""
    places, is_inside = 0, True
    for axis in range(len(axes)):
        edges, count, low, high, scale = axes[axis]
        x = samples[axis][block]
        is_inside = is_inside & (x >= low) & (x <= high)
        estimate = np.where(is_inside, (x.astype(np.float64) - edges[0]) * scale, 0.0)
        i = np.minimum(estimate.astype(np.int32), count - 1).astype(np.int64)
        places = places * count + i - (x < edges[i]) + ((x >= edges[i + 1]) & (i < count - 1))
    count_indices(
        np.where(is_inside, places, len(totals) - 1),
        weights if weights is None else weights[block],
        totals,
    )


def count_in_bins(samples: Any, axes: Any, weights: Any, totals: Any) -> None:
    for start in range(0, len(samples[0]), BLOCK):
        count_block(samples, axes, weights, totals, slice(start, start + BLOCK))


def _equal_bins(x: Traced, count: int, ends: Any) -> tuple[Any, ...] | None:
    """None if this call's range is empty, tiny or huge, for which NumPy has ways of its own."""
    try:
        low, high = ends if ends is not None else (call(np.min, x), call(np.max, x))
        edges = call(np.linspace, low, high, count + 1, dtype=x.dtype)
        first, last = (cast(end, FLOAT64).in_form(Form.SCALAR) for end in (edges[0], edges[-1]))
        least = 16 * count * float(np.finfo(x.dtype).eps) * (abs(first) + abs(last)) + 1e-30
        require((last - first > least) & (last - first < 1e30), "the bins have a usual width")
    except ValueError:
        return None
    return edges, count, low, high, count / (last - first)


def _is_a_range(ends: Any, dtype: Any) -> bool:
    kinds = (int, float, np.dtype(dtype).type)
    is_pair = type(ends) in (tuple, list) and len(ends) == 2
    return is_pair and all(class_of(x) in kinds for x in ends)


def _can_count(host: Host, samples: list[Any], counts: Any, ranges: Any, weights: Any) -> bool:
    given = samples if weights is None else [*samples, weights]
    if not (host.keeps_loops and _applies(host, *given)):
        return False
    if len({x.shape for x in given}) > 1 or not _is_long(given[0]):
        return False
    if weights is not None and weights.dtype != FLOAT64:
        return False
    return all(
        x.dtype in (np.float32, np.float64)
        and type(count) is int
        and 0 < count < 1 << 20
        and (ends is None or _is_a_range(ends, x.dtype))
        for x, count, ends in zip(samples, counts, ranges, strict=True)
    )


def _counted(host: Host, samples: list[Traced], axes: list[Any], weights: Any) -> Any:
    size = int(np.prod([axis[1] for axis in axes]))
    totals = call(np.zeros, size + 1, INT64 if weights is None else FLOAT64)
    flat = [None if x is None else call(np.ravel, x) for x in (*samples, weights)]
    given = tuple(flat[:-1]), tuple(axes), flat[-1], totals
    if isinstance(length := product(samples[0].shape), int) and length <= FEW * BLOCK:
        run_python(host, count_block, *given, slice(None))
    else:
        run_python(host, count_in_bins, *given)
    return call(np.copy, totals[:-1])


@handles(np.histogram)
def _histogram(
    host: Host,
    _: Any,
    /,
    a: Any,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Any = None,
) -> Any:
    if not (density is None or type(density) is bool):
        return MISSING
    if not _can_count(host, [a], [bins], [range], weights):
        return MISSING
    if (axis := _equal_bins(a, bins, range)) is None:
        return MISSING
    totals, edges = _counted(host, [a], [axis], weights), axis[0]
    if density:
        totals = totals / cast(call(np.diff, edges), FLOAT64) / call(np.sum, totals)
    return totals, edges


@handles(np.histogram2d)
def _histogram2d(
    host: Host,
    _: Any,
    /,
    x: Any,
    y: Any,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Any = None,
) -> Any:
    counts, ranges = (
        item if type(item) in (tuple, list) else (item, item) for item in (bins, range)
    )
    if not (density is None or density is False) or len(counts) != 2 or len(ranges) != 2:
        return MISSING
    if not _can_count(host, [x, y], counts, ranges, weights) or x.ndim != 1:
        return MISSING
    if not x.dtype == y.dtype == FLOAT64 or counts[0] * counts[1] >= 1 << 24:
        return MISSING
    first, second = map(_equal_bins, (x, y), counts, ranges)
    if first is None or second is None:
        return MISSING
    totals = call(np.zeros, (counts[0] + 2, counts[1] + 2))[1:-1, 1:-1]  # NumPy's is such a view
    found = call(np.reshape, _counted(host, [x, y], [first, second], weights), tuple(counts))
    call(operator.setitem, totals, ..., found)
    return totals, first[0], second[0]


@handles(np.median)
def _median(host: Host, _: Any, /, a: Any, axis: Any = None, *more: Any, **options: Any) -> Any:
    if (
        more
        or options
        or not _applies(host, a)
        or a.dtype.kind not in "iuf"
        or a.dtype.itemsize < 4
    ):
        return MISSING
    if axis is not None and (type(axis) is not int or as_axis(axis, a.ndim) != a.ndim - 1):
        return MISSING
    rows = call(np.ravel, a) if axis is None else a
    if not 0 < rows.layout.shape[-1] <= MAX_SORTED or rows.ndim > 2:
        return MISSING
    ordered, count = call(np.sort, rows), host.recorder.size(rows.shape[-1])
    if not host.recorder.loop_depth:
        host.recorder.assume(MAX_SORTED - rows.shape[-1], "a row is short enough to sort")
    host.recorder.assume(rows.shape[-1] - 1, "there is something to take the median of")
    dtype = a.dtype if a.dtype.kind == "f" else FLOAT64
    low, high = (cast(ordered[..., k], dtype) for k in ((count - 1) // 2, count // 2))
    middle = call(np.where, count % 2 == 1, low + 0, (low + 0 + high) / 2)  # a sum starts at 0.0
    if a.dtype.kind == "f":
        last = ordered[..., -1]
        middle = call(np.where, last == last, middle, last)
    return middle if middle.ndim else middle[()]
