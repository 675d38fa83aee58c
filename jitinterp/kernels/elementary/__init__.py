"""Elementary functions for kernels: nopython code calls them on float32s or float64s.

numba's own versions call the C library, which stops LLVM from vectorising the loop around them.
These are straight-line arithmetic. They are within 4 ULP of the true value, with or without FMA,
and give IEEE results for NaN, infinities, signed zeros and subnormals. Every lane computes every
case, so the CPU's floating-point status flags mean nothing after a call.
"""

from typing import Any

from ..emit import as_intrinsic
from .exponential import erf, exp, exp2, expit, expm1
from .hyperbolic import arccosh, arcsinh, arctanh, cosh, sinh, tanh
from .logarithmic import log, log1p, log2, log10, logaddexp, logaddexp2
from .powers import cbrt, hypot, power
from .trigonometric import arccos, arcsin, arctan, arctan2, cos, sin, tan

FUNCTIONS: dict[str, Any] = {
    function.__name__: as_intrinsic(function)
    for family in (
        (exp, exp2, expm1, expit, erf),
        (log, log2, log10, log1p, logaddexp, logaddexp2),
        (power, cbrt, hypot),
        (sin, cos, tan, arcsin, arccos, arctan, arctan2),
        (sinh, cosh, tanh, arcsinh, arccosh, arctanh),
    )
    for function in family
}
