"""`scipy.special.logsumexp`.

Without weights it is two reductions that fuse. Otherwise SciPy's own code is traced. That sets the
largest elements and the zero weights apart, so differentiating it is wrong at ties and at such
weights. Its value is kept, with the derivatives of the plain formula.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...tracing.python.host import Host
from ...tracing.recording.recorder import current
from ...tracing.recording.rules import Rule, by_name, substitute
from ...tracing.recording.traced import Traced
from ..core import asarray, call, cast, op, ufunc, where
from ..numpy.reductions import reduce
from .core import fixed, test


def _fixed(argument: Any) -> Any:
    return substitute(argument, lambda x: op("stop_gradient", x).in_form(x.form))


def _unweighted(x: Traced, axis: Any, *, keepdims: Any) -> Any:
    """One of the largest terms is left to `log1p`, so that the others keep their digits."""
    peak = fixed(reduce("max", x, axis, True))
    gaps = x - where(test("isfinite", peak), peak, 0)
    peaks = cast(test("equal", gaps, 0), x.dtype)
    rest, ties = (reduce("sum", y, axis, True) for y in (ufunc(np.exp, gaps) - peaks, peaks))
    result = ufunc(np.log1p, rest + (ties - 1)) + peak
    if current().tapes:  # the sum of nothing has the gradient 0
        result = where(test("equal", peak, -np.inf), peak, result)
    return result if keepdims else call(np.squeeze, result, axis)


@by_name("scipy.special._logsumexp", "logsumexp")
def _logsumexp(
    host: Host,
    function: Callable[..., Any],
    original: Callable[..., Any],
    a: Any,
    axis: Any = None,
    b: Any = None,
    keepdims: Any = False,
    return_sign: Any = False,
) -> Any:
    if isinstance(a, Traced) and a.ndim and a.dtype.kind == "f" and b is None and not return_sign:
        if all(host.recorder.at_least(dim, 1) for dim in a.shape):
            return host.apply_rule(Rule(function, _unweighted), a, axis, keepdims=keepdims)
    if not host.recorder.tapes:
        return original(a, axis, b, keepdims, return_sign)
    a, b, axis = host.operand((a, b, axis))
    x, weights = asarray(a), None if b is None else asarray(b)
    if any(part is not None and part.dtype.kind == "c" for part in (x, weights)):
        return original(a, axis, b, keepdims, return_sign)
    found = original(_fixed(a), axis, _fixed(b), keepdims, return_sign)
    value: Traced = found[0] if return_sign else found
    x = cast(x, value.dtype)
    if weights is not None:
        x, weights = call(np.broadcast_arrays, x, cast(weights, value.dtype))
    sizes = x if weights is None else where(weights == 0, -np.inf, x)
    peak = op("stop_gradient", call(np.max, sizes, axis, keepdims=True, initial=-np.inf))
    gaps = x - where(ufunc(np.isfinite, peak), peak, 0)
    if weights is None:
        terms = ufunc(np.exp, gaps)
    else:
        overflows = (weights == 0) & ~(gaps < float(np.log(np.finfo(x.dtype).max)))
        terms = weights * ufunc(np.exp, where(overflows, -np.inf, gaps))
    total = call(np.sum, terms, axis)
    total = ufunc(np.log, total * op("stop_gradient", ufunc(np.sign, total)))
    total = op("reshape", total, shape=value.shape)
    # The sum of nothing has the gradient 0, and an infinite one has NaN.
    change = total - where(value == np.inf, 0, op("stop_gradient", total))
    value = ufunc(np.add, value, where(value == -np.inf, 0, change))
    return (value, found[1]) if return_sign else value
