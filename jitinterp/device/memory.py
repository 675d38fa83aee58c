"""The device memory behind the linker's buffers, and copies between it and the host.

A buffer gets its memory when a kernel first needs its address. So a value inside a fused group,
which has a layout but is never stored, gets none.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.lib.stride_tricks import as_strided

from jitinterp_ir import Array, Dim, Shape

from ..linker import layout
from ..linker.layout import Buffer, View
from ..linker.sizes import Sizes
from . import driver
from .driver import Block, Position

_blocks: WeakKeyDictionary[Buffer, Block] = WeakKeyDictionary()
KNOWN = Sizes({})  # for the linker's functions: on a device every size is a number


def number(dim: Dim) -> int:
    assert isinstance(dim, int)
    return dim


def numbers(shape: Shape) -> tuple[int, ...]:
    return tuple(map(number, shape))


def span(view: View) -> tuple[int, int]:
    """The offsets of a view's first byte, and of the one after its last."""
    low, high = layout.extent(view, KNOWN)
    return number(low), number(high)


def position(view: View) -> Position:
    buffer = view.buffer
    if buffer not in _blocks:
        data = buffer.constant
        block = driver.current().allocate(number(buffer.bytes) if data is None else data.nbytes)
        if data is not None and data.size:
            driver.current().copy_in(Position(block, 0), data.reshape(-1).view(np.uint8))
        _blocks.setdefault(buffer, block)  # another thread may have brought the same constant
    return Position(_blocks[buffer], number(view.offset))


def address(view: View) -> int:
    block, offset = position(view)
    return block.address + offset


def may_share_memory(a: View, b: View) -> bool:
    if a.buffer not in _blocks or b.buffer not in _blocks or 0 in a.shape + b.shape:
        return False
    first, second = _blocks[a.buffer], _blocks[b.buffer]
    return max(first.address, second.address) < min(x.address + x.bytes for x in (first, second))


def _around(view: View) -> View:
    """The view in a new buffer that is just large enough."""
    low, high = span(view)
    return replace(view, buffer=Buffer(high - low), offset=view.offset - low)


def upload(array: Array) -> View:
    """A copy with the same strides, unless those leave wide gaps."""
    if not array.ndim:
        return layout.of_constant(array.copy())  # a kernel takes this as an argument
    view = _around(View(Buffer(), array.dtype, array.shape, array.strides))
    size = number(view.buffer.bytes)
    if size > 2 * array.nbytes or any(stride % array.itemsize for stride in array.strides):
        return upload(array.copy("K"))
    if size:
        lowest = array[tuple(slice(-1, None) if s < 0 else slice(1) for s in array.strides)]
        data = as_strided(lowest.reshape(1).view(np.uint8), (size,), (1,))
        driver.current().copy_in(Position(position(view).block, 0), data)
    return replace(view, writeable=not layout.overlaps_itself(view, KNOWN))


def download(view: View) -> Array:
    """A copy with the same strides."""
    if 0 in view.shape:
        return np.empty(numbers(view.shape), view.dtype)
    low, high = span(view)
    data = np.empty(high - low, np.uint8)
    if (constant := view.buffer.constant) is not None:
        data[:] = constant.reshape(-1).view(np.uint8)[low:high]
    else:
        driver.current().copy_out(Position(position(view).block, low), data)
    offset = number(view.offset) - low
    array = np.ndarray(numbers(view.shape), view.dtype, data, offset, numbers(view.strides))
    array.flags.writeable = not layout.overlaps_itself(view, KNOWN)
    return array


def borrow(owner: object, interface: Mapping[str, Any]) -> View:
    """A view of the memory that a `__cuda_array_interface__` describes."""
    dtype, shape = np.dtype(interface["typestr"]), tuple(map(int, interface["shape"]))
    strides = interface.get("strides")
    if strides is None:
        strides = numbers(layout.dense_strides(shape, range(len(shape)), dtype.itemsize))
    strides = [int(stride) for stride in strides]
    start, is_read_only = interface["data"]
    view = _around(View(Buffer(), dtype, shape, tuple(strides), 0, not is_read_only))
    view.buffer.is_given = view.buffer.is_shared = True
    lowest = int(start or 0) - number(view.offset)
    _blocks[view.buffer] = Block(lowest, number(view.buffer.bytes), owner, is_borrowed=True)
    return view


class DeviceArray:
    """A result in device memory. `cupy.asarray` and `torch.as_tensor` take it without a copy."""

    __slots__ = ("__weakref__", "_view")

    def __init__(self, view: View) -> None:
        self._view = view

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._view.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return numbers(self._view.shape)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        view = self._view
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": view.dtype.str,
            "data": (0 if 0 in view.shape else address(view), not view.writeable),
            "strides": None if view.is_c_contiguous else numbers(view.strides),
            "stream": None,  # a stage returns once its work is done
        }

    def copy_to_host(self) -> Array:
        driver.current().wait()  # for whoever has written to it since
        return download(self._view)

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        raise TypeError("this array is in device memory: call its copy_to_host()")

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"
