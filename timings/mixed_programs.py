"""Whole programs. Each name has a function, what makes its arguments, and its calls on one set.

STATE   Methods that change their object.
MIXED   Array code around SciPy, pandas, logging and complex numbers.
BULK    Long array expressions, as in a physical model.
"""

import logging
import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.ndimage
import scipy.sparse
import scipy.stats

log = logging.getLogger(__name__)


def rng():
    return np.random.default_rng(0)


# STATE


class Springs:
    def __init__(self, n):
        self.x, self.v, self.t, self.energies = rng().random(n), np.zeros(n), 0.0, []

    def force(self):
        return np.roll(self.x, 1) - 2 * self.x + np.roll(self.x, -1)

    def step(self, dt):
        self.v += dt * self.force()
        self.x = self.x + dt * self.v
        self.t += dt
        self.energies.append(0.5 * np.sum(self.v**2))


@dataclass
class Momentum:
    params: dict
    velocity: dict = field(default_factory=dict)
    steps: int = 0

    def update(self, grads):
        self.steps += 1
        rate = 0.01 / math.sqrt(self.steps)
        for name, g in grads.items():
            self.velocity[name] = 0.9 * self.velocity.get(name, 0.0) + g
            self.params[name] -= rate * self.velocity[name]


class RunningMoments:
    def __init__(self, n):
        self.count, self.mean, self.m2 = 0, np.zeros(n), np.zeros(n)

    def push(self, x):
        self.count += 1
        delta = x - self.mean
        self.mean = self.mean + delta / self.count
        self.m2 = self.m2 + delta * (x - self.mean)
        return np.sqrt(self.m2 / self.count)


class Walker:
    def __init__(self):
        self.generator, self.position, self.bounces = rng(), np.zeros(3), {"wall": 0}

    def move(self, scale):
        self.position = self.position + scale * self.generator.standard_normal(3)
        distance = np.linalg.norm(self.position)
        if distance > 1:
            self.position = self.position / distance**2
            self.bounces["wall"] += 1
        return distance


def layers():
    return {"w": rng().random((8, 8)), "b": rng().random(8)}


STATE = {
    "springs": (Springs.step, lambda: (Springs(32), 0.01), 2000),
    "momentum": (Momentum.update, lambda: (Momentum(layers()), layers()), 2000),
    "running_moments": (RunningMoments.push, lambda: (RunningMoments(16), rng().random(16)), 2000),
    "walker": (Walker.move, lambda: (Walker(), 0.3), 2000),
}


# MIXED


def marginal_likelihood(theta, x, y):
    scale, length, noise = np.exp(theta)
    k = scale * np.exp(-0.5 * ((x[:, None] - x) / length) ** 2) + noise * np.eye(len(x))
    factor = scipy.linalg.cho_factor(k, lower=True)
    return 0.5 * y @ scipy.linalg.cho_solve(factor, y) + np.sum(np.log(np.diag(factor[0])))


def regression_posterior(theta, x, y):
    prior = scipy.stats.norm.logpdf(theta[:2], 0, 10).sum() + scipy.stats.expon.logpdf(theta[2])
    return prior + scipy.stats.norm.logpdf(y, theta[0] + theta[1] * x, theta[2]).sum()


def reaction_step(u, laplacian):
    return u + 0.1 * (laplacian @ u + np.tanh(u) * np.exp(-u * u) - u**3)


def sharpen(image):
    linear = (image / 255) ** 2.2
    blurred = scipy.ndimage.uniform_filter1d(linear, 3)
    return (255 * np.clip(2 * linear - blurred, 0, 1) ** (1 / 2.2)).astype(np.uint8)


def logged_descent(w, x, y):
    p = 1 / (1 + np.exp(-x @ w))
    log.debug("loss %.3f", -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)))
    return w - 0.1 * x.T @ (p - y) / len(y)


def dew_point(table):
    g = np.log(table["humidity"] / 100) + 17.62 * table["celsius"] / (243.12 + table["celsius"])
    return 243.12 * g / (17.62 - g)


def split_step(psi, kinetic, potential):
    psi = psi * np.exp(-0.01j * (potential + np.abs(psi) ** 2))
    return np.fft.ifft(kinetic * np.fft.fft(psi))


def impedance(omega, r, inductance, capacitance):
    z = r + 1j * omega * inductance + 1 / (1j * omega * capacitance)
    return 20 * np.log10(np.abs(r / z)), np.angle(z)


def chain_laplacian(n):
    return scipy.sparse.diags_array(
        [1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(n, n), format="csr"
    )


def weather():
    return pd.DataFrame(rng().uniform(5, 40, (2000, 2)), columns=["humidity", "celsius"])


def wave_arguments():
    x = np.linspace(-5, 5, 256)
    return np.exp(-x * x + 1j * x), np.exp(-0.01j * np.fft.fftfreq(256) ** 2), x * x


MIXED = {
    "marginal_likelihood": (
        marginal_likelihood,
        lambda: (np.zeros(3), *rng().random((2, 30))),
        500,
    ),
    "regression_posterior": (
        regression_posterior,
        lambda: (np.ones(3), *rng().random((2, 100))),
        300,
    ),
    "reaction_step": (reaction_step, lambda: (rng().random(100_000), chain_laplacian(100_000)), 20),
    "sharpen": (sharpen, lambda: (rng().integers(0, 256, (1000, 1000), dtype=np.uint8),), 2),
    "logged_descent": (
        logged_descent,
        lambda: (np.zeros(5), rng().random((50, 5)), np.ones(50)),
        2000,
    ),
    "dew_point": (dew_point, lambda: (weather(),), 100),
    "split_step": (split_step, wave_arguments, 1000),
    "impedance": (impedance, lambda: (np.geomspace(1, 1e6, 500_000), 50.0, 1e-3, 1e-6), 2),
}


# BULK

COEFFICIENTS = rng().uniform(-1, 1, (9, 9)).tolist()


def fitted_surface(s, t):
    """A property table fitted in two variables, and its slope: about 500 operations an element."""
    s_powers, t_powers = [1.0], [1.0]
    for _ in range(8):
        s_powers.append(s_powers[-1] * s)
        t_powers.append(t_powers[-1] * t)
    terms = [(i, j, c) for i, row in enumerate(COEFFICIENTS) for j, c in enumerate(row)]
    value = sum(c * s_powers[i] * t_powers[j] for i, j, c in terms)
    slope = sum(c * j * s_powers[i] * t_powers[j - 1] for i, j, c in terms if j)
    return slope / np.sqrt(1 + value * value)


def limited_advection(q, velocity, mask):
    """Upwind fluxes with a limiter, along each axis of a grid that is short in the last one."""
    change = np.zeros_like(q)
    for axis in range(3):
        a, u, m, out = (np.moveaxis(v, axis, 0) for v in (q, velocity[..., axis], mask, change))
        step = (a[1:] - a[:-1]) * m[1:] * m[:-1]
        upwind = np.where(u[1:-2] > 0, step[:-2], step[2:])
        ratio = upwind / np.where(np.abs(step[1:-1]) < 1e-20, 1e-20, step[1:-1])
        limiter = np.maximum(0, np.minimum(np.minimum(2 * ratio, 2), 0.5 * (1 + ratio)))
        flux = 0.5 * (u[1:-2] * (a[2:-1] + a[1:-2]) - np.abs(u[1:-2]) * (1 - limiter) * step[1:-1])
        out[2:-2] -= flux[1:] - flux[:-1]
    return change


def escape_counts(c, limit):
    z, counts = np.zeros_like(c), np.zeros(c.shape, dtype=np.int64)
    for n in range(limit):
        inside = np.abs(z) < 2
        counts[inside] = n
        z[inside] = z[inside] ** 2 + c[inside]
    return counts


def grid_arguments():
    shape = (128, 128, 16)
    return rng().random(shape), rng().standard_normal((*shape, 3)), rng().random(shape) < 0.9


def plane():
    return np.linspace(-2, 1, 300) + 1j * np.linspace(-1, 1, 200)[:, None]


BULK = {
    "fitted_surface": (fitted_surface, lambda: tuple(rng().random((2, 250_000))), 1),
    "limited_advection": (limited_advection, grid_arguments, 1),
    "escape_counts": (escape_counts, lambda: (plane(), 50), 1),
}
