"""`np.r_`, `np.c_` and `np.s_`, which are called by indexing, and the makers of index arrays."""

from typing import Any

import numpy as np

from ...tracing.python.host import Host
from ...tracing.recording.rules import handles, rule
from ...tracing.recording.traced import Traced
from ...tracing.stops import Unsupported
from ..core import as_dim, asarray, call, convert, result_type
from .joining import column_stack
from .ranges import along, iota, maker
from .shapes import at_least

_JOINERS: dict[int, Any] = {}  # for each object, a function that indexes it


def _expanded(item: Any) -> Any:
    if type(item) is str:
        raise Unsupported("it passes a directive in a string")
    if type(item) is not slice:
        return item
    start, step = 0 if item.start is None else item.start, 1 if item.step is None else item.step
    if type(step) is complex:
        return call(np.linspace, start, item.stop, int(abs(step)))
    return call(np.arange, start, item.stop, step)


def _define_joiner(name: str) -> None:
    joiner = getattr(np, name)

    def join(*items: Any) -> Any:
        return joiner[items]

    join.__name__, join.__module__ = name, "numpy"
    _JOINERS[id(joiner)] = join

    @rule(join)
    def record(*items: Any) -> Traced:
        parts = list(map(_expanded, items))
        arrays = [at_least(1, convert(x, result_type(*parts))) for x in parts]
        if name == "r_":
            return call(np.concatenate, arrays)  # type: ignore[no-any-return]
        if any(x.ndim > 2 for x in arrays):
            raise Unsupported("np.c_ has a rule only for vectors and matrices")
        return column_stack(arrays)


_define_joiner("r_")
_define_joiner("c_")


@handles(type(np.r_).__getitem__)
def _join(host: Host, _: Any, joiner: Any, key: Any) -> Any:
    join = _JOINERS.get(id(host.world.pin(joiner).object))
    if join is None or type(key) is str:
        raise Unsupported("it indexes a concatenator that has no rule", "Use np.concatenate")
    return host.call(join, *(key if type(key) is tuple else (key,)))


@handles(type(np.s_).__getitem__)
def _key(host: Host, _: Any, expression: Any, key: Any) -> Any:
    if host.world.pin(expression).object is not np.s_:
        raise Unsupported("it uses an index expression other than np.s_")
    return key


@rule(np.ix_)
def _ix(*args: Any) -> tuple[Traced, ...]:
    vectors = list(map(asarray, args))
    if any(x.dtype.kind not in "biu" for x in vectors):
        raise Unsupported("np.ix_ has a rule only for integers and masks")
    vectors = [call(np.nonzero, x)[0] if x.dtype == bool else x for x in vectors]
    return tuple(along(axis, len(vectors), x) for axis, x in enumerate(vectors))


@maker(np.diag_indices)
def _diag_indices(n: Any, ndim: Any = 2) -> tuple[Traced, ...]:
    return (iota(as_dim(n)),) * ndim.__index__()  # type: ignore[no-any-return]
