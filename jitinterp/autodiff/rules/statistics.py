"""Medians, quantiles and weighted counts."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from jitinterp_ir.dims import product

from ...ops.selection import INT64
from ..terms import Term
from .calls import NoRule, Pairs, as_array, call_rule, require_default, require_fixed


def _quantiles(g: Term, a: Any, q: Any, axis: Any, *, whole: int, skips_nans: bool) -> Pairs:
    """Each quantile interpolates between the two elements whose ranks lie around its position."""
    require_fixed(axis=axis)
    x, fractions = as_array(g.emitter, a, g.dtype), as_array(g.emitter, q, float) / whole
    reduced = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    kept = [k for k in range(x.ndim) if k not in reduced]
    turned, last = x.transpose([*kept, *reduced]), len(kept)
    batch, count = turned.shape[:last], product(fractions.shape)
    rows = turned.reshape((*batch, product(turned.shape[last:])))
    order = rows.op("argsort", axis=last, stable=True)
    ranks = order.op("argsort", axis=last, stable=True).cast(float)
    numbers = rows.equals(rows).cast(float).sum([last]).expand(last)
    top = numbers - 1
    position = fractions.reshape((count, *[1] * rows.ndim)) * top
    if not skips_nans:  # a NaN is then the result, and the first one has the rank `numbers`
        has_nans = numbers < g.emitter.size(rows.shape[last], float)
        top, position = has_nans.where(numbers, top), has_nans.where(numbers, position)
    lower = position.op("floor").op("minimum", top - 1).op("maximum", 0)
    is_lower, is_upper = ((ranks.equals(lower + k) & (top > k - 1)).cast(float) for k in (0, 1))
    steps, g = is_upper - is_lower, g.reshape((count, *batch, 1))
    by_rows = g.shared((is_lower + steps * (position - lower)).cast(g.dtype).masked()).sum([0])
    by_q = g.cast(float).times(steps.times(rows.cast(float))).times(top / whole)
    return [
        (a, by_rows.reshape(turned.shape).transpose(np.argsort([*kept, *reduced]).tolist())),
        (q, by_q.sum(range(1, by_q.ndim)).reshape(fractions.shape)),
    ]


def _define(prefix: str) -> None:
    @call_rule(f"np.{prefix}median")
    def median(
        gs: list[Term],
        ys: list[Term],
        a: Any,
        axis: Any = None,
        out: None = None,
        overwrite_input: bool = False,
        keepdims: Any = False,
    ) -> Pairs:
        return _quantiles(gs[0], a, 0.5, axis, whole=1, skips_nans=bool(prefix))

    def quantile(name: str, whole: int) -> None:
        @call_rule(f"np.{prefix}{name}")
        def rule(
            gs: list[Term],
            ys: list[Term],
            a: Any,
            q: Any,
            axis: Any = None,
            out: None = None,
            overwrite_input: bool = False,
            method: str = "linear",
            keepdims: Any = False,
            weights: Any = None,
        ) -> Pairs:
            require_default(weights=weights)
            if method != "linear":
                raise NoRule(f"with the method {method!r}")
            return _quantiles(gs[0], a, q, axis, whole=whole, skips_nans=bool(prefix))

    quantile("quantile", 1)
    quantile("percentile", 100)


_define("")
_define("nan")


@call_rule("np.bincount")
def _bincount(gs: list[Term], ys: list[Term], x: Any, weights: Any, minlength: Any = 0) -> Pairs:
    emitter = ys[0].emitter
    found = gs[0].op("gather", as_array(emitter, x, INT64))
    return [(weights, found.reshape(as_array(emitter, weights, float).shape))]
