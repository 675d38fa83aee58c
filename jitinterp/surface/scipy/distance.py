"""Distances between the rows of matrices, from scipy.spatial.distance."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ...tracing.recording.recorder import current
from ...tracing.recording.traced import Traced
from ...tracing.stops import Unsupported
from ..core import FLOAT64, call, cast, dense, only_default, ufunc, where, with_shape
from ..numpy.ranges import iota
from .core import real_array, scipy_rule

MODULE = "scipy.spatial.distance"
MAX_UNROLLED = 8  # columns. A sum over so few is best written out, and then it is pointwise.
MAX_TERMS = 1 << 25  # A gradient may store each term, where SciPy needs no memory for them.


def _total(term: Callable[[Any, Any], Any], a: Traced, b: Traced) -> Any:
    columns = a.shape[-1]
    if isinstance(columns, int) and 0 < columns <= MAX_UNROLLED:
        return reduce(operator.add, (term(a[..., k], b[..., k]) for k in range(columns)))
    return call(np.sum, term(a, b), -1)


def _squared(u: Any, v: Any) -> Any:
    return ufunc(np.square, u - v)


def _distances(a: Traced, b: Traced, metric: Any, p: Any) -> Any:
    """Between the points on the last axes, which broadcast."""
    if p is not None and metric != "minkowski":
        raise TypeError("only the Minkowski distance takes p")
    if metric == "minkowski":
        if type(p := 2 if p is None else p) not in (int, float):
            raise Unsupported("it takes a Minkowski distance whose p changes")
        metric = {1: "cityblock", 2: "euclidean", math.inf: "chebyshev"}.get(p, metric)
    match metric:
        case "euclidean":
            return ufunc(np.sqrt, _total(_squared, a, b))
        case "sqeuclidean":
            return _total(_squared, a, b)
        case "cityblock":
            return _total(lambda u, v: abs(u - v), a, b)
        case "minkowski":
            return _total(lambda u, v: abs(u - v) ** p, a, b) ** (1 / p)
        case "chebyshev":  # SciPy's comparisons pass over a NaN
            gaps = abs(a - b)
            return call(np.max, where(gaps == gaps, gaps, 0), -1, initial=0)
        case "cosine":
            sizes = [ufunc(np.sqrt, _total(operator.mul, x, x)) for x in (a, b)]
            return 1 - call(np.clip, _total(operator.mul, a, b) / (sizes[0] * sizes[1]), -1, 1)
    raise Unsupported("it takes distances in a metric that has no rule")


def _points(item: Any) -> Traced:
    x = real_array(item)
    if x.ndim != 2:
        raise ValueError("the points must be the rows of a matrix")
    return cast(x, FLOAT64)


def _check_size(*sizes: Any) -> None:
    if not current().at_least(MAX_TERMS, math.prod(sizes)):
        raise Unsupported(f"it takes distances with more than {MAX_TERMS:,} terms")


@scipy_rule(MODULE, "cdist")
def _cdist(XA: Any, XB: Any, metric: Any = "euclidean", *, out: Any = None, p: Any = None) -> Any:
    only_default(out=out)
    a, b = _points(XA), _points(XB)
    _check_size(*a.shape, b.shape[0])
    b = with_shape(b, (b.shape[0], a.shape[1]))
    return dense(_distances(a[:, None], b[None], metric, p))


@scipy_rule(MODULE, "pdist")
def _pdist(X: Any, metric: Any = "euclidean", *, out: Any = None, p: Any = None) -> Any:
    only_default(out=out)
    x = _points(X)
    _check_size(*x.shape, x.shape[0])
    first, second = call(np.triu_indices, current().size(x.shape[0]), 1)
    return _distances(x[first], x[second], metric, p)


@scipy_rule(MODULE, "squareform")
def _squareform(X: Any) -> Any:
    x = real_array(X)
    if x.ndim != 1 or not (count := current().fix(x.shape[0])):
        raise Unsupported("squareform has a rule only for a vector of distances")
    n = math.isqrt(2 * count) + 1
    rows, columns = iota(n)[:, None], iota(n)
    low, high = ufunc(np.minimum, rows, columns), ufunc(np.maximum, rows, columns)
    place = ufunc(np.right_shift, low * (2 * n - 3 - low), 1) + high - 1
    return where(rows == columns, x.dtype.type(0), x[place])
