"""Hamiltonian Monte Carlo on a model written with scipy.stats. A chain is one compiled call.

It recovers a line, and the scale of its heavy-tailed noise. `--plot FILE` draws the posterior, and
needs Matplotlib.
"""

import argparse
import time

import numpy as np
from scipy import stats

from jitinterp import jit, value_and_grad

NAMES, TRUTH = ["intercept", "slope", "noise"], np.array([1.0, -2.0, 0.5])
DRAWS, WARM_UP, LEAPS, STEP = 2000, 200, 12, 0.02


def log_posterior(theta, x, y):
    """The last parameter is the logarithm of the noise, so its Jacobian is added."""
    noise = np.exp(theta[2])
    prior = stats.norm.logpdf(theta[:2], scale=10).sum() + stats.halfnorm.logpdf(noise, scale=2)
    return prior + theta[2] + stats.t.logpdf(y, 4, theta[0] + theta[1] * x, noise).sum()


def chain(density, theta, x, y, rng, count):
    draws, accepted = np.empty((count, len(theta))), 0
    height, slope = density(theta, x, y)
    for k in range(count):
        momentum = rng.standard_normal(len(theta))
        step = STEP * (0.5 + rng.random())
        energy = 0.5 * momentum @ momentum - height
        position, new_height, new_slope = theta, height, slope
        for _ in range(LEAPS):
            momentum = momentum + 0.5 * step * new_slope
            position = position + step * momentum
            new_height, new_slope = density(position, x, y)
            momentum = momentum + 0.5 * step * new_slope
        if np.log(rng.random()) < energy - (0.5 * momentum @ momentum - new_height):
            theta, height, slope = position, new_height, new_slope
            accepted += 1
        draws[k] = theta
    return draws, accepted / count


def by_differences(theta, x, y):
    """What plain SciPy has in place of a gradient."""
    height = log_posterior(theta, x, y)
    ends = [log_posterior(theta + move, x, y) for move in 1e-6 * np.eye(len(theta))]
    return height, (np.array(ends) - height) / 1e-6


def plot(draws, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3), layout="constrained")
    for axes, name, values, true in zip(figure.subplots(1, 3), NAMES, draws.T, TRUTH, strict=True):
        axes.hist(values, 40, density=True)
        axes.axvline(true, color="black")
        axes.set_xlabel(name)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", metavar="FILE")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    x = rng.standard_normal(200)
    y = TRUTH[0] + TRUTH[1] * x + TRUTH[2] * rng.standard_t(4, len(x))

    def timed(sample, density, count):
        began = time.perf_counter()
        result = sample(density, np.zeros(3), x, y, rng, count)
        return *result, (time.perf_counter() - began) / count

    sample, density = jit(chain, strict=True), value_and_grad(log_posterior)
    timed(sample, density, DRAWS)  # This call compiles.
    draws, acceptance, fast = timed(sample, density, DRAWS)
    draws = draws[WARM_UP:]
    draws[:, 2] = np.exp(draws[:, 2])
    for name, values, true in zip(NAMES, draws.T, TRUTH, strict=True):
        print(f"{name:>9}: {values.mean():6.3f} +- {values.std():.3f}, and in truth {true}")
        assert abs(values.mean() - true) < 3 * values.std() < 0.2
    plain = timed(chain, by_differences, 10)[2]
    print(f"{acceptance:.0%} of the proposals were accepted.")
    print(f"A draw takes {plain * 1e6:.0f} us in SciPy with differences, {fast * 1e6:.0f} us here:")
    print(f"speed-up {plain / fast:.1f}x")
    if options.plot:
        plot(draws, options.plot)


if __name__ == "__main__":
    main()
