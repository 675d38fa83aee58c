"""Functions of float32 numbers that ONNX lacks.

They are computed in float64, whose spare digits and range let the plain formula serve.
"""

import math
from collections.abc import Callable

from .floats import LOG_2
from .program import Tensor, where


def _expm1(x: Tensor) -> Tensor:
    return (x * 0.5).op("Tanh") * (x.op("Exp") + 1)


def _log1p(x: Tensor) -> Tensor:
    return where(abs(x) > 2.0**-26, (x + 1).op("Log"), x, is_nonzero=True)


def _logaddexp(x: Tensor, y: Tensor) -> Tensor:
    gap = where(x.equals(y), 0, -abs(x - y))  # of two equal infinities too
    return x.op("Max", y) + _log1p(gap.op("Exp"))


RULES: dict[str, Callable[..., Tensor]] = {
    "expm1": _expm1,
    "log1p": _log1p,
    "log2": lambda x: x.op("Log") / LOG_2,
    "log10": lambda x: x.op("Log") / math.log(10),
    "logaddexp": _logaddexp,
}
