"""Trains a small LSTM to repeat its input two steps later, with `scan` and a dict of parameters."""

import timeit

import numpy as np

from jitinterp import scan, value_and_grad

LENGTH, BATCH, HIDDEN, DELAY = 12, 16, 12, 2


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def loss(weights, inputs):
    def step(state, x):
        h, c = state
        gates = x[:, None] * weights["input"] + h @ weights["hidden"] + weights["bias"]
        i, f, g, o = np.split(gates, 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        return (h, c), h

    zeros = np.zeros((BATCH, HIDDEN))
    _, states = scan(step, (zeros, zeros), inputs)
    return np.mean((states[DELAY:] @ weights["output"] - inputs[:-DELAY]) ** 2)


def main():
    rng = np.random.default_rng(0)
    gates = 4 * HIDDEN
    shapes = {"input": gates, "hidden": (HIDDEN, gates), "bias": gates, "output": HIDDEN}
    weights = {name: rng.normal(0, 0.3, shape) for name, shape in shapes.items()}
    velocities = dict.fromkeys(weights, 0)
    loss_and_gradients, losses = value_and_grad(loss), []

    print("Compiling (a few seconds the first time, then cached) ...", flush=True)
    for step in range(501):
        value, gradients = loss_and_gradients(weights, rng.normal(size=(LENGTH, BATCH)))
        for name, gradient in gradients.items():
            velocities[name] = 0.9 * velocities[name] - 0.1 * gradient
            weights[name] += velocities[name]
        losses.append(value)
        if step % 100 == 0:
            print(f"step {step:3}: loss {value:.4f}")
    assert losses[-1] < losses[0] / 10
    print(f"The loss fell from {losses[0]:.3f} to {losses[-1]:.4f}")

    inputs = rng.normal(size=(LENGTH, BATCH))
    np.testing.assert_allclose(loss_and_gradients(weights, inputs)[0], loss(weights, inputs))

    def microseconds(function):
        return timeit.timeit(lambda: function(weights, inputs), number=100) * 1e4

    rounds = [(microseconds(loss), microseconds(loss_and_gradients)) for _ in range(5)]
    plain, fast = np.median(rounds, axis=0)
    print(f"NumPy's loss alone {plain:.0f} us, jitinterp's with its gradients {fast:.0f} us:")
    print(f"speed-up {plain / fast:.1f}x")


if __name__ == "__main__":
    main()
