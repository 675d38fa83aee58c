"""Times two long array expressions beside their rewrites for JAX, which make the same operations.

usage: python jax_rewrites.py
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from answers import check
from jitinterp import jit
from mixed_programs import BULK, fitted_surface
from peers import transplant
from tables import figure, print_table
from timer import Call, interleave


def _flux_differences(a: Any, u: Any, m: Any, axis: int) -> Any:
    cut = partial(jax.lax.slice_in_dim, axis=axis)
    step = (cut(a, 1, None) - cut(a, 0, -1)) * cut(m, 1, None) * cut(m, 0, -1)
    speed, middle = cut(u, 1, -2), cut(step, 1, -1)
    upwind = jnp.where(speed > 0, cut(step, 0, -2), cut(step, 2, None))
    ratio = upwind / jnp.where(jnp.abs(middle) < 1e-20, 1e-20, middle)
    limiter = jnp.maximum(0, jnp.minimum(jnp.minimum(2 * ratio, 2), 0.5 * (1 + ratio)))
    flux = 0.5 * (speed * (cut(a, 2, -1) + cut(a, 1, -2)) - jnp.abs(speed) * (1 - limiter) * middle)
    return cut(flux, 1, None) - cut(flux, 0, -1)


def advection_by_updates(q: Any, velocity: Any, mask: Any) -> Any:
    change = jnp.zeros_like(q)
    for axis in range(3):
        inner = (*[slice(None)] * axis, slice(2, -2))
        change = change.at[inner].subtract(_flux_differences(q, velocity[..., axis], mask, axis))
    return change


def advection_by_padding(q: Any, velocity: Any, mask: Any) -> Any:
    change = jnp.zeros_like(q)
    for axis in range(3):
        widths = [(2, 2) if k == axis else (0, 0) for k in range(3)]
        change -= jnp.pad(_flux_differences(q, velocity[..., axis], mask, axis), widths)
    return change


REWRITES: dict[str, list[Callable[..., Any]]] = {
    "fitted_surface": [transplant(fitted_surface, lambda helper: helper, np=jnp)],
    "limited_advection": [advection_by_updates, advection_by_padding],
}


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    rows = [["Program", "JAX's best µs", "jitinterp µs", "Lead"]]
    for name, rewrites in REWRITES.items():
        function, make, _ = BULK[name]
        arguments = make()
        own = tuple(map(jnp.asarray, arguments))
        calls = {f: Call(jax.jit(f), own, "{call}.block_until_ready()") for f in rewrites}
        calls[function] = Call(jit(function, strict=True), arguments)
        for call in calls.values():
            check(call(), function(*arguments), same_types=False)
        seconds = interleave(calls, rounds=7, sample=0.04)
        ours, best = seconds.pop(function), min(seconds.values())
        rows.append([name, figure(best * 1e6), figure(ours * 1e6), f"{figure(best / ours)}x"])
    print_table("Long array expressions beside JAX", rows)


if __name__ == "__main__":
    main()
