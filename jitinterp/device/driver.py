"""The CUDA driver, or numba's simulator in its place. It starts on first use."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from jitinterp_ir import Array

from ..errors import DeviceError, DeviceMemoryError
from ..kernels.cuda.renderer import Source
from ..machine.lock import LOCK

THREADS_PER_BLOCK = 256
MIN_BLOCKS, MAX_BLOCKS = 128, 4096  # numba-cuda warns of a smaller grid
MAX_KERNELS = 512  # that stay compiled


class Block(NamedTuple):
    """Device memory, which lasts as long as its owner."""

    address: int
    bytes: int
    owner: object
    is_borrowed: bool = False


class Position(NamedTuple):
    block: Block
    offset: int


class Driver(ABC):
    """All work goes to one stream, in order."""

    def __init__(self) -> None:
        self.process = os.getpid()

    @abstractmethod
    def allocate(self, size: int) -> Block: ...

    @abstractmethod
    def copy_in(self, to: Position, data: Array) -> None:
        """`data` is a contiguous vector of bytes, as it is for `copy_out`."""

    @abstractmethod
    def copy_out(self, source: Position, data: Array) -> None: ...

    @abstractmethod
    def launch(
        self, source: Source, passes: int, arguments: Sequence[Position | np.generic]
    ) -> None:
        """Start a kernel whose longest loop has this many passes."""

    @abstractmethod
    def wait(self, stream: int | None = None) -> None:
        """Wait for a stream that `__cuda_array_interface__` names, or for the whole device."""


_NO_DRIVER = "no NVIDIA driver was found: install one"
_NO_DEVICE = "the NVIDIA driver finds no device: check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
_OLD_DRIVER = (
    "the NVIDIA driver is older than the CUDA toolkit: update it, or install an older cuda-toolkit"
)
_FORKED = (
    "CUDA was started before this process was forked, and cannot be used in it: "
    'start processes with multiprocessing\'s "spawn" method'
)
# numba-cuda and cuda-core raise several classes, and have only these names in common.
_ADVICE = {
    "CUDA_ERROR_NO_DEVICE": _NO_DEVICE,
    "CUDA_ERROR_STUB_LIBRARY": _NO_DRIVER,
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": _OLD_DRIVER,
    "CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER": _OLD_DRIVER,
    "CUDA_ERROR_NOT_INITIALIZED": _FORKED,
    "CUDA initialized before forking": _FORKED,
}


@contextmanager
def _translated(action: str) -> Iterator[None]:
    try:
        yield
    except DeviceError:
        raise
    except Exception as error:
        text = str(error)
        if "CUDA_ERROR_OUT_OF_MEMORY" in text:
            raise DeviceMemoryError(f"the GPU has too little free memory to {action}") from error
        advice = next((advice for name, advice in _ADVICE.items() if name in text), None)
        raise DeviceError(advice or f"CUDA failed to {action}: {text}") from error


class _InUse(threading.local):
    def __init__(self) -> None:
        self.owners: list[object] = []


class Gpu(Driver):
    """The current device, through numba-cuda."""

    def __init__(self, cuda: Any) -> None:
        super().__init__()
        self.cuda, self.api = cuda, cuda.cudadrv.driver.driver
        self._in_use = _InUse()
        with _translated("start"):
            if self.api.initialization_error is not None and self.api.pid is None:
                if "CUDA_ERROR" in str(self.api.initialization_error):
                    raise RuntimeError(self.api.initialization_error)
                raise DeviceError(_NO_DRIVER)
            if self.api.pid not in (None, self.process):
                raise DeviceError(_FORKED)
            if not self.api.get_device_count():
                raise DeviceError(_NO_DEVICE)
            driver, toolkit = self.api.get_version(), cuda.runtime.get_version()
            if driver[0] < toolkit[0]:
                raise DeviceError(f"{_OLD_DRIVER} (they are for CUDA {driver[0]} and {toolkit[0]})")

    def allocate(self, size: int) -> Block:
        with _translated(f"allocate {size:,} bytes"):
            memory = self.cuda.current_context().memalloc(max(size, 1))
            return Block(int(memory.device_ctypes_pointer.value), size, memory)

    def copy_in(self, to: Position, data: Array) -> None:
        with _translated("copy to the device"):
            self.cuda.current_context()  # which makes it this thread's
            self.api.cuMemcpyHtoD(to.block.address + to.offset, data.ctypes.data, data.size)

    def copy_out(self, source: Position, data: Array) -> None:
        with _translated("copy from the device"):
            self.cuda.current_context()
            self.api.cuMemcpyDtoH(data.ctypes.data, source.block.address + source.offset, data.size)

    def launch(
        self, source: Source, passes: int, arguments: Sequence[Position | np.generic]
    ) -> None:
        blocks = min(-(-passes // THREADS_PER_BLOCK), MAX_BLOCKS)
        words = [
            np.int64(x.block.address + x.offset) if isinstance(x, Position) else x
            for x in arguments
        ]
        with _translated("launch a kernel"):
            with LOCK:
                kernel = _for_device(source)
            kernel[max(blocks, MIN_BLOCKS), THREADS_PER_BLOCK](*words)
        # Another library's pool would hand its memory on while the kernel still reads it.
        blocks_read = (x.block for x in arguments if isinstance(x, Position))
        self._in_use.owners += [block.owner for block in blocks_read if block.is_borrowed]

    def wait(self, stream: int | None = None) -> None:
        with _translated("finish its work"):
            (self.cuda if stream is None else self.cuda.external_stream(stream)).synchronize()
        if stream is None:
            self._in_use.owners.clear()


@lru_cache(MAX_KERNELS)
def _for_device(source: Source) -> Any:
    from ..kernels.cuda.ptx import compile_for_device

    return compile_for_device(source)


class Simulator(Driver):
    """Each thread of a kernel is a thread of Python's, so the grid is tiny."""

    def __init__(self) -> None:
        super().__init__()
        from ..kernels.cuda import simulation

        self.simulation = simulation
        self.compile = lru_cache(MAX_KERNELS)(simulation.compile_for_simulator)
        self.grid = (2, 2)
        self._lock = threading.Lock()  # the simulator runs one kernel at a time

    def allocate(self, size: int) -> Block:
        try:
            memory = np.empty(size + 256, np.uint8)
        except (MemoryError, ValueError) as error:
            raise DeviceMemoryError(f"the simulator cannot allocate {size:,} bytes") from error
        return Block(memory.ctypes.data + -memory.ctypes.data % 256, size, memory)

    def copy_in(self, to: Position, data: Array) -> None:
        self.simulation.bytes_at(to.block.address, to.block.bytes)[to.offset :][: data.size] = data

    def copy_out(self, source: Position, data: Array) -> None:
        memory = self.simulation.bytes_at(source.block.address, source.block.bytes)
        data[:] = memory[source.offset :][: data.size]

    def launch(
        self, source: Source, passes: int, arguments: Sequence[Position | np.generic]
    ) -> None:
        words = [
            self.simulation.Address(*x.block[:2], x.offset) if isinstance(x, Position) else x
            for x in arguments
        ]
        with self._lock:
            self.compile(source)[self.grid if passes > 1 else (1, 1)](*words)

    def wait(self, stream: int | None = None) -> None:
        """Each launch has ended by the time that it returns."""


def start() -> Driver:
    if os.environ.get("NUMBA_ENABLE_CUDASIM", "0") not in ("", "0"):
        return Simulator()
    if find_spec("numba_cuda") is None:
        raise DeviceError('device="cuda" needs numba-cuda: install jitinterp with its `cuda` extra')
    with _translated("load"):
        cuda = import_module("numba.cuda")
    return Gpu(cuda)


_started: Driver | None = None


def current() -> Driver:
    global _started
    if _started is None:
        with LOCK:
            _started = _started or start()
    if _started.process != os.getpid():
        raise DeviceError(_FORKED)
    return _started
