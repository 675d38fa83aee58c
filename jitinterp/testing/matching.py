"""`assert_matches_numpy`: searches for arguments on which `jit` changes what a function does."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..jitted import Jitted, jit
from ..tracing.tracer import display_name
from .examples import Example
from .outcomes import difference, observe

_NUDGES = 4
_MAX_SHRINKS = 300  # attempts
_CASES_FOR_ONE_WRAPPER = 16  # so that the budget of traces is not spent


def assert_matches_numpy(
    f: Callable[..., Any],
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    cases: int = 30,
    seed: int = 0,
    fuse: bool = True,
    special_values: bool = True,
) -> None:
    """Raise AssertionError, with shrunk arguments, if `jit(f)` is found to differ from `f`.

    The example is tried, and then `cases` variations of its values, layouts and sizes. `f` is only
    ever given copies. `special_values=False` leaves out NaNs, infinities and extreme numbers. It is
    an error too if no call compiles, since then nothing has been compared.
    """
    __tracebackhide__ = True
    if not callable(f):
        raise TypeError(f"assert_matches_numpy takes a function, not a {type(f).__name__}")
    if type(cases) is not int or cases < 0:
        raise ValueError(f"cases must be an integer of at least 0, not {cases!r}")
    plain = f.__wrapped__ if isinstance(f, Jitted) else f
    name, random = display_name(plain), np.random.default_rng(seed)
    example, was_compiled = Example.of(args, dict(kwargs or {})), False
    if found := difference(observe(plain, *example.make()), observe(plain, *example.make())):
        what = found.splitlines()[0]
        raise AssertionError(f"{name} does not repeat itself, even without jit: {what}")
    for number in range(cases + 1):
        if number % _CASES_FOR_ONE_WRAPPER == 0:
            jitted = jit(plain, fuse=fuse)
        resize = number % 3 != 1
        case = example.varied(random, resize=resize, special=special_values) if number else example
        if found := _compare(jitted, plain, case):
            raise AssertionError(f"jit changes {name}: {_shrunk(jitted, plain, case, found, fuse)}")
        was_compiled |= jitted.stats.calls > jitted.stats.fallbacks and jitted.stats.traces > 0
    if not was_compiled:
        outcome = observe(jit(plain, strict=True, fuse=fuse), *example.make())["the call"]
        raise AssertionError(f"no call of {name} was compiled. With strict=True it {outcome}")


def _compare(jitted: Callable[..., Any], plain: Callable[..., Any], case: Example) -> str | None:
    want = observe(plain, *case.make())
    for _ in range(2):  # the call that traces, and one through the native entry
        got = observe(jitted, *case.make())
        if difference(got, want):
            random = np.random.default_rng(0)
            nudged = [observe(plain, *case.nudged(random).make()) for _ in range(_NUDGES)]
            if found := difference(got, want, nudged):
                return found
    return None


def _shrunk(
    jitted: Callable[..., Any], plain: Callable[..., Any], case: Example, found: str, fuse: bool
) -> str:
    """A new wrapper serves each attempt, unless the difference needs the earlier calls."""
    stands_alone = _compare(jit(plain, fuse=fuse), plain, case) is not None
    candidates = case.simpler()
    for _ in range(_MAX_SHRINKS):
        if (candidate := next(candidates, None)) is None:
            break
        wrapper = jit(plain, fuse=fuse) if stands_alone else jitted
        if smaller := _compare(wrapper, plain, candidate):
            case, found, candidates = candidate, smaller, candidate.simpler()
    history = "" if stands_alone else "\nbut only after calls with other arguments"
    return f"{found}\nfor\n{case}{history}"
