"""Random draws. Those that pick or shuffle items are made of simpler ones, with the same stream."""

import copy
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from jitinterp_ir.dims import product

from ...calls import generators
from ...calls.guards import MISSING
from ...tracing.foreign import record_opaque
from ...tracing.python.attributes import class_of
from ...tracing.python.host import Host
from ...tracing.recording.proxies import Outside
from ...tracing.recording.recorder import current
from ...tracing.recording.rules import handles
from ...tracing.recording.traced import Traced
from ...tracing.stops import NoRule, Unsupported
from ..core import FLOAT64, asarray, call, is_array, require

_NOT_DRAWS = {"seed", "get_state", "set_state", "spawn", "bytes", "bit_generator"}
_LEGACY: Any = np.random.mtrand._rand
Draw: TypeAlias = Callable[..., Any]  # takes the name of a generator's method, and its arguments
MAX_SHUFFLED = 4096  # elements outside a loop, beyond which NumPy's own way is faster
_NEARLY_ONE = 1.4e-8  # NumPy takes probabilities whose sum is within 1.49e-8 of 1


class _NotThisCall(Exception):
    """The generator's own method must make it. Nothing has been drawn."""


def _choice(
    draw: Draw,
    is_legacy: bool,
    /,
    a: Any,
    size: Any = None,
    replace: Any = True,
    p: Any = None,
    *more: Any,
    **options: Any,
) -> Any:
    """With replacement, it is a draw of indices, or a search for uniform draws."""
    is_count = class_of(a) in (int, np.int64)
    items = None if is_count else _vector(a)
    if replace is not True or more or options or (type(size) in (tuple, list) and not size):
        raise _NotThisCall
    count = a if items is None else call(len, items)
    if p is None:
        places = draw("randint" if is_legacy else "integers", 0, count, size)
    else:
        if (weights := _vector(p)).dtype != FLOAT64:
            raise _NotThisCall
        totals = call(np.cumsum, weights)
        require(asarray(call(len, weights) == count), "there is a probability for each item")
        require(call(np.all, weights >= 0), "no probability is negative")
        require(abs(totals[-1] - 1) < _NEARLY_ONE, "the probabilities add up to 1")
        places = call(np.searchsorted, totals / totals[-1], draw("random", size), "right")
    if items is not None:
        return items[places]
    return call(int, places) if size is None else places


def _vector(a: Any) -> Traced:
    is_listed = type(a) in (list, tuple, range) and all(class_of(x) in _NUMBERS for x in a)
    if not (is_array(a) or is_listed) or (x := asarray(a)).ndim != 1 or x.shape == (0,):
        raise _NotThisCall
    return x


def _permutation(draw: Draw, _: bool, /, x: Any, *more: Any, **options: Any) -> Any:
    """Of the rows of an array, it is one of their numbers."""
    if more or options or not is_array(x) or not x.ndim or not x.layout.size:
        raise _NotThisCall
    if x.layout.size > MAX_SHUFFLED and not current().loop_depth:
        raise _NotThisCall
    if x.ndim > 1 and not x.layout.flags.c_contiguous:
        raise _NotThisCall
    current().assume(product(x.shape) - 1, "there is something to permute")
    current().reads_layout |= x.ndim > 1
    return x[draw("permutation", call(len, x))]


def _shuffle(draw: Draw, is_legacy: bool, /, x: Any, *more: Any, **options: Any) -> None:
    call(operator.setitem, x, ..., _permutation(draw, is_legacy, x, *more, **options))


_NUMBERS = (bool, int, float, np.int64, np.float64)
_COMPOSITES: dict[str, Callable[..., Any]] = {"choice": _choice, "shuffle": _shuffle}
_COMPOSITES["permutation"] = _permutation


def _draw(host: Host, name: str, generator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Tracing draws from a copy, so it sees the numbers that the compiled run will."""
    kind = type(generator.object) if isinstance(generator, Outside) else None
    if kind is None or kind not in (np.random.Generator, np.random.RandomState):
        raise Unsupported("it draws from a generator of another class")
    if name == "shuffle" and not (args and is_array(args[0])):
        raise NoRule(f"{kind.__name__}.shuffle")
    args, kwargs = host.operand(args), host.operand(kwargs)
    if name in _COMPOSITES and host.recorder.only_runs:
        with suppress(_NotThisCall):
            draw = partial(_basic_draw, host, generator)
            return _COMPOSITES[name](draw, kind is np.random.RandomState, *args, **kwargs)
    if name == "shuffle":
        raise NoRule(f"{kind.__name__}.shuffle")
    return _basic_draw(host, generator, name, *args, **kwargs)


def _basic_draw(host: Host, generator: Outside, name: str, /, *args: Any, **kwargs: Any) -> Any:
    kind = type(generator.object)
    if (result := host.recorder.draw_in_region(name, generator, args, kwargs)) is not MISSING:
        return result
    if host.recorder.region is not None:
        raise Unsupported(
            "it draws inside a branch or a loop body", "Draw first, and pass the numbers in"
        )
    stand_in = copy.deepcopy(generator.object, host.world.copies)
    host.world.streams.setdefault(generator.guard, generators.position(stand_in))
    host.recorder.builder.location = host.location()
    label = f"{kind.__name__}.{name}"
    return record_opaque(
        host, label, getattr(kind, name), (generator, *args), kwargs, stand_in=stand_in
    )


def _define_draw(kind: type, name: str) -> None:
    @handles(getattr(kind, name))
    def on_generator(host: Host, _: Any, generator: Any, /, *args: Any, **kwargs: Any) -> Any:
        return _draw(host, name, generator, args, kwargs)

    if kind is np.random.RandomState and getattr(np.random, name, MISSING) is not MISSING:

        @handles(getattr(np.random, name))
        def on_module(host: Host, _: Any, /, *args: Any, **kwargs: Any) -> Any:
            return _draw(host, name, host.world.fixed(_LEGACY, "np.random"), args, kwargs)


for _kind in (np.random.Generator, np.random.RandomState):
    for _name in dir(_kind):
        if not _name.startswith("_") and _name not in _NOT_DRAWS:
            _define_draw(_kind, _name)
