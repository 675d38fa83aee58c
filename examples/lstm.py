"""One step of an LSTM, with and without `jit`: checks the answer and prints the speed-up."""

import timeit

import numpy as np

from jitinterp import jit


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm_cell(x, h, c, w_x, w_h):
    i, f, g, o = np.split(x @ w_x + h @ w_h, 4, axis=1)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def main():
    rng = np.random.default_rng(0)
    shapes = [(1, 32)] * 3 + [(32, 128)] * 2
    arguments = [rng.uniform(-0.3, 0.3, shape).astype(np.float32) for shape in shapes]
    fast_cell = jit(lstm_cell, strict=True)

    print("Compiling (a few seconds the first time, then cached) ...", flush=True)
    h, c = fast_cell(*arguments)
    np.testing.assert_allclose((h, c), lstm_cell(*arguments), rtol=1e-5, atol=1e-6)
    print(f"h[0, :3] = {h[0, :3]}, which matches NumPy")

    def microseconds(cell):
        return timeit.timeit(lambda: cell(*arguments), number=1000) * 1000

    rounds = [(microseconds(lstm_cell), microseconds(fast_cell)) for _ in range(7)]
    plain, fast = np.median(rounds, axis=0)
    print(f"NumPy {plain:.1f} us, jitinterp {fast:.1f} us a call: speed-up {plain / fast:.1f}x")


if __name__ == "__main__":
    main()
