"""One process of `first_calls.py`. It takes a mode and a workload, and prints seconds as JSON."""

import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import jitinterp


def warm_up(x: Any, scale: Any) -> Any:
    """Has the compiler's own modules loaded. It shares no kernel with a workload."""
    return (np.exp(x / scale) - abs(x)).min(axis=0)


def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def first_under_jax(function: Callable[..., Any], arguments: tuple[Any, ...]) -> float | None:
    import jax
    import jax.numpy as jnp
    from jax.scipy.special import erf

    from peers import transplant

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    jitted = jax.jit(transplant(function, lambda helper: helper, np=jnp, erf=erf))
    try:
        placed = jax.block_until_ready([jnp.asarray(argument) for argument in arguments])
        return seconds(lambda: jax.block_until_ready(jitted(*placed)))
    except Exception as error:  # JAX cannot run every NumPy function
        print(f"{function.__name__}: JAX: {error!r:.200}", file=sys.stderr)
        return None


def measure(mode: str, module: str, group: str, name: str) -> dict[str, float | None]:
    start = time.perf_counter()
    function, make_arguments = getattr(importlib.import_module(module), group)[name]
    arguments, other = make_arguments(), (np.ones((3, 7)), 2.0)
    found: dict[str, float | None] = {"preparing": time.perf_counter() - start}
    if mode != "cold":
        jitinterp.jit(warm_up, strict=True)(*other)
    jitted = jitinterp.jit(function, strict=True)
    found["first"] = seconds(lambda: jitted(*arguments))
    found["answered"] = time.time()
    found["steady"] = statistics.median(seconds(lambda: jitted(*arguments)) for _ in range(3))
    if mode == "warm with jax":
        first_under_jax(warm_up, other)
        found["jax"] = first_under_jax(function, arguments)
    return found


if __name__ == "__main__":
    if sys.argv[1] == "runtime":
        jitinterp.jit(lambda x: -x, strict=True, fuse=False)(np.ones(2))
        print("{}")
    else:
        print(json.dumps(measure(*sys.argv[1:])))
