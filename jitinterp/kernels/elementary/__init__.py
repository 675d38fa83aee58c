"""The elementary functions of the CPU's kernels, for float32 and float64.

A call of the C library stops LLVM from vectorising the loop around it.
These are straight-line arithmetic. They are within 4 ULP of the true value, with or without FMA,
or 8 ULP for those of `special`. They give IEEE results for NaN, infinities, signed zeros and
subnormals. Every lane computes every case, so the CPU's floating-point status flags mean nothing
after a call.
"""

from collections.abc import Callable

from .emit import Float
from .exponential import erf, exp, exp2, expit, expm1
from .hyperbolic import arccosh, arcsinh, arctanh, cosh, sinh, tanh
from .logarithmic import log, log1p, log2, log10, logaddexp, logaddexp2
from .powers import cbrt, hypot, power
from .special import erfc, erfcx, gammaln, log_ndtr, ndtr, xlog1py, xlogy
from .trigonometric import arccos, arcsin, arctan, arctan2, cos, sin, tan

FUNCTIONS: dict[str, Callable[..., Float]] = {
    function.__name__: function
    for family in (
        (exp, exp2, expm1, expit, erf),
        (log, log2, log10, log1p, logaddexp, logaddexp2),
        (power, cbrt, hypot),
        (sin, cos, tan, arcsin, arccos, arctan, arctan2),
        (sinh, cosh, tanh, arcsinh, arccosh, arctanh),
        (erfc, erfcx, ndtr, log_ndtr, gammaln, xlogy, xlog1py),
    )
    for function in family
}
