"""An explicit solver of the heat equation, which updates its grid in place."""

import time

import numpy as np

from jitinterp import jit


def step(u, rate):
    u[1:-1, 1:-1] += rate * (
        u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
    )
    u[:, -1] = u[:, -2]  # an insulated edge


def solve(function):
    u = np.zeros((600, 600))
    u[0] = 100
    began = time.perf_counter()
    for _ in range(100):
        function(u, 0.2)
    return u, time.perf_counter() - began


def main():
    fast_step = jit(step, strict=True)
    np.testing.assert_array_equal(solve(fast_step)[0], solve(step)[0])
    plain, fast = np.median([(solve(step)[1], solve(fast_step)[1]) for _ in range(5)], axis=0)
    print(f"The grids are equal. NumPy {plain:.3f} s, jitinterp {fast:.3f} s for 100 steps:")
    print(f"speed-up {plain / fast:.1f}x")


if __name__ == "__main__":
    main()
