"""NumPy's functions that are written in Python, in terms of others that have rules.

The tracer follows their own code, so they handle arguments just as the installed NumPy does.
"""

from functools import reduce
from typing import Any

import numpy as np

from ...tracing.python.host import Host
from ...tracing.recording.proxies import Function
from ...tracing.recording.rules import FOLLOWED_MODULES, FOUND_LATE, Rule, handles, rule
from ...tracing.stops import Unsupported
from ..core import FLOAT64, as_axis, asarray, call, cast, same_shapes

_NAMES = """
    apply_over_axes asarray_chkfinite diag_indices_from fromfunction mask_indices piecewise polyder
    real_if_close tril_indices_from triu_indices_from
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


def _polyval2d(x: Any, y: Any, c: Any) -> Any:
    """Horner's rule in x for each power of y, and then in y."""
    (first, second), table = same_shapes([asarray(x), asarray(y)]), asarray(c)
    if table.ndim != 2:
        raise Unsupported("polyval2d has a rule only for a matrix of coefficients")

    def horner(terms: list[Any], at: Any) -> Any:
        return reduce(lambda total, term: term + total * at, terms[-2::-1], terms[-1] + at * 0)

    table = table if table.dtype.kind in "fc" else cast(table, FLOAT64)
    return horner([horner(list(column), first) for column in call(np.transpose, table)], second)


def _dispatched(function: Any) -> Rule | None:
    """This one evaluator is no Python function, and its module loads late."""
    is_it = (function.__module__, function.__name__) == ("numpy.polynomial.polynomial", "polyval2d")
    return Rule(function, _polyval2d) if is_it else None


FOUND_LATE["numpy", type(np.sum).__name__] = _dispatched
