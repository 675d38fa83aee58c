"""Runs graphs on the CUDA device, and compares the results with NumPy's."""

import os
from contextlib import nullcontext
from functools import cache, partial
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import graph_helpers
from jitinterp import Code, trace
from jitinterp.device import memory
from oracle import assert_same

HAS_NUMBA_CUDA = find_spec("numba_cuda") is not None
HAS_PTX = HAS_NUMBA_CUDA and os.environ.get("NUMBA_ENABLE_CUDASIM", "0") in ("", "0")


@cache
def ptx_of(source):
    from jitinterp.kernels.cuda.ptx import compile_to_ptx

    return compile_to_ptx(source, (9, 0))


def on_gpu(f, *args, **options):
    return Code(trace(f, *args, **options), device="cuda")


def check(f, *args, exact=True):
    """`f` takes arrays, and returns an array or a tuple of them."""
    with np.errstate(all="ignore"):
        want, got = f(*args), on_gpu(f, *args)(*args)
    want = tuple(map(np.asarray, want)) if isinstance(want, tuple) else (np.asarray(want),)
    got = got if isinstance(got, tuple) else (got,)
    (graph_helpers.assert_all_identical if exact else assert_same)(got, want)


def assert_graph_matches(graph, inputs, *, fuse=True):
    """As on the CPU: only an elementary function or a reduction may round otherwise."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(graph_helpers, "Code", partial(Code, device="cuda", fuse=fuse))
        graph_helpers.assert_fused_matches(graph, inputs, in_memory=False)


class Foreign:
    """Another library's array: a copy of `array` on the device, with its strides."""

    def __init__(self, array, **changes):
        base = np.asarray(array)
        self.array = memory.DeviceArray(memory.upload(base))
        self.__cuda_array_interface__ = self.array.__cuda_array_interface__ | changes


class _InSimulator(np.ndarray):
    @property
    def __cuda_array_interface__(self):
        return self.__array_interface__


def _asarray(x, dtype=None):
    if isinstance(x, memory.DeviceArray):
        interface = x.__cuda_array_interface__
        if 0 in x.shape:
            return np.empty(x.shape, x.dtype)
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=x))
    return np.asarray(x, dtype).view(_InSimulator)


def numpy_as_cupy():
    cupy = ModuleType("cupy")
    cupy.__getattr__, cupy.asarray = partial(getattr, np), _asarray
    return {"cupy": cupy, "cupyx": SimpleNamespace(errstate=lambda linalg: nullcontext())}
