"""The ops with no kernel that CuPy has, on the same device memory.

Where CuPy documents another behaviour than NumPy's, as for an index that is out of bounds or that
repeats, the function here makes up for it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from math import prod
from typing import Any

from jitinterp_ir import Node

from ..errors import DeviceError, DeviceMemoryError
from ..linker.layout import View
from ..ops import UFUNCS
from ..ops.evaluate import resolve
from ..ops.reductions import REDUCTIONS, SEARCHES
from . import driver, memory
from .memory import DeviceArray


def _positions(xp: Any, shape: Sequence[int], indices: Sequence[Any]) -> tuple[Any, ...]:
    """CuPy would wrap an index that is out of bounds."""
    pairs = list(zip(xp.broadcast_arrays(*indices), shape, strict=False))
    if any(((index < -size) | (index >= size)).any() for index, size in pairs):
        raise IndexError("an index is out of bounds")
    return tuple(xp.where(index < 0, index + size, index) for index, size in pairs)


def _scatter(xp: Any, x: Any, value: Any, *indices: Any, combine: str | None) -> tuple[()]:
    """Writes to `x`. Of several values for one element, the last must win."""
    if indices[0].dtype == bool:
        if combine is None:
            x[indices] = value
            return ()
        indices = xp.nonzero(indices[0])
    at = _positions(xp, x.shape, indices)
    if combine is not None:
        getattr(xp, combine).at(x, at, value)
    elif at[0].size:
        rest = x.shape[len(at) :]
        rows = xp.broadcast_to(value, at[0].shape + rest).reshape(at[0].size, *rest)
        flat = sum(index * prod(x.shape[k + 1 : len(at)]) for k, index in enumerate(at))
        last = at[0].size - 1 - xp.unique(xp.ravel(flat)[::-1], return_index=True)[1]
        x[tuple(index.ravel()[last] for index in at)] = rows[last]
    return ()


def _power(xp: Any, x: Any, y: Any, **attrs: object) -> Any:
    if y.dtype.kind == "i" and x.size and (y < 0).any():
        raise ValueError("integers to negative integer powers are not allowed")
    return xp.power(x, y)


def _fft(xp: Any, x: Any, factor: Any, *, kind: str, axis: int, points: int, **hints: Any) -> Any:
    unscaled = "forward" if kind.startswith("i") else "backward"
    result = getattr(xp.fft, kind)(x, points, axis, unscaled)
    # A complex product would turn the other part of an infinity into NaN.
    for part in (result,) if kind == "irfft" else (result.real, result.imag):
        part *= factor
    return result


def _cholesky(xp: Any, x: Any, *, upper: bool) -> Any:
    if upper:
        return xp.linalg.cholesky(x.swapaxes(-1, -2)).swapaxes(-1, -2)
    return xp.linalg.cholesky(x)


def _named(name: str) -> Callable[..., Any]:
    return lambda xp, *operands, **attrs: getattr(xp, name)(*operands)


def _in_linalg(name: str) -> Callable[..., Any]:
    return lambda xp, *operands: getattr(xp.linalg, name)(*operands)


def _reduction(name: str) -> Callable[..., Any]:
    def reduce(xp: Any, x: Any, *, axes: tuple[int, ...], dtype: Any = None) -> Any:
        options = {"dtype": x.dtype if dtype is None else dtype} if name in ("sum", "prod") else {}
        return getattr(x, name)(axes, **options)

    return reduce


_RUNNING = {"add": "cumsum", "multiply": "cumprod"}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _named(name) for name in (*UFUNCS, "where", "matmul", "nonzero")},
    **{name: _in_linalg(name) for name in ("solve", "det", "slogdet")},
    **{name: _reduction(name) for name in REDUCTIONS},
    **{name: lambda xp, x, axis, name=name: getattr(x, name)(axis) for name in SEARCHES},
    "power": _power,
    "fft": _fft,
    "cholesky": _cholesky,
    "write": _scatter,
    "cast": lambda xp, x, dtype: x.astype(dtype),
    "copy": lambda xp, x, order: x.copy(order),
    "concatenate": lambda xp, *parts, axis: xp.concatenate(parts, axis),
    "stack": lambda xp, *parts, axis: xp.stack(parts, axis),
    "gather": lambda xp, x, *indices: x[_positions(xp, x.shape, indices)],
    "compress": lambda xp, x, mask, **attrs: x[mask],
    "sort": lambda xp, x, axis, stable: xp.sort(x, axis),
    "argsort": lambda xp, x, axis, stable: xp.argsort(x, axis, kind="stable"),
    "searchsorted": lambda xp, x, keys, right: xp.searchsorted(x, keys, ("left", "right")[right]),
    "correlate": lambda xp, x, window, mode: xp.correlate(x, window.conj(), mode),
    "accumulate": lambda xp, x, combine, axis: getattr(xp, _RUNNING[combine])(x, axis, x.dtype),
}


def _is_known(node: Node) -> bool:
    if node.op == "accumulate":
        return node.attrs["combine"] in _RUNNING
    if node.op == "write":
        return node.attrs["combine"] in (None, "add")
    return node.op in _FUNCTIONS


def run(node: Node, inputs: Sequence[View], sizes: dict[str, int]) -> list[View]:
    """The node's outputs. The symbols that it binds join `sizes`."""
    if not _is_known(node):
        raise DeviceError(f"{node.describe()} has no CUDA kernel, and no form in CuPy")
    try:
        cupy, cupyx = import_module("cupy"), import_module("cupyx")
    except ImportError as error:
        raise DeviceError(
            f"{node.describe()} has no CUDA kernel: install CuPy to run it"
        ) from error
    attrs: Mapping[str, Any] = {key: resolve(item, sizes) for key, item in node.attrs.items()}
    driver.current().wait()  # CuPy's current stream may be any
    try:
        with cupyx.errstate(linalg="raise"):
            arrays = [cupy.asarray(DeviceArray(replace(x, writeable=True))) for x in inputs]
            results = _FUNCTIONS[node.op](cupy, *arrays, **attrs)
            parts = results if isinstance(results, tuple) else (results,)
            pairs = zip(parts, node.outputs, strict=True)
            found = [cupy.asarray(part, value.dtype) for part, value in pairs]
    except MemoryError as error:
        raise DeviceMemoryError(f"the GPU has too little memory for {node.describe()}") from error
    except (AttributeError, NotImplementedError, TypeError) as error:
        raise DeviceError(f"{node.describe()} has no CUDA kernel, and CuPy refuses it") from error
    finally:
        driver.current().wait()
    if "binds" in node.attrs:
        sizes[node.attrs["binds"][0]] = found[0].shape[0]
    for array, value in zip(found, node.outputs, strict=True):
        if array.shape != resolve(value.shape, sizes):
            raise ValueError(f"{array.shape} is not the shape of {value.type}, with {sizes}")
    return [memory.borrow(array, array.__cuda_array_interface__) for array in found]
