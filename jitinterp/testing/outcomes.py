"""What a call did, as a flat table, and the first way in which two such tables differ."""

import dataclasses
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from jitinterp_ir import Array

Outcome: TypeAlias = dict[str, Any]  # by a path such as "result[0]" or "args[1]"

_NUMERIC = (np.ndarray, np.generic, bool, int, float, complex)
_MAX_DEPTH = 8
_ROUNDING = 64  # in units of the dtype's epsilon, for a whole function
_MARGIN = 8  # on how far NumPy's own result moves when its inputs are nudged


def observe(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Outcome:
    """The result or the exception, and then the arguments as the call has left them."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = function(*args, **kwargs)
    except Exception as error:
        outcome = {"the call": f"raises {type(error).__name__}: {error}"}
    else:
        outcome = {"the call": "returns", **dict(_parts("result", result))}
    given = dict([*_parts("args", args), *_parts("kwargs", kwargs)])
    arrays = {path: x for path, x in given.items() if isinstance(x, np.ndarray)}
    views = {
        f"what {path} is a view of": [name for name, y in arrays.items() if np.shares_memory(x, y)]
        for path, x in outcome.items()
        if isinstance(x, np.ndarray)
    }
    return outcome | {f"{path} after the call": x for path, x in given.items()} | views


def _parts(path: str, item: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    if isinstance(item, (*_NUMERIC, str, bytes, set, frozenset, range, slice, np.dtype, type)):
        yield path, item
        return
    if isinstance(item, dict):
        children = {f"[{key!r}]": part for key, part in item.items()}
    elif isinstance(item, list | tuple):
        children = {f"[{place}]": part for place, part in enumerate(item)}
    elif dataclasses.is_dataclass(item):
        children = {f".{x.name}": getattr(item, x.name, None) for x in dataclasses.fields(item)}
    else:
        members = {} if callable(item) else getattr(item, "__dict__", {})
        children = {f".{name}": part for name, part in members.items()}
    yield f"the form of {path}", f"{type(item).__name__} with {', '.join(children) or 'no parts'}"
    if depth < _MAX_DEPTH:
        for step, part in children.items():
            yield from _parts(path + step, part, depth + 1)


def difference(got: Outcome, want: Outcome, nudged: Sequence[Outcome] = ()) -> str | None:
    """`nudged` are NumPy's outcomes for inputs a few ULP away, which show what rounding can do."""
    for path, theirs in want.items():
        mine = got.get(path)
        if type(mine) is not type(theirs):
            return _report(f"the type of {path}", type(mine), type(theirs))
        if not isinstance(theirs, _NUMERIC):
            if mine != theirs:
                return _report(path, mine, theirs)
            continue
        a, b = np.asarray(mine), np.asarray(theirs)
        for name in ("dtype", "shape"):
            if getattr(a, name) != getattr(b, name):
                return _report(f"the {name} of {path}", getattr(a, name), getattr(b, name))
        nearby = [np.asarray(other.get(path)) for other in nudged]
        wrong = ~_agrees(a, b, [x for x in nearby if (x.dtype, x.shape) == (b.dtype, b.shape)])
        if wrong.any():
            place = tuple(np.argwhere(wrong)[0].tolist())
            where = f" at {list(place)}" if place else ""
            return _report(path + where, a[place], b[place])
    return None


def _agrees(got: Array, want: Array, nearby: Sequence[Array]) -> Array:
    with np.errstate(all="ignore"):
        agrees: Array = np.asarray((got == want) | ((got != got) & (want != want)))
        if want.dtype.kind not in "fc":
            for other in nearby:
                agrees = agrees | (got == other)
            return agrees
        rounding = _ROUNDING * np.finfo(want.dtype).eps * np.fmax(abs(want), 1)
        agrees = agrees | (np.isfinite(want) & (abs(got - want) <= rounding))
        for other in nearby:
            moved = abs(other - want)
            agrees = agrees | (got == other) | (np.isnan(got) & np.isnan(other))
            agrees = agrees | (np.isfinite(moved) & (abs(got - want) <= _MARGIN * moved))
        return np.asarray(agrees)


def _report(what: str, got: object, want: object) -> str:
    return f"{what} differs\n  jit:   {got!s}\n  NumPy: {want!s}"
