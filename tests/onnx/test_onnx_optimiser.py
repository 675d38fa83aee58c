"""Exported models stay right when onnxruntime rewrites them.

Its fusions apply only to values that are not outputs, and most only to float32 and float16. So
these programs return one array each, and are made of the steps that its patterns look for.
"""

import os
import random

import numpy as np
import pytest
from scipy.special import erf, expit

from jitinterp import trace
from onnx_helpers import check, runner
from oracle import normal

PROGRAMS = int(os.environ.get("JITINTERP_TEST_PROGRAMS", "120"))


def standardised(x, d):
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(axis=-1, keepdims=True) + 0.5)


def softmax(x, d):
    e = np.exp(x - x.max(axis=d.axis, keepdims=True))
    return e / e.sum(axis=d.axis, keepdims=True)


# Each takes the value so far, and a `Draw` of operands. Every axis is 1 long, or n.
STEPS = [
    lambda x, d: x.T,
    lambda x, d: np.swapaxes(x, d.axis, -1),
    lambda x, d: np.moveaxis(x, 0, d.axis),
    lambda x, d: x @ d.vector,
    lambda x, d: d.vector @ x,
    lambda x, d: x.T @ d.vector,
    lambda x, d: d.vector @ x.T,
    lambda x, d: x @ d.matrix + d.vector,
    lambda x, d: d.matrix.T @ x,
    lambda x, d: x @ d.matrix.T,
    lambda x, d: np.swapaxes(d.cube, d.axis, -1) @ x,
    lambda x, d: x @ np.moveaxis(d.cube, 0, 1),
    lambda x, d: x * d.number,
    lambda x, d: x / d.number,
    lambda x, d: d.number - x,
    lambda x, d: 1 / (abs(x) + 1) * d.vector,
    lambda x, d: x + d.matrix,
    lambda x, d: x * d.vector[:, None],
    lambda x, d: np.maximum(x, 0),
    lambda x, d: np.clip(np.maximum(x, 0), -1, d.number),
    lambda x, d: np.where(~(d.vector > 0), x, d.number),
    lambda x, d: x * 0.5 * (1 + erf(x / 1.4142135)).astype(x.dtype),
    lambda x, d: x * expit(1.702 * x).astype(x.dtype),
    lambda x, d: x / np.sqrt((x**2).mean(axis=-1, keepdims=True) + 0.5) * d.vector,
    lambda x, d: standardised(x, d) * d.vector + d.vector,
    softmax,
    lambda x, d: np.tanh(x),
    lambda x, d: x.astype(np.float16).astype(x.dtype),
    lambda x, d: x.astype(np.float64).T.astype(x.dtype),
    lambda x, d: x.sum(axis=d.axis),
    lambda x, d: x.max(axis=d.axis),
    lambda x, d: x.reshape(-1).reshape(x.shape[::-1]),
    lambda x, d: x[None].T[..., 0],
    lambda x, d: x[0] - x[1] * x[-1],
    lambda x, d: np.concatenate([x[1:], x[:1]]),
    lambda x, d: np.pad(x, 1)[(slice(2, None),) * x.ndim],
    lambda x, d: np.roll(x, 5, d.axis),
    lambda x, d: np.stack([x, -x], axis=d.axis).prod(axis=d.axis),
    lambda x, d: np.cumsum(x[::-1], axis=d.axis),
]


class Draw:
    def __init__(self, x, choice, vector, matrix, cube):
        self.axis, self.number = choice % x.ndim, (0.3, 2.0, 1.0, 0.5, 1.7)[choice % 5]
        self.vector, self.matrix, self.cube = vector, matrix, cube


def arrays(n, dtype, seed):
    return [normal(*[n] * rank, seed=seed + rank, dtype=dtype) / 2 for rank in (1, 2, 3)]


def random_program(seed, dtype, has_constants):
    rng = random.Random(seed)
    start, count = rng.randrange(3), rng.randint(1, 4)
    steps = [(rng.choice(STEPS), rng.randrange(30)) for _ in range(count)]
    constants = arrays(3, dtype, 50) if has_constants else None

    def program(vector, matrix, cube):
        x = (vector, matrix, cube)[start]
        for step, choice in steps:
            x = x if x.ndim else x * vector
            x = step(x, Draw(x, choice, *(constants or (vector, matrix, cube))))
        return x

    return program


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("shapes", ["fixed", "constant weights", "dynamic"])
def test_random_programs(dtype, shapes):
    names = ("vector", "matrix", "cube")
    axes = {name: dict.fromkeys(range(rank), "n") for rank, name in enumerate(names, 1)}
    for seed in range(PROGRAMS):
        program = random_program(seed, dtype, shapes == "constant weights")
        dynamic_axes = axes if shapes == "dynamic" else None
        graph = trace(program, *arrays(3, dtype, 0), dynamic_axes=dynamic_axes)
        args = arrays(4 if dynamic_axes else 3, dtype, 10)
        (got,), want = runner(graph)(*args), np.asarray(program(*args))
        is_half = dtype == np.float16 or "f16" in str(graph)
        tolerance = (2e-2 if is_half else 2e-5) * max(1.0, float(abs(want).max()))
        np.testing.assert_allclose(got, want, 0, tolerance, err_msg=str(graph), strict=True)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_transposed_matrix_beside_a_vector(dtype):
    x, v = np.arange(6, dtype=dtype).reshape(3, 2), np.array([1, 10, 100], dtype)
    assert check(lambda x, v: x.T @ v, (x, v))(x, v)[0].tolist() == [420, 531]
    check(lambda x, v: v[:2] @ x.T, (x, v))


@pytest.mark.parametrize("shift", [3, -4, 0, 13])
def test_a_roll_serves_every_length(shift):
    calls = [(normal(n, 2),) for n in (6, 2, 1, 0, 3, 14)]
    check(lambda x: np.roll(x, shift, axis=0), *calls, dynamic_axes={"x": {0: "n"}})
    check(lambda x: np.roll(x, shift - len(x) // 2), *calls, dynamic_axes={"x": {0: "n"}})
