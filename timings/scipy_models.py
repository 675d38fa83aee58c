"""Time the gradients of models that are written with SciPy, against rewrites for JAX.

jitinterp gets the SciPy code as it is. JAX is credited with the fastest of its rewrites.
"""

import argparse
from typing import Any

import numpy as np
import scipy.linalg
import scipy.stats

import jitinterp
import peers
from gradients import checked, compare
from peers import Function
from run import print_header, print_leads

GROUPS, OBSERVATIONS = 8, 200


def hierarchical(np: Any, stats: Any) -> Function:
    """A regression whose intercept varies by group. Its scales are given as logarithms."""

    def log_posterior(theta, group, x, y):
        mean, slope, spread, noise = theta[0], theta[1], np.exp(theta[2]), np.exp(theta[3])
        prior = stats.norm.logpdf(mean, 0, 10) + stats.norm.logpdf(slope, 0, 10)
        prior += stats.cauchy.logpdf(spread, 0, 5) + stats.expon.logpdf(noise) + theta[2] + theta[3]
        intercepts = theta[4:]
        prior += stats.norm.logpdf(intercepts, mean, spread).sum()
        return prior + stats.norm.logpdf(y, intercepts[group] + slope * x, noise).sum()

    return log_posterior


def covariance(np: Any, theta: Any, x: Any) -> Any:
    scale, length, noise = np.exp(theta)
    return scale * np.exp(-0.5 * ((x[:, None] - x) / length) ** 2) + noise * np.eye(len(x))


def marginal_likelihood(np: Any, linalg: Any) -> Function:
    def loss(theta, x, y):
        factor = linalg.cho_factor(covariance(np, theta, x), lower=True)
        return 0.5 * y @ linalg.cho_solve(factor, y) + np.sum(np.log(np.diag(factor[0])))

    return loss


def with_one_solve(jax: Any) -> Function:
    np = jax.numpy

    def loss(theta, x, y):
        factor = jax.lax.linalg.cholesky(covariance(np, theta, x), symmetrize_input=False)
        z = jax.scipy.linalg.solve_triangular(factor, y, lower=True)
        return 0.5 * z @ z + np.sum(np.log(np.diag(factor)))

    return loss


def with_determinant(jax: Any) -> Function:
    np = jax.numpy

    def loss(theta, x, y):
        k = covariance(np, theta, x)
        return 0.5 * y @ np.linalg.solve(k, y) + 0.5 * np.linalg.slogdet(k)[1]

    return loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, nargs="+", default=[50, 600], help="default 50 600")
    parser.add_argument("--rounds", type=int, default=5, help="samples of each engine (default 5)")
    options = parser.parse_args()
    if min(options.rounds, *options.points) < 1:
        parser.error("--rounds and --points must be at least 1")
    rivals = [peer for peer in peers.installed() if peer.package == "jax"]
    if not rivals:
        parser.error("the comparison needs JAX, which is not installed")

    import jax
    import jax.scipy.stats

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    print_header(rivals, options.rounds)

    def measure(ours: Function, rewrites: list[Function], arguments: tuple[Any, ...]) -> Any:
        theirs = {f"rewrite {k}": jax.value_and_grad(f) for k, f in enumerate(rewrites)}
        ours = jitinterp.value_and_grad(ours)
        return compare(jax, ours, theirs, arguments, rounds=options.rounds, sample=0.05)

    rng = np.random.default_rng(0)
    data = rng.integers(0, GROUPS, OBSERVATIONS), *rng.standard_normal((2, OBSERVATIONS))
    arguments = (0.3 * rng.standard_normal(4 + GROUPS), *data)
    name, rewrites = f"hierarchical, {OBSERVATIONS}", [hierarchical(jax.numpy, jax.scipy.stats)]
    rows = {name: checked(name, measure, hierarchical(np, scipy.stats), rewrites, arguments)}
    ours = marginal_likelihood(np, scipy.linalg)
    rewrites = [marginal_likelihood(jax.numpy, jax.scipy.linalg)]
    rewrites += [with_one_solve(jax), with_determinant(jax)]
    for points in options.points:
        name, arguments = f"marginal_likelihood, {points}", (np.zeros(3), *rng.random((2, points)))
        rows[name] = checked(name, measure, ours, rewrites, arguments)
    print_leads("SciPy models: value_and_grad, lead over JAX", rows, ["JAX"])


if __name__ == "__main__":
    main()
