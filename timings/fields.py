"""Ten workloads from other fields, written after the tuning, to show whether it carries over."""

import numpy as np
from scipy.special import erf

from workloads import F32, M, uniform


def seir(t, y, rates):
    """Epidemiology: an SEIR model in age groups, with a seasonal contact rate."""
    s, e, i, r = y[0], y[1], y[2], y[3]
    infected = (1 + 0.2 * np.cos(t)) * s * (rates @ (i / (s + e + i + r)))
    return np.stack((-infected, infected - e / 5, e / 5 - i / 7, i / 7))


def rotate(q, v):
    """Robotics: a vector turned by a quaternion that is not normalised."""
    q = q / np.sqrt(np.sum(q * q))
    twice = 2 * np.cross(q[1:], v)
    return v + q[0] * twice + np.cross(q[1:], twice)


def hmm_forward(belief, transition, means, observation):
    """Speech: one step of a hidden Markov model's forward pass."""
    joint = (belief @ transition) * np.exp(-0.5 * (observation - means) ** 2)
    total = joint.sum()
    return joint / total, np.log(total)


def hodgkin_huxley(v, m, h, n):
    """Neuroscience: the currents and gates of a few neurons."""
    current = 120 * m**3 * h * (v - 50) + 36 * n**4 * (v + 77) + 0.3 * (v + 54.4)
    dm = 0.1 * (v + 40) / (1 - np.exp(-(v + 40) / 10)) * (1 - m) - 4 * np.exp(-(v + 65) / 18) * m
    dh = 0.07 * np.exp(-(v + 65) / 20) * (1 - h) - h / (1 + np.exp(-(v + 35) / 10))
    return 10 - current, dm, dh


def black_scholes(price, strike, years):
    """Finance: the value of call options."""
    spread = 0.3 * np.sqrt(years)
    d1 = (np.log(price / strike) + 0.065 * years) / spread
    held, paid = 1 + erf(d1 / np.sqrt(2)), 1 + erf((d1 - spread) / np.sqrt(2))
    return 0.5 * (price * held - strike * np.exp(-0.02 * years) * paid)


def gray_scott(u, v):
    """Chemistry: reaction and diffusion on a periodic grid."""
    around_u = np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1)
    around_v = np.roll(v, 1, 0) + np.roll(v, -1, 0) + np.roll(v, 1, 1) + np.roll(v, -1, 1)
    reacted = u * v * v
    return (
        u + 0.16 * (around_u - 4 * u) - reacted + 0.035 * (1 - u),
        v + 0.08 * (around_v - 4 * v) + reacted - 0.1 * v,
    )


def kmeans_labels(points, centres):
    """Clustering: each point's nearest centre."""
    return np.argmin(((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2), axis=1)


def lennard_jones(position, first, second):
    """Molecular dynamics: the energy of the pairs in a neighbour list."""
    d = position[first] - position[second]
    inverse6 = 1 / (np.sum(d * d, axis=1) + 0.5) ** 3
    return np.sum(4 * (inverse6 * inverse6 - inverse6))


def standard_scores(counts):
    """Genomics: each gene's log counts, scaled over the cells."""
    logs = np.log1p(counts)
    centred = logs - logs.sum(axis=0) / len(logs)
    return centred / np.sqrt((centred * centred).sum(axis=0) / len(logs))


def tone_map(image):
    """Graphics: compress an image's brightness, and encode it as sRGB."""
    light = 0.2126 * image[..., 0] + 0.7152 * image[..., 1] + 0.0722 * image[..., 2]
    linear = image / (1 + light)[..., None]
    return np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def neighbour_list():
    rng = np.random.default_rng(0)
    first = np.repeat(np.arange(20_000), 50)
    return rng.uniform(0, 3, (20_000, 3)), first, (first + rng.integers(1, 500, M)) % 20_000


SMALL = {
    "seir": (seir, lambda: (0.5, *uniform((4, 6), (6, 6))())),
    "rotate": (rotate, uniform(4, 3)),
    "hmm_forward": (hmm_forward, lambda: (*uniform(12, (12, 12), 12)(), 0.3)),
    "hodgkin_huxley": (hodgkin_huxley, uniform(20, 20, 20, 20)),
}

LARGE = {
    "black_scholes": (black_scholes, uniform(M, M, M)),
    "gray_scott": (gray_scott, uniform((1000, 1000), (1000, 1000))),
    "kmeans_labels": (kmeans_labels, uniform((50_000, 8), (24, 8))),
    "lennard_jones": (lennard_jones, neighbour_list),
    "standard_scores": (standard_scores, uniform((4000, 1000), dtype=F32, high=50)),
    "tone_map": (tone_map, uniform((1080, 1280, 3), dtype=F32)),
}
