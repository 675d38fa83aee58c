"""The tests here run on the GPU if there is one, and otherwise in numba's simulator.

Where numba-cuda is installed, each kernel that a test launches is also compiled to PTX.
"""

import sys

import pytest

from cuda_helpers import HAS_PTX, numpy_as_cupy, ptx_of
from jitinterp.device import driver
from jitinterp.errors import DeviceError


@pytest.fixture(scope="session")
def device():
    try:
        return driver.start()
    except DeviceError:
        return driver.Simulator()


@pytest.fixture(autouse=True)
def launched(device):
    """The source of each kernel that the test launches."""
    sources, launch = [], device.launch

    def record(source, *rest):
        sources.append(source)
        launch(source, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "_started", device)
        patch.setattr(device, "launch", record)
        yield sources
    for source in sources if HAS_PTX else ():
        assert ".entry" in ptx_of(source)


@pytest.fixture
def simulator(device):
    if not isinstance(device, driver.Simulator):
        pytest.skip("this test is of the simulator")
    return device


@pytest.fixture
def cupy(device, monkeypatch):
    """CuPy needs a GPU, so in the simulator NumPy stands in for it."""
    if not isinstance(device, driver.Simulator):
        pytest.importorskip("cupy")
        return
    for name, module in numpy_as_cupy().items():
        monkeypatch.setitem(sys.modules, name, module)
