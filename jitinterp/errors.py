"""The exceptions and the warning that users see."""

from jitinterp_ir import JitError


class TraceError(JitError):
    """A function cannot be compiled, and running it under NumPy instead is not allowed."""


class InputError(JitError, TypeError, ValueError):
    """An input does not fit the graph. As in NumPy, catch it as a TypeError or a ValueError."""


class RunError(JitError, RuntimeError):
    """An op failed while a `Code` ran, or no stage is left. NumPy's error is the `__cause__`."""


class DeviceError(RunError):
    """CUDA cannot be used, or an op cannot run on it. The message says why."""


class DeviceMemoryError(DeviceError, MemoryError):
    """The GPU has too little free memory."""


class ListHandleError(JitError, ValueError):
    """A `ListHandle` was used on the wrong pool, or extended after a later list was begun."""


class FormatError(JitError, ValueError):
    """A file is not one that `load` accepts, or a graph holds what no file can."""


class ExportError(JitError):
    """A graph has no ONNX form. The message names the op, the user's line and a remedy."""


class FallbackWarning(UserWarning):
    """A jitted function ran under plain NumPy."""


class PlanError(JitError, ValueError):
    """A step, a net or a plan is ill-formed, or does not fit its workspace."""


class PlanCancelled(JitError):
    """The run of a plan was cancelled."""


class PlanTimeout(JitError, TimeoutError):
    """Ops were still running long after their plan was stopped. The first error is the cause."""
