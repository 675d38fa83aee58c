"""A random generator that the function makes from a constant seed."""

from functools import partial
from typing import Any

import numpy as np

from ...calls.guards import Read
from ...tracing.python.host import Host
from ...tracing.recording.rules import handles
from ...tracing.stops import Unsupported


@handles(np.random.default_rng)
def _default_rng(host: Host, function: Any, seed: Any = None) -> Any:
    """A guard makes it at the start of each call, and from then on it is like one from outside."""
    world, recorder = host.world, host.recorder
    if type(seed) is not int or seed < 0:
        raise Unsupported("it makes a generator whose seed is not a constant", "Pass a generator")
    if recorder.is_live or not world.keeps_guards or recorder.region or recorder.loop_depth:
        raise Unsupported("it makes a generator here", "Pass a generator")
    label = f"np.random.default_rng({seed})"
    return world.get(Read.RESULT, world.fixed(partial(function, seed), label), None, label)
