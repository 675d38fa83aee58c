"""Workspaces to messages and back. Every value keeps its exact type, or is refused.

Arrays that share memory are stored as views of one tensor of bytes. Any other array is a tensor.
"""

import sys
from typing import Any

import numpy as np

from jitinterp_ir import Array
from jitinterp_ir.types import MAX_RANK

from ..errors import FormatError
from ..plan import Workspace
from . import limits, tensors
from .container import Contents
from .limits import require, short_text, within
from .overlaps import Layout, pack, sharing_groups
from .schema import workspace_pb2 as pb

_PLAIN = "arrays, NumPy scalars, numbers, strings, None, and tuples, lists and dicts of them"
_BIG_ENDIAN = "arrays that share memory need a little-endian machine"


def write_workspace(workspace: Workspace, contents: Contents) -> None:
    writer, out = _Writer(contents), contents.message.workspace.blobs
    out.SetInParent()
    for name, value in workspace.snapshot().items():
        try:
            writer.entry(name, value, out, 0)
        except ValueError as error:  # also protobuf's, for a key that is not Unicode
            raise FormatError(f"blob {name!r}: {error}") from None
    writer.add_arrays()


class _Budget:
    """Bounds the work, also for a list that holds itself, or another list many times over."""

    def __init__(self) -> None:
        self._values = self._bytes = 0

    def count(self, depth: int) -> None:
        self._values += 1
        within(depth, limits.BLOB_DEPTH, "levels of tuples, lists and dicts")
        within(self._values, limits.BLOB_VALUES, "values in a workspace")

    def count_inside(self, value: object, depth: int) -> None:
        """A container that is stored once still counts at each use, as it would when printed."""
        if isinstance(value, tuple | list | dict):
            for item in tuple(value.values() if isinstance(value, dict) else value):
                self.count(depth + 1)
                self.count_inside(item, depth + 1)

    def counted(self, data: bytes) -> bytes:
        self._bytes += len(data)
        within(self._bytes, limits.MESSAGE_BYTES, "bytes in the message")
        return data


class _Writer:
    def __init__(self, contents: Contents) -> None:
        self._contents, self._budget = contents, _Budget()
        # Both tables are by id, and hold each object so that no other can take its id.
        self._arrays: dict[int, tuple[Array, list[pb.Blob]]] = {}
        self._containers: dict[int, tuple[object, int]] = {}

    def entry(self, key: Any, value: Any, out: pb.Mapping, depth: int) -> None:
        is_text = type(key) is str or (not depth and isinstance(key, str))
        require(is_text, f"it has a dict with a key of type {type(key).__name__}, not str")
        self._budget.counted(key.encode())
        out.keys.append(short_text(key))
        self._value(value, out.items.add(), depth)

    def _value(self, value: Any, out: pb.Blob, depth: int) -> None:
        self._budget.count(depth)
        kind = type(value)
        if value is None:
            out.none.SetInParent()
        elif kind is bool:
            out.flag = value
        elif kind is int:
            size = value.bit_length() // 8 + 1
            out.integer = self._budget.counted(value.to_bytes(size, "little", signed=True))
        elif kind is float:
            out.real = value
        elif kind is complex:
            out.complex.real, out.complex.imag = value.real, value.imag
        elif kind is str:
            out.text = self._budget.counted(value.encode(errors="surrogatepass"))
        elif kind is np.ndarray:
            within(value.ndim, MAX_RANK, "axes")
            tensors.dtype_number(value.dtype)
            tensors.check_extent(value.dtype, value.shape)
            self._arrays.setdefault(id(value), (value, []))[1].append(out)
        elif isinstance(value, np.generic) and kind is np.dtype(value.dtype.str).type:
            out.scalar = self._contents.add_tensor(np.asarray(value))
        elif id(value) in self._containers:
            out.earlier = self._containers[id(value)][1]
            self._budget.count_inside(value, depth)
            return
        elif kind is tuple or kind is list:
            sequence = out.tuple if kind is tuple else out.list
            sequence.SetInParent()
            for item in tuple(value):
                self._value(item, sequence.items.add(), depth + 1)
        elif kind is dict:
            out.dict.SetInParent()
            for key, item in value.copy().items():
                self.entry(key, item, out.dict, depth + 1)
        else:
            raise FormatError(f"it holds a {kind.__name__}, and a file holds only {_PLAIN}")
        if kind is list or kind is dict:
            self._containers[id(value)] = value, len(self._containers)

    def add_arrays(self) -> None:
        """Fills in the blobs that hold arrays, once all arrays are known."""
        views = self._contents.message.workspace.views
        for group in sharing_groups(array for array, _ in self._arrays.values()):
            require(sys.byteorder == "little", _BIG_ENDIAN)
            buffer, layouts = pack(group)
            for array, layout in zip(group, layouts, strict=True):
                for out in self._arrays.pop(id(array))[1]:
                    out.view = len(views)
                views.add(
                    tensor=self._contents.add_tensor(buffer),
                    dtype=tensors.dtype_number(layout.dtype),
                    shape=layout.shape,
                    offset=layout.offset,
                    strides=layout.strides,
                    read_only=not array.flags.writeable,
                )
        for array, blobs in self._arrays.values():
            order = _slowest_first(array)
            place = self._contents.add_tensor(array.transpose(order))
            for out in blobs:
                out.array.CopyFrom(pb.Array(tensor=place, axes=np.argsort(order).tolist()))


def _slowest_first(array: Array) -> list[int]:
    """Its axes, as they lie in memory."""
    axes = list(range(array.ndim))
    if array.flags.c_contiguous or 0 in array.strides:
        return axes
    return sorted(axes, key=lambda axis: -abs(array.strides[axis]))


def read_workspace(contents: Contents) -> Workspace:
    return Workspace(_Reader(contents).mapping(contents.message.workspace.blobs, 0))


class _Reader:
    def __init__(self, contents: Contents) -> None:
        self._contents, self._budget = contents, _Budget()
        self._arrays: dict[tuple[int, ...], Array] = {}
        self._containers: list[object] = []
        views = contents.message.workspace.views
        within(len(views), limits.BLOB_VALUES, "values in a workspace")
        self._views = [self._view(view) for view in views]

    def mapping(self, message: pb.Mapping, depth: int) -> dict[str, Any]:
        require(len(message.keys) == len(message.items), "its names and values do not pair up")
        pairs = zip(message.keys, message.items, strict=True)
        found = {short_text(key): self._value(item, depth) for key, item in pairs}
        require(len(found) == len(message.keys), "it repeats a name or a key")
        return found

    def _value(self, message: pb.Blob, depth: int) -> Any:
        self._budget.count(depth)
        match message.WhichOneof("kind"):
            case "none":
                return None
            case "flag":
                return message.flag
            case "integer":
                return int.from_bytes(message.integer, "little", signed=True)
            case "real":
                return message.real
            case "complex":
                return complex(message.complex.real, message.complex.imag)
            case "text":
                return _decoded(message.text)
            case "scalar":
                tensor = self._contents.tensor(message.scalar)
                require(not tensor.ndim, "a scalar has axes")
                return tensor[()]
            case "array":
                return self._array(message.array)
            case "tuple":
                return tuple(self._value(item, depth + 1) for item in message.tuple.items)
            case "list":
                items = [self._value(item, depth + 1) for item in message.list.items]
                self._containers.append(items)
                return items
            case "dict":
                self._containers.append(self.mapping(message.dict, depth + 1))
                return self._containers[-1]
            case "view":
                require(message.view < len(self._views), "it refers to a view that it lacks")
                return self._views[message.view]
            case "earlier":
                is_known = message.earlier < len(self._containers)
                require(is_known, "it refers to a list or a dict that has not ended")
                self._budget.count_inside(self._containers[message.earlier], depth)
                return self._containers[message.earlier]
        raise FormatError("a blob is empty")

    def _view(self, message: pb.View) -> Array:
        """The bounds are checked in Python's integers, which cannot overflow as NumPy's can."""
        require(sys.byteorder == "little", _BIG_ENDIAN)
        buffer, dtype = self._contents.tensor(message.tensor), tensors.dtype_of(message.dtype)
        require(buffer.dtype == np.uint8 and buffer.ndim == 1, "a view's tensor is not bytes")
        within(len(message.shape), MAX_RANK, "axes")
        require(len(message.strides) == len(message.shape), "a view lacks one stride for each axis")
        require(all(message.shape), "a view is empty")
        tensors.check_extent(dtype, message.shape)
        layout = Layout(dtype, tuple(message.shape), message.offset, tuple(message.strides))
        low, high = layout.bounds()
        longest = max([high, *map(abs, layout.strides)])
        require(low >= 0 and longest <= buffer.size, "a view reaches outside its tensor")
        buffer.flags.writeable = True
        view = layout.over(buffer)
        view.flags.writeable = not message.read_only
        return view

    def _array(self, message: pb.Array) -> Array:
        tensor, axes = self._contents.tensor(message.tensor), list(message.axes)
        in_order = list(range(tensor.ndim))
        require(sorted(axes) == in_order, "an array's axes are not those of its tensor")
        tensor.flags.writeable = True
        array = tensor if axes == in_order else tensor.transpose(axes)
        return self._arrays.setdefault((message.tensor, *axes), array)


def _decoded(data: bytes) -> str:
    try:
        return data.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        raise FormatError("it has a string that is not UTF-8") from None
