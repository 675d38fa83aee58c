"""Arguments derived from an example: awkward ones to try, and simpler ones to report."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jitinterp_ir import Array

from ..calls.trees import Structure, flatten, unflatten
from .draft import awkward

_SIZES = [0, 1, 2, 3, 5, 8, 17, 33, 130]  # on both sides of vector widths and NumPy's sum blocks
_MAX_ELEMENTS = 100_000
_NUDGE = 4  # in units of the dtype's epsilon
_LAYOUTS: dict[str, Callable[[Array], Array]] = {
    "C order": lambda x: x.copy(),
    "Fortran order": lambda x: x.copy("F"),
    "reversed in memory": lambda x: np.flip(np.flip(x).copy()),
    "with gaps in memory": lambda x: np.stack([x, x], axis=-1)[..., 0],
}


@dataclass(frozen=True)
class _Numbers:
    """An array or a float among the arguments. Nothing writes to `values`."""

    values: Array
    labels: tuple[int, ...]  # the example's shape: axes with one label keep one size
    kind: type
    is_writeable: bool
    layout: str = "C order"

    def make(self) -> Any:
        if self.kind is not np.ndarray:
            return self.kind(self.values[()])
        array = _LAYOUTS[self.layout](self.values) if self.values.ndim else self.values.copy()
        array.flags.writeable = self.is_writeable
        return array

    def cut(self, label: int, part: slice) -> _Numbers:
        key: Any = [part if own == label else slice(None) for own in self.labels]
        return replace(self, values=self.values[(*key, ...)])


@dataclass(frozen=True)
class Example:
    """The arguments of a call, of which `make` gives a new copy each time."""

    structure: Structure
    places: tuple[int, ...]  # of each leaf in `items`: an array that is passed twice is one item
    items: tuple[Any, ...]

    @staticmethod
    def of(args: Sequence[Any], kwargs: dict[str, Any]) -> Example:
        leaves, structure = flatten((tuple(args), kwargs))
        keys = [id(x) if isinstance(x, np.ndarray) else (n,) for n, x in enumerate(leaves)]
        distinct = dict(zip(keys, leaves, strict=True))
        places = tuple(map(list(distinct).index, keys))
        return Example(structure, places, tuple(map(_item, distinct.values())))

    def make(self) -> tuple[Sequence[Any], dict[str, Any]]:
        made = [x.make() if isinstance(x, _Numbers) else _copied(x) for x in self.items]
        args, kwargs = unflatten(self.structure, (made[place] for place in self.places))
        return args, kwargs

    def __str__(self) -> str:
        args, kwargs = self.make()
        named = [(f"args[{n}]", x) for n, x in enumerate(args)] + list(kwargs.items())
        with np.printoptions(floatmode="unique"):
            lines = [f"  {name} = {x!r}" for name, x in named]
        for leaf, place in enumerate(self.places):
            x = self.items[place]
            if isinstance(x, _Numbers) and x.layout != "C order":
                lines.append(f"  leaf {leaf} of the arguments is {x.layout}")
        return "\n".join(lines)

    def _numbers(self) -> dict[int, _Numbers]:
        return {place: x for place, x in enumerate(self.items) if isinstance(x, _Numbers)}

    def _map(self, change: Callable[..., _Numbers], *args: Any) -> Example:
        items = (change(x, *args) if isinstance(x, _Numbers) else x for x in self.items)
        return replace(self, items=tuple(items))

    def _with(self, place: int, **changes: Any) -> Example:
        items = list(self.items)
        items[place] = replace(items[place], **changes)
        return replace(self, items=tuple(items))

    def _sizes(self) -> dict[int, int]:
        """The present size for each label that may change. A size of 1 may be there to stretch."""
        pairs = (zip(x.labels, x.values.shape, strict=True) for x in self._numbers().values())
        return {label: size for axes in pairs for label, size in axes if label != 1}

    def varied(self, random: np.random.Generator, *, resize: bool, special: bool) -> Example:
        sizes = {label: int(random.choice(_SIZES)) for label in self._sizes()} if resize else {}
        for x in self._numbers().values():
            while np.prod([float(sizes.get(n, 1)) for n in x.labels]) > _MAX_ELEMENTS:
                sizes[max(x.labels, key=lambda n: sizes.get(n, 1))] //= 2
        return self._map(_varied, sizes, random, special)

    def nudged(self, random: np.random.Generator) -> Example:
        return self._map(_nudged, random)

    def simpler(self) -> Iterator[Example]:
        """Each is smaller, plainer in layout, or nearer to zero. The boldest come first."""
        for label, size in self._sizes().items():
            half = size // 2
            for part in (slice(half), slice(half, None), slice(1, None), slice(-1)):
                if len(range(size)[part]) < size:
                    yield self._map(_Numbers.cut, label, part)
        for place, x in self._numbers().items():
            if x.layout != "C order":
                yield self._with(place, layout="C order")
            for values in _simpler_values(x.values):
                yield self._with(place, values=values)


def _item(leaf: Any) -> Any:
    if type(leaf) is np.ndarray and leaf.dtype.kind in "biufc":
        return _Numbers(leaf.copy(), leaf.shape, np.ndarray, leaf.flags.writeable)
    if type(leaf) in (float, complex) or isinstance(leaf, np.inexact):
        return _Numbers(np.array(leaf), (), type(leaf), is_writeable=False)
    return leaf


def _copied(item: Any) -> Any:
    try:
        return copy.deepcopy(item)
    except TypeError:  # a module, say
        return item


def _varied(
    x: _Numbers, sizes: dict[int, int], random: np.random.Generator, special: bool
) -> _Numbers:
    shape, dtype = tuple(sizes.get(label, label) for label in x.labels), x.values.dtype
    values = np.array(x.values)
    if shape != values.shape or random.random() < 0.5:
        values = np.array(random.choice(values.ravel() if values.size else [0, 1], shape), dtype)
    if dtype.kind in "fc" and random.random() < 0.5:
        with np.errstate(all="ignore"):
            values[...] = values * random.uniform(-2, 2, shape) + random.normal(size=shape)
    if special and values.size and random.random() < 0.7:
        options = awkward(values.real.dtype)
        if dtype.kind in "fc":  # whether a sum near the limit overflows depends on its order
            largest = np.finfo(dtype).max
            options = [-1, *(largest**0.25 if value == largest else value for value in options)]
        for _ in range(random.integers(1, 4)):
            values.flat[random.integers(values.size)] = options[random.integers(len(options))]
    layout = list(_LAYOUTS)[random.integers(len(_LAYOUTS))] if shape else x.layout
    return replace(x, values=values, layout=layout)


def _nudged(x: _Numbers, random: np.random.Generator) -> _Numbers:
    if x.values.dtype.kind not in "fc":
        return x
    steps = _NUDGE * float(np.finfo(x.values.dtype).eps) * random.choice([-1, 1], x.values.shape)
    with np.errstate(all="ignore"):
        return replace(x, values=np.array(x.values * (1 + steps), x.values.dtype))


def _simpler_values(values: Array) -> Iterator[Array]:
    """Runs of elements become 0, or else 1, or else whole."""
    flat, length = values.ravel(), values.size
    while length:
        for start in range(0, flat.size, length):
            run = flat[start : start + length]
            options = [np.zeros_like(run), (run != 0).astype(run.dtype)]
            for option in options + ([np.trunc(run)] if run.dtype.kind == "f" else []):
                if option.tobytes() != run.tobytes():
                    changed = flat.copy()
                    changed[start : start + length] = option
                    yield changed.reshape(values.shape)
        length //= 2
