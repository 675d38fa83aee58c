"""The nearest equivalents of the workloads that numba cannot run as they are written.

numba has no `keepdims`, its `max` and `mean` take no axis, and with `parallel=True` it refuses to
broadcast a dimension of size 1. So each function here loops over rows, and keeps the workload's
array expressions for one row: scalar loops would time a different program. The exceptions
are for `erf` and for `np.roll` along an axis, which numba lacks for arrays, and for the sweeps
of `vertical_mixing`, whose lists it cannot type.
"""

import math
from typing import Any

import numpy as np
from numba import prange


def softmax(x: Any) -> Any:
    out = np.empty_like(x)
    for i in prange(len(x)):
        e = np.exp(x[i] - x[i].max())
        out[i] = e / e.sum()
    return out


def layer_norm(x: Any, gain: Any, bias: Any) -> Any:
    out = np.empty_like(x)
    for i in prange(len(x)):
        # Without the casts, numba's float64 scalars would promote the rows.
        centred = x[i] - np.float32(x[i].mean())
        out[i] = centred / np.float32(np.sqrt((centred**2).mean() + 1e-5)) * gain + bias
    return out


def pairwise_distance(a: Any, b: Any) -> Any:
    out = np.empty((len(a), len(b)), a.dtype)
    for i in prange(len(a)):
        out[i] = np.sqrt(((a[i] - b) ** 2).sum(axis=-1))
    return out


def black_scholes(price: Any, strike: Any, years: Any) -> Any:
    out = np.empty_like(price)
    for i in prange(len(price)):
        spread = 0.3 * np.sqrt(years[i])
        d1 = (np.log(price[i] / strike[i]) + 0.065 * years[i]) / spread
        held, paid = 1 + math.erf(d1 / np.sqrt(2)), 1 + math.erf((d1 - spread) / np.sqrt(2))
        out[i] = 0.5 * (price[i] * held - strike[i] * np.exp(-0.02 * years[i]) * paid)
    return out


def gray_scott(u: Any, v: Any) -> Any:
    (rows, columns), new_u, new_v = u.shape, np.empty_like(u), np.empty_like(v)
    for row in prange(rows):
        i = np.int64(row)
        for j in range(columns):
            below, right = i + 1 - rows, j + 1 - columns
            around_u = u[i - 1, j] + u[below, j] + u[i, j - 1] + u[i, right]
            around_v = v[i - 1, j] + v[below, j] + v[i, j - 1] + v[i, right]
            a, b = u[i, j], v[i, j]
            new_u[i, j] = a + 0.16 * (around_u - 4 * a) - a * b * b + 0.035 * (1 - a)
            new_v[i, j] = b + 0.08 * (around_v - 4 * b) + a * b * b - 0.1 * b
    return new_u, new_v


def kmeans_labels(points: Any, centres: Any) -> Any:
    out = np.empty(len(points), np.int64)
    for i in prange(len(points)):
        out[i] = np.argmin(((points[i] - centres) ** 2).sum(axis=1))
    return out


def vertical_mixing(tracer, diffusivity):
    mixed, levels = np.empty_like(tracer), tracer.shape[2]
    for i in prange(tracer.shape[0]):
        ratios = np.empty(levels)
        for j in range(tracer.shape[1]):
            ratio = value = 0.0
            for k in range(levels):
                above, below = diffusivity[i, j, k], diffusivity[i, j, k + 1]
                pivot = 1 + above + below - above * ratio
                ratios[k] = ratio = below / pivot
                mixed[i, j, k] = value = (tracer[i, j, k] + above * value) / pivot
            for k in range(levels - 2, -1, -1):
                mixed[i, j, k] += ratios[k] * mixed[i, j, k + 1]
    return mixed
