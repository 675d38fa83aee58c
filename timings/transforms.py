"""Time a spectral Navier-Stokes step, its gradient, and `vmap` of a gradient, against JAX.

jitinterp gets one plain NumPy version of each. JAX is credited with the fastest of its rewrites.
"""

import argparse
from typing import Any

import numpy as np

import jitinterp
import peers
from gradients import checked, compare
from peers import Function
from run import Row, print_header, print_leads

DT, VISCOSITY = 1e-3, 1e-3
OBSERVATIONS, FEATURES = 200, 8


def navier_stokes(np: Any, *, stacked: bool = False) -> Function:
    """A step of the vorticity equation in two dimensions, from a real field to a real field.

    With `stacked`, the four inverse transforms are one batch.
    """

    def step(vorticity, kx, ky, inverse_laplacian, damping):
        spectrum = np.fft.rfft2(vorticity)
        stream = spectrum * inverse_laplacian
        spectra = [1j * ky * stream, -1j * kx * stream, 1j * kx * spectrum, 1j * ky * spectrum]
        if stacked:
            u, v, along_x, along_y = np.fft.irfft2(np.stack(spectra))
        else:
            u, v, along_x, along_y = [np.fft.irfft2(each) for each in spectra]
        advection = np.fft.rfft2(u * along_x + v * along_y)
        return np.fft.irfft2(damping * (spectrum - DT * advection))

    return step


def enstrophy_after(np: Any, step: Function) -> Function:
    return lambda *arguments: np.mean(step(*arguments) ** 2)


def flow_arguments(size: int) -> tuple[Any, ...]:
    kx, ky = np.fft.fftfreq(size, 1 / size)[:, None], np.fft.rfftfreq(size, 1 / size)
    squares = kx**2 + ky**2
    is_kept = (abs(kx) < size / 3) & (ky < size / 3)
    damping = is_kept * np.exp(-VISCOSITY * DT * squares)
    vorticity = np.random.default_rng(0).standard_normal((size, size))
    return vorticity, kx, ky, 1 / np.where(squares == 0, np.inf, squares), damping


def log_posterior(np: Any) -> Function:
    """A logistic regression whose weights share a scale. `theta` ends with its logarithm."""

    def density(theta, x, y):
        weights, log_scale = theta[:-1], theta[-1]
        logits = x @ weights
        likelihood = np.sum(y * logits - np.logaddexp(0, logits))
        prior = -0.5 * np.sum(weights**2) * np.exp(-2 * log_scale) - len(weights) * log_scale
        return likelihood + prior - 0.5 * log_scale**2

    return density


def chain_rewrites(jax: Any) -> dict[str, Function]:
    density, axes = log_posterior(jax.numpy), (0, None, None)
    return {
        "vmap of grad": jax.vmap(jax.grad(density), axes),
        "grad of vmap": jax.grad(lambda *arguments: jax.vmap(density, axes)(*arguments).sum()),
        "map": lambda thetas, x, y: jax.lax.map(lambda t: jax.grad(density)(t, x, y), thetas),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=256, help="of the grid, even (default 256)")
    parser.add_argument("--chains", type=int, default=64, help="default 64")
    parser.add_argument("--rounds", type=int, default=5, help="samples of each engine (default 5)")
    options = parser.parse_args()
    if min(options.rounds, options.chains, options.size - 3) < 1 or options.size % 2:
        parser.error("--rounds and --chains must be at least 1, and --size even and at least 4")
    rivals = [peer for peer in peers.installed() if peer.package == "jax"]
    if not rivals:
        parser.error("the comparison needs JAX, which is not installed")

    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    print_header(rivals, options.rounds)

    def measure(ours: Function, theirs: dict[str, Function], arguments: tuple[Any, ...]) -> Row:
        return compare(jax, ours, theirs, arguments, rounds=options.rounds, sample=0.1)

    step, flow = navier_stokes(np), flow_arguments(options.size)
    steps = {f"stacked={k}": navier_stokes(jax.numpy, stacked=k) for k in (False, True)}
    slopes = {name: jax.grad(enstrophy_after(jax.numpy, f)) for name, f in steps.items()}
    rng = np.random.default_rng(0)
    thetas = 0.3 * rng.standard_normal((options.chains, FEATURES + 1))
    data = rng.standard_normal((OBSERVATIONS, FEATURES)), rng.integers(0, 2, OBSERVATIONS) * 1.0
    per_chain = jitinterp.vmap(jitinterp.grad(log_posterior(np)), (0, None, None))
    jobs = {
        f"Navier-Stokes step, {options.size} x {options.size}": (step, steps, flow),
        "its gradient": (jitinterp.grad(enstrophy_after(np, step)), slopes, flow),
        f"vmap of grad, {options.chains} chains": (per_chain, chain_rewrites(jax), (thetas, *data)),
    }
    rows = {name: checked(name, measure, *job) for name, job in jobs.items()}
    print_leads("Spectral solvers and vmap: lead over JAX", rows, ["JAX"])


if __name__ == "__main__":
    main()
