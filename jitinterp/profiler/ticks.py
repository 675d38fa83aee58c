"""Counters inside the native loop. A tick is a tiny kernel between two steps, which reads a clock.

A profiled program is linked apart, so the one that serves ordinary calls has no ticks.
"""

import ctypes
import time
from collections.abc import Callable
from functools import cache

import numpy as np

from jitinterp_ir import Array

from ..kernels.build import Kernel, kernel_address
from ..kernels.ir import parse
from ..linker.steps import LaunchStep
from ..vm.opcodes import Mode, Opcode

NANOSECONDS = 10**9

# Each row has an op's first start, last end, total time and calls. Row 0 is for the time outside
# the ops, and the last has the row that is open and the moment when that was opened.
_TICK = """\
def kernel(
    part: int, begin: int, end: int,
    table: Pointer[int], state: Pointer[int], row: int, clock: int, which: int,
) -> int:
    moment = local(int, 2)
    c_call(int32, clock, which, int(moment))
    now = moment[0] * 1000000000 + moment[1]
    closed = 4 * state[0]
    table[closed + 1] = now
    table[closed + 2] += now - state[1]
    table[closed + 3] += 1
    if table[4 * row + 3] == 0:
        table[4 * row] = now
    state[0], state[1] = row, now
    return 0
"""
_GET_TIME = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.POINTER(ctypes.c_int64))


@cache
def _tick() -> Kernel:
    return Kernel.of(*parse(_TICK))


class Clock:
    """One clock for Python and for native code, which calls it as it would `clock_gettime`."""

    def __init__(self, seconds: Callable[[], float] | None = None) -> None:
        self.is_real, self.which = seconds is None, getattr(time, "CLOCK_MONOTONIC", 0)
        self.now: Callable[[], int] = time.perf_counter_ns
        if seconds is not None:
            self.now = lambda: round(seconds() * NANOSECONDS)
        if seconds is None and time.get_clock_info("perf_counter").implementation.startswith(
            "clock_gettime(CLOCK_MONOTONIC)"
        ):
            self.function: object = ctypes.CDLL(None).clock_gettime
        else:
            self.function = _GET_TIME(self._tell)

    def _tell(self, _: int, moment: "ctypes._Pointer[ctypes.c_int64]") -> int:
        moment[0], moment[1] = divmod(self.now(), NANOSECONDS)
        return 0


class Ticks:
    def __init__(self, ops: int, clock: Clock) -> None:
        self.clock, self.table = clock, np.zeros((ops + 2, 4), np.int64)

    def step(self, op: int | None) -> LaunchStep:
        """From here on the time is this op's, or no op's."""
        places = (self.table.ctypes.data, self.table[-1].ctypes.data, 0 if op is None else op + 1)
        address = ctypes.cast(self.clock.function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]
        call = (*places, address, self.clock.which)
        return LaunchStep(
            Opcode.KERNEL, kernel_address(_tick()), (), 1, 1, Mode.HOLD_GIL, call, "tick", 0, self
        )

    def take(self) -> Array:
        """Each op's row since the last time of asking."""
        rows = self.table[1:-1].copy()
        self.table[...] = 0
        return rows
