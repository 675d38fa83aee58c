"""Each way in which CUDA cannot be used gives one clear error. A mock plays the driver."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from cuda_helpers import HAS_NUMBA_CUDA, on_gpu
from jitinterp.device import driver
from jitinterp.errors import DeviceError


def failing(name):
    def fail(*arguments):
        raise RuntimeError(f"Call to the driver results in {name}")

    return fail


def mock_cuda(*, memalloc=None, **changes):
    api = {"initialization_error": None, "pid": None, "get_device_count": lambda: 1}
    api |= {"get_version": lambda: (13, 0), **changes}
    return SimpleNamespace(
        cudadrv=SimpleNamespace(driver=SimpleNamespace(driver=SimpleNamespace(**api))),
        runtime=SimpleNamespace(get_version=lambda: (13, 0)),
        current_context=lambda: SimpleNamespace(memalloc=memalloc),
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"initialization_error": "CUDA driver library cannot be found."}, "no NVIDIA driver"),
        ({"get_device_count": failing("CUDA_ERROR_NO_DEVICE")}, "finds no device"),
        ({"initialization_error": "cuInit results in CUDA_ERROR_NO_DEVICE"}, "finds no device"),
        ({"get_device_count": lambda: 0}, "finds no device"),
        ({"get_version": lambda: (12, 4)}, "driver is older .* 12 and 13"),
        ({"pid": -1}, "forked"),
        ({"get_device_count": failing("CUDA_ERROR_UNKNOWN")}, "failed to start: .*UNKNOWN"),
    ],
)
def test_a_driver_that_cannot_start(changes, message):
    with pytest.raises(DeviceError, match=message):
        driver.Gpu(mock_cuda(**changes))


def test_a_driver_that_refuses_the_ptx(monkeypatch):
    monkeypatch.setattr(driver, "_for_device", failing("CUDA_ERROR_UNSUPPORTED_PTX_VERSION"))
    with pytest.raises(DeviceError, match="driver is older"):
        driver.Gpu(mock_cuda()).launch(None, 1, [])


def test_the_message_when_memory_runs_out():
    gpu = driver.Gpu(mock_cuda(memalloc=failing("CUDA_ERROR_OUT_OF_MEMORY")))
    with pytest.raises(MemoryError, match="too little free memory to allocate 1,000 bytes"):
        gpu.allocate(1000)


def test_a_code_still_runs_after_memory_ran_out():
    code = on_gpu(lambda x: x + 1, np.ones(3), dynamic_axes={"x": {0: "n"}})
    with pytest.raises(DeviceError, match="allocate") as caught:
        code(np.broadcast_to(1.0, 2**57))
    assert isinstance(caught.value, MemoryError)
    np.testing.assert_array_equal(code(np.ones(2)), [2, 2])


def in_new_process(script, **environment):
    start = """
import os, sys, numpy as np, jitinterp
code = jitinterp.Code(jitinterp.trace(lambda x: x + 1, np.ones(3)), device="cuda")
assert not {"numba.cuda", "numba_cuda", "cupy"} & set(sys.modules)
def attempt():
    try:
        print(code(np.ones(3)), flush=True)
    except jitinterp.RunError as error:
        print(error, flush=True)
attempt()
"""
    command = [sys.executable, "-c", start + script]
    return subprocess.check_output(command, env=os.environ | environment, text=True).splitlines()


def test_the_driver_starts_on_first_use_and_says_what_is_missing():
    first, again = in_new_process("attempt()", NUMBA_ENABLE_CUDASIM="0", CUDA_VISIBLE_DEVICES="")
    assert first == again
    reasons = ["no NVIDIA driver", "finds no device"] if HAS_NUMBA_CUDA else ["`cuda` extra"]
    assert any(reason in first for reason in reasons)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_use_after_a_fork():
    script = "if not os.fork():\n    attempt()\n    os._exit(0)\nos.wait()\nattempt()"
    before, child, after = in_new_process(script, NUMBA_ENABLE_CUDASIM="1")
    assert before == after == "[2. 2. 2.]"
    assert "forked" in child and "spawn" in child
