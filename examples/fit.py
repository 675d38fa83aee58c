"""SciPy's `minimize` on a compiled value and gradient: fits a damped wave to noisy samples."""

import time

import numpy as np
from scipy.optimize import minimize

from jitinterp import value_and_grad

TRUTH = np.array([2.0, 0.3, 3.0, 0.5])


def wave(parameters, t):
    height, decay, frequency, phase = parameters
    return height * np.exp(-decay * t) * np.cos(frequency * t + phase)


def loss(parameters, t, samples):
    return np.mean((wave(parameters, t) - samples) ** 2)


def main():
    t = np.linspace(0, 5, 2000)
    samples = wave(TRUTH, t) + np.random.default_rng(0).normal(0, 0.05, t.shape)
    objective = value_and_grad(loss)

    def fit(function, jac):
        began = time.perf_counter()
        result = minimize(function, [1, 0.5, 2.8, 0], (t, samples), method="L-BFGS-B", jac=jac)
        return result.x, time.perf_counter() - began

    found, _ = fit(objective, jac=True)
    np.testing.assert_allclose(found, TRUTH, atol=0.02)
    print(f"Fitted {found.round(3)} to samples of {TRUTH}")
    rounds = [(fit(loss, jac=None)[1], fit(objective, jac=True)[1]) for _ in range(5)]
    plain, fast = np.median(rounds, axis=0) * 1e3
    print(f"NumPy with differences {plain:.1f} ms, jitinterp {fast:.1f} ms, the solver included:")
    print(f"speed-up {plain / fast:.1f}x")


if __name__ == "__main__":
    main()
