"""SciPy's `solve_ivp` with a compiled Jacobian: Robertson's stiff chemical reactions."""

import time

import numpy as np
from scipy.integrate import solve_ivp

from jitinterp import jacobian, jit

END = 1e5


def slopes(t, y):
    slow, medium, fast = 0.04 * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
    return np.array([medium - slow, slow - medium - fast, fast])


def solve(function, jac):
    began = time.perf_counter()
    result = solve_ivp(function, (0, END), [1, 0, 0], "LSODA", jac=jac, rtol=1e-10, atol=1e-14)
    return result.y[:, -1], time.perf_counter() - began


def main():
    compiled = jit(slopes, strict=True), jacobian(slopes, 1)
    found, _ = solve(*compiled)
    np.testing.assert_allclose(found, solve(slopes, None)[0], rtol=1e-6)
    np.testing.assert_allclose(found.sum(), 1)
    print(f"The concentrations at t = {END:g} are {found}, and add up to 1")
    rounds = [(solve(slopes, None)[1], solve(*compiled)[1]) for _ in range(5)]
    plain, fast = np.median(rounds, axis=0) * 1e3
    print(f"NumPy with differences {plain:.1f} ms, jitinterp {fast:.1f} ms, the solver included:")
    print(f"speed-up {plain / fast:.1f}x")


if __name__ == "__main__":
    main()
