"""Time programs of Python loops: plain, under jitinterp and under numba. Then a loop's gradient.

The first calls have an empty kernel cache, with both compilers already loaded.
"""

import argparse
import copy
import os
import statistics
import tempfile
import time
import types
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numba
import numpy as np

import further_loops
import jitinterp
import tuned_loops
from answers import check
from tables import figure, note, print_table

HEADING = ["Program", "jitinterp ms", "Over plain", "Over numba", "First call s", "numba's s"]
ROUNDS = 7


def under_numba(function: Callable[..., Any]) -> Any:
    """A copy of the function in which it and the helpers of its module are compiled."""
    scope = dict(function.__globals__)
    for name, item in function.__globals__.items():
        if isinstance(item, types.FunctionType):
            scope[name] = numba.njit(types.FunctionType(item.__code__, scope, name))
    return scope[function.__name__]


def timed(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[float, Any]:
    arguments = copy.deepcopy(arguments)
    start = time.perf_counter()
    result = function(*arguments)
    seconds = time.perf_counter() - start
    arrays = [x for x in arguments if type(x) is np.ndarray]
    return seconds, (() if result is None else result, *arrays)


def measure(function: Callable[..., Any], arguments: tuple[Any, ...]) -> list[float]:
    engines = [jitinterp.jit(function, strict=True), under_numba(function)]
    plain, expected = timed(function, arguments)
    firsts = [timed(engine, arguments)[0] for engine in engines]
    rounds = [[timed(engine, arguments) for engine in engines] for _ in range(ROUNDS)]
    check(rounds[-1][0][1], expected, same_types=True)
    ours, theirs = (min(seconds for seconds, _ in column) for column in zip(*rounds, strict=True))
    return [1e3 * ours, plain / ours, theirs / ours, *firsts]


def print_programs(title: str, programs: dict[str, Any], names: list[str]) -> None:
    rows = {}
    for name, (function, make_arguments) in programs.items():
        if not names or name in names:
            note(f"timing {name}")
            rows[name] = measure(function, make_arguments())
    if rows:
        columns = zip(*rows.values(), strict=True)
        rows["**Geometric mean**"] = list(map(statistics.geometric_mean, columns))
        print_table(title, [HEADING, *([name, *map(figure, row)] for name, row in rows.items())])


def reaction_diffusion(xp: Any, u: Any) -> Any:
    return u + 0.2 * (xp.roll(u, 1) - 2 * u + xp.roll(u, -1)) + 0.001 * (u - u**3)


def print_gradient() -> None:
    import jax

    def ours(steps: int) -> Any:
        def energy(u: Any) -> Any:
            for _ in range(steps):
                u = reaction_diffusion(np, u)
            return np.sum(u**2)

        return jitinterp.jit(jitinterp.grad(energy), strict=True)

    def in_jax(u: Any) -> Any:
        last = jax.lax.scan(lambda u, _: (reaction_diffusion(jax.numpy, u), None), u, length=4000)[
            0
        ]
        return jax.numpy.sum(last**2)

    jax.config.update("jax_enable_x64", True)
    u, peer = np.sin(np.linspace(0, 6, 128)), jax.jit(jax.grad(in_jax))
    engines = [ours(4000), lambda u: np.asarray(peer(u))]
    short, long = timed(ours(40), (u,))[0], timed(engines[0], (u,))[0]
    check(engines[0](u), engines[1](u), same_types=True)
    rounds = [[timed(engine, (u,))[0] for engine in engines] for _ in range(3 * ROUNDS)]
    steady, theirs = (1e3 * min(column) for column in zip(*rounds, strict=True))
    heading = [
        "First call for 40 steps s",
        "For 4,000 s",
        "jitinterp ms",
        "JAX's `scan` ms",
        "Lead",
    ]
    row = list(map(figure, (short, long, steady, theirs, theirs / steady)))
    print_table("The gradient of a time stepper on 128 points", [heading, row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a program, or `gradient`")
    names = parser.parse_args().names
    with tempfile.TemporaryDirectory() as cache:
        os.environ["JITINTERP_CACHE_DIR"] = cache
        for compiler in (jitinterp.jit, numba.njit):
            compiler(lambda x: 2 * x + 1)(np.ones(3))
        print_programs("Loops that were tuned on", tuned_loops.PROGRAMS, names)
        print_programs("Further loops", further_loops.PROGRAMS, names)
        if (not names or "gradient" in names) and find_spec("jax"):
            print_gradient()


if __name__ == "__main__":
    main()
