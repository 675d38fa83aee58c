"""The nearest equivalents of the workloads that numba cannot run as they are written.

numba has no `keepdims`, its `max` and `mean` take no axis, and with `parallel=True` it refuses to
broadcast a dimension of size 1. So each function here loops over rows, and keeps the workload's
array expressions for one row: scalar loops would time a different program.
"""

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
