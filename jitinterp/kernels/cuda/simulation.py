"""Runs rendered kernels in numba's CUDA simulator, where device memory is the host's.

The simulator has no libdevice and no pointers, so NumPy stands in for them. Every access is checked
against the bounds of its buffer, and for the alignment that a GPU demands.
"""

import ctypes
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from importlib import import_module
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numba import cuda
from numba.cuda import simulator

from jitinterp_ir import Array

from .renderer import Source


class Address(NamedTuple):
    """A pointer as an argument: `offset` bytes into the buffer that lies at `start`."""

    start: int
    bytes: int
    offset: int


def bytes_at(address: int, count: int) -> Array:
    return np.frombuffer(memoryview((ctypes.c_char * count).from_address(address)), np.uint8)


class _Pointer:
    def __init__(self, address: Address, example: np.generic) -> None:
        self.address, self.dtype = address, example.dtype
        self.memory = bytes_at(address.start, address.bytes)

    def elements(self, index: int, count: int) -> Array:
        first = self.address.offset + int(index) * self.dtype.itemsize
        size = count * self.dtype.itemsize
        if not 0 <= first <= self.address.bytes - size or (self.address.start + first) % size:
            raise SystemError(f"a kernel touched {size} bytes at {first} of {self.address}")
        return self.memory[first : first + size].view(self.dtype)

    def __getitem__(self, index: int) -> Any:
        return self.elements(index, 1)[0]

    def __setitem__(self, index: int, value: np.generic) -> None:
        self.elements(index, 1)[0] = value


def _store_vector(pointer: _Pointer, index: int, row: tuple[np.generic, ...]) -> None:
    pointer.elements(index, len(row))[:] = row


def _fma(a: Any, b: Any, c: Any) -> Any:
    """Rounded once, to float64."""
    if not (np.isfinite(a) and np.isfinite(b)):
        return a * b + c
    if not np.isfinite(c):
        return c
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    try:
        return type(a)(float(exact)) if exact else a * b + c
    except OverflowError:
        return type(a)(np.inf if exact > 0 else -np.inf)


def _from_scipy(name: str, x: Any) -> Any:
    """Only a graph that calls SciPy has these functions."""
    return getattr(import_module("scipy.special"), name)(x)


class _Libdevice:
    def __init__(self) -> None:
        rounded = {"add": np.add, "mul": np.multiply, "div": np.divide, "sqrt": np.sqrt}
        vars(self).update({f"{p}{name}_rn": f for name, f in rounded.items() for p in "fd"})
        names = """exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan asin acos atan atan2 sinh
            cosh tanh asinh acosh atanh pow hypot fabs floor ceil trunc rint copysign fmod"""
        found: dict[str, Any] = {name: getattr(np, name) for name in names.split()}
        special = {"erf": "erf", "erfc": "erfc", "erfcx": "erfcx", "normcdf": "ndtr"}
        found |= {name: partial(_from_scipy, theirs) for name, theirs in special.items()}
        found |= {
            "fma": _fma,
            "lgamma": lambda x: _from_scipy("gammaln", abs(x) if np.isinf(x) else x),
        }
        vars(self).update({name + end: f for name, f in found.items() for end in ("", "f")})


_NAMES = {
    "cuda": cuda,
    "libdevice": _Libdevice(),
    "pointer": _Pointer,
    "load2": lambda pointer, index: tuple(pointer.elements(index, 2)),
    "load4": lambda pointer, index: tuple(pointer.elements(index, 4)),
    "store_vector": _store_vector,
    "errstate": np.errstate,
}


def _quietly(*arguments: object) -> None:
    """A GPU reports no floating-point errors. This runs with the globals of a kernel."""
    scope = globals()
    with scope["errstate"](all="ignore"):
        scope["kernel"](*arguments)


def compile_for_simulator(source: Source) -> Any:
    kernel: Callable[..., None] = source.define(_NAMES)
    # The simulator swaps `cuda` in the globals of the function that it is given.
    return simulator.jit(FunctionType(_quietly.__code__, kernel.__globals__))
