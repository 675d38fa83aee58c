"""Functions of an installed package compile as a user's own do, helpers and checks included."""

import numpy as np
import pytest
from scipy import constants, integrate, linalg, optimize, signal, special
from scipy.spatial import distance

from jitinterp import jit
from oracle import assert_same, check, normal

X, Y, A = normal(6), normal(6, seed=1), normal(3, 3)

CASES = {
    "rosen": (optimize.rosen, X),
    "rosen_der": (optimize.rosen_der, X),
    "rosen_hess_prod": (optimize.rosen_hess_prod, X, Y),
    "softmax": (special.softmax, A, 1),
    "log_softmax": (special.log_softmax, X),
    "cosine": (distance.cosine, X, Y),
    "correlation": (distance.correlation, X, Y),
    "cityblock": (distance.cityblock, X, Y),
    "chebyshev": (distance.chebyshev, X, Y),
    "braycurtis": (distance.braycurtis, X, Y),
    "jensenshannon": (distance.jensenshannon, abs(X), abs(Y)),
    "mahalanobis": (distance.mahalanobis, X[:3], Y[:3], A @ A.T),
    "convert_temperature": (constants.convert_temperature, X, "Celsius", "F"),
    "lambda2nu": (constants.lambda2nu, X),
    "value": (lambda x: x * constants.value("electron mass"), X),
    "trapezoid": (integrate.trapezoid, X, Y),
    "chirp": (signal.chirp, X, 1.0, 2.0, 3.0),
    "gausspulse": (signal.gausspulse, X, 2),
    "hann": (lambda x: x * signal.windows.hann(len(x)), X),
    "block_diag": (linalg.block_diag, A, A),
    "khatri_rao": (linalg.khatri_rao, A, A),
}


@pytest.mark.parametrize("name", CASES)
def test_scipy(name):
    f, *args = CASES[name]
    other = [1.5 * item if isinstance(item, np.ndarray) else item for item in args]
    assert check(f, tuple(args), tuple(other), fuse=False).stats.traces == 1


def test_a_library_function_is_fused_with_its_caller():
    check(lambda x: optimize.rosen(np.tanh(x)), (X,), (Y[:5],), (Y[:4],))


def test_a_library_raises_its_own_errors():
    g = jit(constants.convert_temperature, strict=True, fuse=False)
    assert_same(g(X, "C", "K"), X + 273.15)
    with pytest.raises(NotImplementedError, match="unsupported"):
        g(X, "C", "no such scale")
