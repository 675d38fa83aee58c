"""Plain values, which the tracer holds as they are, because no operation on them runs user code.

Everything else that the traced program can hold is a `Traced` or a `Proxy`.
"""

import builtins
import itertools
from collections.abc import Iterable
from types import EllipsisType, NoneType, NotImplementedType, UnionType
from typing import Any

import numpy as np

from .counted import Counted

ATOMS = {NoneType, EllipsisType, NotImplementedType, bool, int, float, complex, str, bytes, range}
COLLECTIONS = {tuple, list, dict, set, frozenset}
NUMBERS = {bool, int, float, complex}
FROZEN_DICTS: list[type] = [vars(builtins)["frozendict"]] if "frozendict" in vars(builtins) else []

_ITERABLES: list[Iterable[Any]] = [(), [], {}, set(), "", "é", b"", range(0), range(1 << 64)]
_ITERABLES += [{}.keys(), {}.values(), {}.items()]
_REVERSIBLES: list[Any] = [[], (), {}, {}.values(), {}.items()]
ITERATORS = {
    *(type(iter(items)) for items in _ITERABLES),
    *(type(reversed(items)) for items in _REVERSIBLES),
    *(type(items) for items in _ITERABLES[-3:]),
    *(Counted, zip, enumerate, map, filter, itertools.chain, itertools.product, itertools.islice),
    *(itertools.combinations, itertools.permutations, itertools.pairwise, itertools.zip_longest),
    *(itertools.repeat, itertools.count, itertools.combinations_with_replacement),
    *(itertools.accumulate, itertools.starmap, itertools.cycle, itertools.compress),
    *([vars(itertools)["batched"]] if "batched" in vars(itertools) else []),
}

_CLASSES = {
    *(
        item
        for item in vars(builtins).values()
        if type(item) is type and item.__module__ == "builtins"
    ),
    *(item for item in vars(np).values() if type(item) is type and issubclass(item, np.generic)),
    *ATOMS,
    *ITERATORS,
    *(np.ndarray, np.dtype, np.linalg.LinAlgError, np.exceptions.AxisError),
}
_CLASS_IDS = {id(cls) for cls in _CLASSES}
_RECORDS = (np.dtype, np.finfo, np.iinfo)


def is_plain_class(item: Any) -> bool:
    """A class of Python's or NumPy's own."""
    return id(item) in _CLASS_IDS


def is_atom(item: Any) -> bool:
    kind = type(item)
    if kind is UnionType:
        return all(map(is_plain_class, item.__args__))
    return kind in ATOMS or issubclass(kind, _RECORDS) or is_plain_class(item)


def is_plain(item: Any) -> bool:
    """An atom, or a collection of nothing but plain values."""
    kind = type(item)
    if kind is dict:
        return all(map(is_plain, item.items()))
    if kind is slice:
        return is_plain((item.start, item.stop, item.step))
    return all(map(is_plain, item)) if kind in COLLECTIONS else is_atom(item)
