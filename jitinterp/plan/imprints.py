"""Tells whether an op has changed an object that it was only to read."""

import io
import pickle
from types import FunctionType
from typing import Any

import cloudpickle
import numpy as np

from jitinterp_ir import Array


class Imprint:
    """A value's state now, as far as pickling shows it. Read-only memory is not copied or read."""

    def __init__(self, value: Any) -> None:
        self._value = value
        self._parts = [x.copy() if x.flags.writeable else x for x in _parts(value)]

    def is_intact(self) -> bool:
        try:
            parts = _parts(self._value)
        except Exception:  # it has gained something that cannot be pickled
            return False
        return len(parts) == len(self._parts) and all(map(_is_same, parts, self._parts))


class _StatePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Code counts by its identity: each task that unpickles a class sets its attributes anew."""

    def reducer_override(self, item: Any) -> Any:
        return (id, (id(item),)) if isinstance(item, type | FunctionType) else NotImplemented


def _parts(value: Any) -> list[Array]:
    file, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    _StatePickler(file, protocol=5, buffer_callback=buffers.append).dump(value)
    views = [file.getbuffer().toreadonly(), *(buffer.raw() for buffer in buffers)]
    return [np.frombuffer(view, np.uint8) for view in views]


def _is_same(a: Array, b: Array) -> bool:
    return a.size == b.size and (a.ctypes.data == b.ctypes.data or np.array_equal(a, b))
