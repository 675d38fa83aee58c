"""A simulation class with a progress bar and logging, under one `@jit`."""

import logging
import time

import numpy as np
from tqdm import trange

import jitinterp
from jitinterp import jit

log = logging.getLogger("chain")


class Chain:
    """A ring of masses on springs that stiffen as they stretch."""

    def __init__(self, size=32):
        self.x = np.sin(2 * np.pi * np.arange(size) / size)
        self.v = np.zeros(size)
        self.t, self.steps, self.energies = 0.0, 0, []

    def stretch(self):
        return np.roll(self.x, -1) - self.x

    def step(self, dt):
        stretch = self.stretch()
        tension = stretch + stretch**3
        self.v += dt * (tension - np.roll(tension, 1))
        self.x = self.x + dt * self.v
        self.t += dt
        self.steps += 1

    def energy(self):
        stretch = self.stretch()
        return np.sum(self.v**2 / 2 + stretch**2 / 2 + stretch**4 / 4)

    @jit
    def run(self, frames, dt=0.01):
        for frame in trange(frames, leave=False):
            for _ in range(100):
                self.step(dt)
            self.energies.append(self.energy())
            if frame % 100 == 0:
                log.info("t = %5.1f, energy %.5f", self.t, self.energies[-1])


def main():
    logging.basicConfig(level=logging.INFO, format="%(funcName)s: %(message)s")
    Chain().run(3)  # compiles
    chains, seconds = [Chain(), Chain()], []
    for chain, run in zip(chains, (Chain.run.__wrapped__, Chain.run), strict=True):
        began = time.perf_counter()
        run(chain, 300)
        seconds.append(time.perf_counter() - began)
    np.testing.assert_allclose(chains[1].energies, chains[0].energies)
    assert chains[1].steps == chains[0].steps
    print(jitinterp.report())
    print(f"The energies are equal. NumPy {seconds[0]:.3f} s, jitinterp {seconds[1]:.3f} s:")
    print(f"speed-up {seconds[0] / seconds[1]:.1f}x")


if __name__ == "__main__":
    main()
