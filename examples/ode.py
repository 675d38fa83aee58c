"""SciPy's `solve_ivp` on a jitted right-hand side: six bodies that attract each other."""

import time

import numpy as np
from scipy.integrate import solve_ivp

from jitinterp import jit

MASS = np.array([1000.0, 1.0, 1.0, 1.0, 1.0, 1.0])


def slopes(t, state):
    position, velocity = state.reshape(2, -1, 2)
    apart = position[None, :] - position[:, None]
    squared = np.sum(apart**2, axis=-1) + 1e-6
    pull = np.sum(apart * (MASS / (squared * np.sqrt(squared)))[..., None], axis=1)
    return np.concatenate([velocity, pull]).ravel()


def solve(function):
    radius = np.array([0.0, 1, 2, 4, 8, 16])
    speed = np.append(0, np.sqrt(MASS[0] / radius[1:]))
    start = np.stack([np.c_[radius, 0 * radius], np.c_[0 * speed, speed]]).ravel()
    began = time.perf_counter()
    result = solve_ivp(function, (0, 10), start, method="LSODA", rtol=1e-10, atol=1e-12)
    return result.y[:, -1], time.perf_counter() - began


def main():
    fast_slopes = jit(slopes, strict=True)
    np.testing.assert_allclose(solve(fast_slopes)[0], solve(slopes)[0], atol=1e-3)
    plain, fast = np.median([(solve(slopes)[1], solve(fast_slopes)[1]) for _ in range(3)], axis=0)
    print(f"The orbits match. NumPy {plain:.2f} s, jitinterp {fast:.2f} s, the solver included:")
    print(f"speed-up {plain / fast:.1f}x")


if __name__ == "__main__":
    main()
