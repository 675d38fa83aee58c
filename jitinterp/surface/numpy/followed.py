"""NumPy's functions that are written in Python, in terms of others that have rules.

The tracer follows their own code, so they handle arguments just as the installed NumPy does.
"""

from typing import Any

import numpy as np

from ...tracing.python.host import Host
from ...tracing.recording.proxies import Function
from ...tracing.recording.rules import FOLLOWED_MODULES, handles, rule
from ..core import as_axis

_NAMES = """
    apply_over_axes asarray_chkfinite diag_indices_from fromfunction mask_indices piecewise polyder
    tril_indices_from triu_indices_from
"""
FOLLOWED = [getattr(np, name) for name in _NAMES.split()]
FOLLOWED_MODULES.append("numpy.polynomial.")


def run_python(host: Host, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Trace a function that has no closure, and whose code is never replaced."""
    world = host.world
    namespace, origin = (
        world.fixed(function.__globals__, "globals()"),
        world.fixed(function, function.__name__),
    )
    return host.call(Function(function.__code__, namespace, origin=origin), *args, **kwargs)


@handles(*FOLLOWED, type(np.mgrid).__getitem__)
def _follow(host: Host, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return run_python(host, getattr(function, "__wrapped__", function), *args, **kwargs)


@rule(np.lib.array_utils.normalize_axis_index)
def _normalize_axis_index(axis: Any, ndim: Any) -> int:
    """The followed code calls it."""
    return as_axis(axis, ndim)
