"""Functions that loop over elements, rows or segments.

Each is written here as a plain Python loop, which the tracer then compiles like one of the user's.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...calls.guards import Read
from ...tracing.foreign import record_opaque
from ...tracing.python.host import Host
from ...tracing.recording.proxies import Internal, Outside
from ...tracing.recording.rules import handles
from ...tracing.recording.traced import Traced
from ...tracing.stops import Unsupported
from ..core import suits_numpy
from .followed import run_python


def _position(number: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The index of an element, from its place in C order."""
    if len(shape) < 2:
        return (number,) * len(shape)
    return (*_position(number // shape[-1], shape[:-1]), number % shape[-1])


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any
) -> Any:
    rows = np.moveaxis(np.asarray(arr), axis, -1)
    shape = rows.shape[:-1]
    count = 1
    for size in shape:
        count *= size
    if count == 0:
        raise ValueError("there is no row to apply the function to")
    first = np.asarray(func1d(rows[_position(0, shape)], *args, **kwargs))
    results = np.zeros(shape + first.shape, first.dtype)
    results[_position(0, shape)] = first
    for number in range(1, count):
        index = _position(number, shape)
        results[index] = np.asarray(func1d(rows[index], *args, **kwargs))
    axes, place = list(range(results.ndim)), axis % rows.ndim
    return results.transpose(axes[:place] + axes[len(shape) :] + axes[place : len(shape)])


@handles(np.apply_along_axis)
def _apply_along_axis(host: Host, _: Any, /, *args: Any, **kwargs: Any) -> Any:
    return run_python(host, apply_along_axis, *args, **kwargs)


def reduceat(ufunc: Any, array: Any, indices: Any, axis: int = 0) -> Any:
    x, starts = np.asarray(array), np.asarray(indices)
    if starts.ndim != 1 or starts.dtype.kind not in "iu":
        raise TypeError("the indices must be a vector of integers")
    rows, starts = np.moveaxis(x, axis, 0), starts.astype(np.int64)
    if np.any((starts < 0) | (starts >= len(rows))):
        raise IndexError("an index is out of bounds")
    stops = np.maximum(np.append(starts[1:], len(rows)), starts + 1)
    shape = list(x.shape)
    shape[axis] = len(starts)
    result = np.zeros_like(x, np.ufunc.reduce(ufunc, rows[:1], 0).dtype, shape=shape)
    results = np.moveaxis(result, axis, 0)
    for k in range(len(starts)):
        results[k] = np.ufunc.reduce(ufunc, rows[starts[k] : stops[k]], 0)
    return result


@handles(np.ufunc.reduceat)
def _reduceat(host: Host, _: Any, ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
    if ufunc not in (np.add, np.multiply, np.maximum, np.minimum):
        raise Unsupported("reduceat has a rule only for sums, products and extremes")
    if args[3:] or not kwargs.keys() <= {"axis"}:
        raise Unsupported("reduceat has no rule with `dtype` or `out`")
    if suits_numpy(256, *(x for x in args if isinstance(x, Traced))):
        return record_opaque(host, f"np.{ufunc.__name__}.reduceat", ufunc.reduceat, args, kwargs)
    return run_python(host, reduceat, ufunc, *args, **kwargs)


def vectorized(function: Callable[..., Any], otypes: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The function gets Python's numbers. Without `otypes`, a trial call first gets NumPy's."""
    arrays, names = [np.asarray(x) for x in (*args, *kwargs.values())], list(kwargs)
    count, full = len(args), np.broadcast_arrays(*arrays)

    def apply(values: list[Any]) -> tuple[Any, ...]:
        found = function(
            *values[:count], **{name: values[count + k] for k, name in enumerate(names)}
        )
        return found if isinstance(found, tuple) else (found,)

    if otypes is None:
        if full[0].size == 0:
            raise ValueError("the types of the results are not known")
        otypes = [np.asarray(y).dtype for y in apply([x[(0,) * x.ndim] for x in arrays])]
    like = np.zeros_like(arrays[0], bool)  # laid out as a ufunc's result would be
    for x in arrays[1:]:
        like = like | np.zeros_like(x, bool)
    results, shape = [np.zeros_like(like, otype) for otype in otypes], like.shape
    for number in range(like.size):
        index = _position(number, shape)
        for result, y in zip(results, apply([x[index].item() for x in full]), strict=True):
            result[index] = y
    return results[0] if len(results) == 1 else tuple(results)


def _call_vectorized(host: Host, function: Any, otypes: Any, /, *args: Any, **kwargs: Any) -> Any:
    operands = host.operand([*args, *kwargs.values()])
    if not operands or not all(
        isinstance(x, Traced | int | float | complex | list) for x in operands
    ):
        raise Unsupported("it passes a vectorized function other than arrays and numbers")
    return run_python(host, vectorized, function, otypes, *args, **kwargs)


def _count(host: Host, items: Outside) -> Any:
    """The length of a set from outside."""
    world, label = host.world, f"len({items.label})"
    return world.value(
        world.read(
            Read.RESULT, world.read(Read.ATTRIBUTE, items.guard, "__len__", label), None, label
        )
    )


@handles(np.vectorize.__call__)
def _call(host: Host, _: Any, self: Outside, /, *args: Any, **kwargs: Any) -> Any:
    get = partial(host.attributes.get, self)
    if get("signature") is not None or get("cache") or _count(host, get("excluded")):
        raise Unsupported("np.vectorize has no rule with `signature`, `cache` or `excluded`")
    return _call_vectorized(host, get("pyfunc"), get("otypes"), *args, **kwargs)


@handles(np.vectorize)
def _vectorize(host: Host, _: Any, pyfunc: Any = None, otypes: Any = None, **options: Any) -> Any:
    if pyfunc is None or options:
        raise Unsupported("np.vectorize has a rule only for a function and its `otypes`")
    return Internal(partial(_call_vectorized, host, pyfunc, otypes), (pyfunc, otypes))
