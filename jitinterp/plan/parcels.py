"""Values and errors in the form in which they travel between processes."""

from __future__ import annotations

import hashlib
import pickle
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import cloudpickle
import numpy as np

Buffer = bytes | memoryview


class Parcel:
    """A pickle, with the memory of its arrays beside it. No one who opens it can change it."""

    def __init__(self, parts: Sequence[Buffer]) -> None:
        self.parts = parts
        self._lock = threading.Lock()
        self._shared: Any = None

    @classmethod
    def of(cls, value: Any) -> Parcel:
        """It refers to the value's memory, until it is `frozen`."""
        buffers: list[pickle.PickleBuffer] = []
        header = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        return cls([header, *(buffer.raw() for buffer in buffers)])

    @classmethod
    def joined(cls, sizes: Sequence[int], *chunks: bytes) -> Parcel:
        """The inverse of `chunks`."""
        rest, parts = iter(chunks), []
        for size in sizes:
            pieces = []
            while size:
                pieces.append(next(rest))
                size -= len(pieces[-1])
            parts.append(b"".join(pieces))
        return cls(parts)

    @property
    def sizes(self) -> list[int]:
        return list(map(len, self.parts))

    def chunks(self, limit: int) -> Iterator[bytes]:
        for part in self.parts:
            yield from (bytes(part[at : at + limit]) for at in range(0, len(part), limit))

    def frozen(self) -> Parcel:
        return Parcel(list(map(bytes, self.parts)))

    def digest(self) -> bytes:
        found = hashlib.sha256()
        for part in self.parts:
            found.update(part)
        return found.digest()

    def open(self, *, writable: bool) -> Any:
        """A new value. Unless they are `writable`, its arrays are not copied."""
        header, *buffers = self.parts
        value = pickle.loads(header, buffers=map(bytearray if writable else bytes, buffers))
        if isinstance(value, np.ndarray) and not writable:
            value.flags.writeable = False  # a strided array is in the pickle itself
        return value

    def shared(self) -> Any:
        """One value for the whole process, so that its ops are compiled once."""
        with self._lock:
            if self._shared is None:
                self._shared = self.open(writable=True)
            return self._shared

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self.parts,)

    def __sizeof__(self) -> int:  # Dask weighs transfers by it
        return sum(self.sizes)


class WorkerTraceback(Exception):
    """The cause of an error from a worker. Its text is the traceback there."""


def pack_error(error: BaseException) -> bytes:
    """Its type, message and notes survive, even if its arguments or its constructor do not."""
    text, notes = "".join(traceback.format_exception(error)), getattr(error, "__notes__", [])
    for form in (
        error,
        (type(error), error.args, vars(error)),
        (type(error), (str(error),), {"__notes__": notes}),
    ):
        with suppress(Exception):
            packed: bytes = cloudpickle.dumps((form, text))
            copy = unpack_error(packed)
            if form is not error or (str(copy), vars(copy).keys()) == (
                str(error),
                vars(error).keys(),
            ):
                return packed
    return pickle.dumps(((RuntimeError, (repr(error),), {"__notes__": notes}), text))


def unpack_error(packed: bytes) -> BaseException:
    form, text = pickle.loads(packed)
    error: BaseException = form
    if isinstance(form, tuple):
        kind, args, attributes = form
        error = kind.__new__(kind)
        error.args = args
        vars(error).update(attributes)
    error.__cause__ = WorkerTraceback(f"\n{text.rstrip()}")
    return error
