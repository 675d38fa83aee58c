"""`scipy.stats.multivariate_normal`. SciPy's own code is traced, but for two constructors."""

import sys
from typing import Any

import numpy as np

from ...tracing.python.host import Host
from ...tracing.recording.proxies import Instance
from ...tracing.recording.rules import by_name
from ...tracing.recording.traced import Traced
from ...tracing.stops import Unsupported
from ..core import FLOAT64, call, cast, op, ufunc
from ..numpy.ranges import offsets
from .core import apply, check_version, fixed, require_finite
from .stats import copy_of

MODULE = "scipy.stats._multivariate"
SINGULAR = 1e6 * float(np.finfo(float).eps)  # an eigenvalue this far below the largest counts as 0


@by_name(MODULE, "multivariate_normal_gen.__init__")
def _generator(host: Host, _: Any, original: Any, self: Instance, seed: Any = None) -> None:
    """Each frozen distribution makes one, which formats its docstring."""
    check_version()
    if seed is not None:
        raise Unsupported("it gives multivariate_normal a seed")
    self.attributes |= copy_of(host, self.cls.object()).attributes


def _whitening(cov: Traced) -> tuple[Traced, Any, Any]:
    """An inverse Cholesky factor stands for SciPy's eigenvectors, which may have no derivative."""
    require_finite(cov)
    eye = cast(offsets(*cov.shape) == 0, FLOAT64)
    lower = fixed(call(np.tril, cov))
    least = SINGULAR * ufunc(np.sqrt, 2 * call(np.sum, lower * lower))  # at least SciPy's bound
    op("cho_factor", fixed(cov) - least * eye, lower=True)  # which fails unless all lie above that
    factor = op("cho_factor", cov, lower=True)
    inverse = call(np.tril, op("invert_triangular", factor, lower=True))
    log_determinant = 2 * call(np.sum, ufunc(np.log, op("diagonal", factor)))
    return call(np.transpose, inverse), log_determinant, 1e3 * least


@by_name(MODULE, "_PSD.__init__")
def _decompose(host: Host, _: Any, original: Any, self: Instance, *args: Any, **kwargs: Any) -> Any:
    caller = host.frames[-1].function.code.co_qualname
    if caller != "multivariate_normal_gen._process_parameters":
        return original(self, *args, **kwargs)

    def decompose(cov: Any) -> tuple[Any, Any, Any]:
        options = {key: bool(item) for key, item in kwargs.items()}
        real = sys.modules[MODULE]._PSD(cov, **options)
        return np.ascontiguousarray(real.U), real.log_pdet, real.eps

    decompose.__name__, decompose.__module__ = "multivariate_normal", "scipy.stats"
    (cov,) = args
    matrix, log_pdet, eps = apply(host, decompose, _whitening, cov)
    rank = host.call(len, cov)
    self.attributes |= {"_M": cov, "eps": eps, "V": cov[:, :0], "rank": rank, "U": matrix}
    self.attributes |= {"log_pdet": log_pdet, "_pinv": None}
    return None
