"""Runs one stage of a `Code` on a CUDA device. It is imported when the first such Code is made."""

from collections.abc import Sequence
from typing import Any

from jitinterp_ir import Array, Value

from ..bytecode.instructions import Bytecode
from ..calls.guards import bind_shape
from ..device import driver, memory
from ..device.stage import Carried, DeviceStage, compile_for_device
from ..linker.layout import View
from .inputs import check_inputs, refusal, wrong_count, wrong_shape
from .runner import StageRunner

__all__ = ["DeviceRunner", "compile_for_device"]


class DeviceRunner(StageRunner):
    def __init__(self, bytecode: Bytecode, number: int, native: bool) -> None:
        super().__init__(bytecode, number, native=False)  # so no program for the CPU is linked
        self._on_device = DeviceStage(bytecode, number)

    def advance(
        self, carried: tuple[Any, ...], inputs: Sequence[Any], sizes: dict[str, int]
    ) -> tuple[list[Array], tuple[Any, ...]]:
        if len(inputs) != len(self.parameters):
            raise wrong_count(self.parameters, inputs)
        checked = [_checked(*pair, sizes) for pair in zip(self.parameters, inputs, strict=True)]
        return self._on_device.run(Carried(*carried), checked, sizes)


def _checked(parameter: Value, argument: Any, sizes: dict[str, int]) -> Array | View:
    """An array of the host's, or a view of a device array whose producer has finished."""
    interface = getattr(argument, "__cuda_array_interface__", None)
    if interface is None:
        return check_inputs([parameter], [argument], sizes)[0]
    try:
        view, stream = memory.borrow(argument, interface), interface.get("stream")
    except (KeyError, TypeError, ValueError) as error:
        raise refusal(parameter, f"has a malformed __cuda_array_interface__: {error!r}") from None
    shape = memory.numbers(view.shape)
    if view.dtype != parameter.dtype:
        raise refusal(parameter, f"has dtype {view.dtype}, not {parameter.dtype}")
    if shape != parameter.shape and not bind_shape(parameter.shape, shape, sizes):
        raise wrong_shape(parameter, shape, sizes)
    if interface.get("mask") is not None:
        raise refusal(parameter, "has a mask")
    if stream == 0:
        raise refusal(parameter, "names stream 0, which __cuda_array_interface__ forbids")
    steps = (memory.address(view), *memory.numbers(view.steps_over(view.shape)))
    if 0 not in shape and any(step % view.dtype.alignment for step in steps):
        raise refusal(parameter, "is not aligned")
    if 0 not in shape and not memory.address(view):
        raise refusal(parameter, "has a null pointer")
    if stream is not None:
        driver.current().wait(stream)
    return view
