"""Correlations, and the helpers of `np.fft` that need no transform."""

from typing import Any

import numpy as np

from ...tracing.recording.recorder import current
from ...tracing.recording.rules import rule
from ...tracing.recording.traced import Traced
from ..core import as_axes, as_dim, asarray, call, cast, op, require, ufunc, where
from .ranges import iota, maker
from .shapes import at_least


def _correlate(x: Traced, y: Traced, mode: Any) -> Traced:
    dtype = np.result_type(x.dtype, y.dtype)
    is_swapped = not current().at_least(x.shape[0], y.shape[0])
    x, y = (y, x) if is_swapped else (x, y)
    result = op("correlate", cast(x, dtype), cast(y, dtype), mode=mode)
    return op("copy", result[::-1], order="C") if is_swapped else result


@rule(np.correlate)
def _cross_correlate(a: Any, v: Any, mode: Any = "valid") -> Traced:
    y = asarray(v)
    return _correlate(asarray(a), ufunc(np.conjugate, y) if y.dtype.kind == "c" else y, mode)


@rule(np.convolve)
def _convolve(a: Any, v: Any, mode: Any = "full") -> Traced:
    x, y = at_least(1, a), at_least(1, v)
    x, y = (x, y) if current().at_least(x.shape[0], y.shape[0]) else (y, x)
    return _correlate(x, y[::-1], mode)


def _define_shift(function: Any, sign: int) -> None:
    @rule(function)
    def record(x: Any, axes: Any = None) -> Any:
        a = asarray(x)
        axes = as_axes(axes, a.ndim)
        return call(np.roll, a, [current().size(a.shape[i] // 2 * sign) for i in axes], axes)


_define_shift(np.fft.fftshift, 1)
_define_shift(np.fft.ifftshift, -1)


@maker(np.fft.fftfreq)
def _fftfreq(n: Any, d: Any = 1.0) -> Any:
    index = iota(as_dim(n))
    return where(index <= (n - 1) // 2, index, index - n) * (1.0 / (n * d))


@maker(np.fft.rfftfreq)
def _rfftfreq(n: Any, d: Any = 1.0) -> Any:
    return iota(as_dim(n) // 2 + 1) * (1.0 / (n * d))


@rule(np.digitize)
def _digitize(x: Any, bins: Any, right: Any = False) -> Any:
    edges = asarray(bins)
    wide = cast(edges, np.dtype(float))
    require(call(np.all, wide[1:] >= wide[:-1]), "the bins ascend")
    return call(np.searchsorted, edges, x, "left" if right else "right")
