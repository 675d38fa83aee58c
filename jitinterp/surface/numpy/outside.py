"""Code from outside that runs inside the graph: pure functions and foreign ufuncs."""

import numpy as np

from ...tracing.recording.rules import FOREIGN, Rule, pure
from ...tracing.stops import Unsupported
from .pointwise import ufunc_rule

# These have no effect, call no function of the user's, and never return a view.
_PURE = """
    argpartition array_equiv bartlett blackman hamming hanning histogram histogram2d
    histogram_bin_edges histogramdd i0 isin kaiser lexsort median nanmedian nanpercentile
    nanquantile packbits partition percentile polyadd polyfit polysub quantile ravel_multi_index
    resize sort_complex unpackbits unwrap
"""
_SIZED_BY_VALUES = """
    bincount intersect1d setdiff1d setxor1d union1d unique unique_all unique_counts unique_inverse
    unique_values roots poly polydiv polymul
"""
_LINALG = (
    "cond eig eigh eigvals eigvalsh lstsq matrix_rank pinv qr svd svdvals tensorinv tensorsolve"
)

for _module, _names in ((np, _PURE), (np.linalg, _LINALG)):
    pure(*(getattr(_module, name) for name in _names.split()))
pure(*(getattr(np, name) for name in _SIZED_BY_VALUES.split()), sized_by_values=True)


def _foreign_ufunc(function: np.ufunc) -> Rule:
    """Such as scipy.special's. Its own inner loop runs natively."""
    if function.signature or all("O" in loop for loop in function.types):
        raise Unsupported(
            f"it calls the ufunc {function.__name__}", "Wrap it in jitinterp.python_op"
        )
    return Rule(function, ufunc_rule(function))


FOREIGN[np.ufunc] = _foreign_ufunc
