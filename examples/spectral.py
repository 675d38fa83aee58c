"""Calibrates a spectral solver: finds the coefficients of a wave equation from noisy snapshots.

The equation is `u_t + speed * u * u_x + dispersion * u_xxx = viscosity * u_xx`, on a circle. The
fit is by Gauss-Newton steps. Their Jacobian has three columns, so `jacobian` takes forward mode
through the time loop and its FFTs. `--plot FILE` draws the fit, and needs matplotlib.
"""

import argparse
import time

import numpy as np

from jitinterp import jacobian, jit

NAMES = ("speed", "dispersion", "viscosity")
TRUTH, GUESS = np.array([1.0, 0.02, 0.05]), np.array([0.6, 0.04, 0.15])
POINTS, STEPS, DT, NOISE = 64, 400, 0.004, 0.01
X = np.linspace(0, 2 * np.pi, POINTS, endpoint=False)
WAVES = np.arange(POINTS // 2 + 1)
KEPT = WAVES < POINTS / 3  # the others would alias


def solve(coefficients, start):
    """The midpoint rule, with the linear terms solved exactly. Each row of `start` is one wave."""
    speed, dispersion, viscosity = coefficients
    half_step = np.exp(0.5 * DT * (1j * dispersion * WAVES**3 - viscosity * WAVES**2))
    steepening = -0.5j * DT * speed * WAVES * KEPT
    spectrum = np.fft.rfft(start)
    for _ in range(STEPS):
        middle = half_step * (
            spectrum + 0.5 * steepening * np.fft.rfft(np.fft.irfft(spectrum) ** 2)
        )
        change = steepening * np.fft.rfft(np.fft.irfft(middle) ** 2)
        spectrum = half_step * (half_step * spectrum + change)
    return np.fft.irfft(spectrum)


def misfit(logarithms, start, observed):
    """The unknowns are logarithms, which keeps the coefficients positive."""
    return (solve(np.exp(logarithms), start) - observed).ravel()


def by_differences(logarithms, *data):
    """What plain NumPy has in place of a Jacobian."""
    moves = 1e-6 * np.eye(len(logarithms))
    ends = [misfit(logarithms + move, *data) - misfit(logarithms - move, *data) for move in moves]
    return np.stack(ends, axis=1) / 2e-6


def calibrate(residuals, slopes, *data):
    """The coefficients, their relative standard errors, and the seconds that it took."""
    logarithms, began = np.log(GUESS), time.perf_counter()
    for _ in range(8):
        matrix = slopes(logarithms, *data)
        step = np.linalg.lstsq(matrix, residuals(logarithms, *data))[0]
        logarithms = logarithms - np.clip(step, -0.5, 0.5)
    errors = NOISE * np.sqrt(np.diag(np.linalg.inv(matrix.T @ matrix)))
    return np.exp(logarithms), errors, time.perf_counter() - began


def plot(found, start, observed, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3), layout="constrained")
    curves = zip(observed, solve(GUESS, start), solve(found, start), strict=True)
    for axes, (points, before, after) in zip(figure.subplots(1, len(start)), curves, strict=True):
        axes.plot(X, points, "k.", label="observed")
        axes.plot(X, before, "--", label="first guess")
        axes.plot(X, after, label="calibrated")
        axes.set_xlabel("x")
    axes.legend()
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", metavar="FILE")
    options = parser.parse_args()
    start = np.array([np.sin(X), 1.5 * np.exp(-2 * (X - 2) ** 2)])
    observed = solve(TRUTH, start) + NOISE * np.random.default_rng(0).standard_normal(start.shape)

    compiled = jit(misfit, strict=True), jit(jacobian(misfit), strict=True)
    calibrate(*compiled, start, observed)  # This call compiles.
    found, errors, fast = calibrate(*compiled, start, observed)
    for name, value, error, true in zip(NAMES, found, errors, TRUTH, strict=True):
        print(f"{name:>10}: {value:.4f} +- {value * error:.4f}, and in truth {true}")
        assert abs(value / true - 1) < 3 * error < 0.1
    same, _, plain = calibrate(misfit, by_differences, start, observed)
    np.testing.assert_allclose(found, same, 1e-6)
    print(f"The fit takes {plain:.2f} s in NumPy with differences, and {fast:.2f} s here:")
    print(f"speed-up {plain / fast:.1f}x")
    if options.plot:
        plot(found, start, observed, options.plot)


if __name__ == "__main__":
    main()
