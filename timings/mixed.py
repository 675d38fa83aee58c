"""What an unknown call costs, a gradient that logs, and library functions wrapped as installed.

usage: python mixed.py [ROUNDS]

The last table needs filterpy, pvlib and scikit-learn.
"""

import copy
import logging
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from jitinterp import jit, value_and_grad
from timer import Call, interleave

log = logging.getLogger("timings")
log.addHandler(logging.NullHandler())
log.setLevel(logging.INFO)
log.propagate = False
rng = np.random.default_rng(0)
X, W, Y = rng.random((50, 5)), rng.random(5), rng.random(50)
TABLE = pd.DataFrame({"x": X[:, 0], "y": Y})


def without_call(x: Any) -> Any:
    y = np.sqrt(x * x + 1) - x
    return y * y + x


def with_call(x: Any) -> Any:
    y = np.sqrt(x * x + 1) - x
    os.getpid()
    return y * y + x


def only_calls(x: Any) -> Any:
    return os.getpid(), os.fspath("a"), id(x)


def loss(w: Any) -> Any:
    return np.mean((X @ w - Y) ** 2)


def logged_loss(w: Any) -> Any:
    value = np.mean((X @ w - Y) ** 2)
    log.info("loss %.3f", value)
    return value


def just_logging(value: Any) -> None:
    log.info("loss %.3f", value)


def table_loss(w: Any) -> Any:
    return np.mean((w[0] * TABLE["x"].to_numpy() - TABLE["y"].to_numpy()) ** 2)


def just_columns() -> Any:
    return TABLE["x"].to_numpy(), TABLE["y"].to_numpy()


def overheads(rounds: int) -> Iterator[tuple[str, float]]:
    """In microseconds, each whole less its parts."""
    history: list[Any] = []

    def kept_loss(w: Any) -> Any:
        history.append(value := loss(w))
        history.clear()
        return value

    gradient = Call(value_and_grad(loss), (W,))
    cases = {
        "An unknown call between two segments": (
            Call(jit(with_call), (W,)),
            *(Call(jit(without_call), (W,)), Call(os.getpid, ())),
        ),
        "`@jit` on a function of unknown calls": (
            Call(jit(only_calls), (W,)),
            Call(only_calls, (W,)),
        ),
        "A gradient that logs its loss": (
            Call(value_and_grad(logged_loss), (W,)),
            *(gradient, Call(just_logging, (np.float64(1),))),
        ),
        "A gradient that changes an outside list": (
            Call(value_and_grad(kept_loss), (W,)),
            gradient,
        ),
        "A gradient that reads two columns": (
            Call(value_and_grad(table_loss), (W,)),
            *(gradient, Call(just_columns, ())),
        ),
    }
    for name, calls in cases.items():
        whole, *parts = interleave(dict(enumerate(calls)), rounds=rounds, sample=0.03).values()
        yield name, (whole - sum(parts)) * 1e6


def library_cases() -> dict[str, tuple[Callable[..., Any], tuple[Any, ...]]]:
    from filterpy.kalman import KalmanFilter
    from pvlib.irradiance import perez
    from sklearn import metrics, preprocessing

    tracker = KalmanFilter(dim_x=4, dim_z=2)
    tracker.H = np.eye(2, 4)
    hours, truth, table = rng.random((6, 8760)), rng.random((2, 1000)), rng.random((1000, 8))
    sky = hours * [[300], [900], [50], [85], [360], [9]] + [[1], [1], [1330], [0], [0], [1]]
    return {
        "filterpy `KalmanFilter.update`": (KalmanFilter.update, (tracker, np.ones(2))),
        "pvlib `perez`, 8,760 hours": (perez, (30.0, 180.0, *sky)),
        "scikit-learn `mean_squared_error`": (metrics.mean_squared_error, tuple(truth)),
        "scikit-learn `r2_score`": (metrics.r2_score, tuple(truth)),
        "scikit-learn `euclidean_distances`": (metrics.euclidean_distances, (table[:100],)),
        "scikit-learn `normalize`": (preprocessing.normalize, (table,)),
        "scikit-learn `scale`": (preprocessing.scale, (table,)),
    }


def arrays_in(items: Any) -> list[Any]:
    parts = (vars(x).values() if hasattr(x, "__dict__") else [x] for x in items)
    return [x for part in parts for x in part if isinstance(x, np.ndarray | float)]


def libraries(rounds: int) -> Iterator[tuple[str, float, str]]:
    for name, (function, arguments) in library_cases().items():
        jitted, mine, theirs = jit(function), copy.deepcopy(arguments), copy.deepcopy(arguments)
        for _ in range(20):
            got, want = arrays_in([jitted(*mine), *mine]), arrays_in([function(*theirs), *theirs])
            for a, b in zip(got, want, strict=True):
                assert type(a) is type(b)
                np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-7)
        calls = {"plain": Call(function, theirs), "jit": Call(jitted, mine)}
        seconds = interleave(calls, rounds=rounds, sample=0.05)
        yield (
            name,
            seconds["plain"] / seconds["jit"],
            f"{jitted.stats.traces} | {jitted.stats.fallbacks}",
        )


def main(rounds: int = 9) -> None:
    print("| Case | Beyond its parts |\n|---|--:|")
    for name, extra in overheads(rounds):
        print(f"| {name} | {extra:.2f} µs |", flush=True)
    print("\n| Function | Speed-up | Traces | Fallbacks |\n|---|--:|--:|--:|")
    for name, ratio, counts in libraries(rounds):
        print(f"| {name} | {ratio:.2f}x | {counts} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
