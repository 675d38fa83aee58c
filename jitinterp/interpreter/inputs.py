"""Checks the arguments of a stage against its parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jitinterp_ir import Array, Value

from ..calls.guards import bind_shape
from ..errors import InputError

# As in NumPy, a Python number takes the dtype of its place if that is of its kind or a wider one.
_KINDS_FOR = {bool: "biufc", int: "iufc", float: "fc", complex: "c"}


def check_inputs(
    parameters: Sequence[Value], arguments: Sequence[Any], sizes: dict[str, int]
) -> list[Array]:
    """The arguments as aligned arrays. Newly bound symbols are added to `sizes`."""
    if len(arguments) != len(parameters):
        names = ", ".join(str(parameter.name) for parameter in parameters)
        missing = parameters[len(arguments) :]
        raise InputError(
            f"this stage takes {len(parameters)} inputs ({names}), but got {len(arguments)}"
            + (f": {missing[0].name!r} is missing" if missing else "")
        )
    arrays = []
    for parameter, argument in zip(parameters, arguments, strict=True):
        array = argument if type(argument) is np.ndarray else _as_array(parameter, argument)
        kind = parameter.type
        if array.dtype != kind.dtype or not array.flags.aligned:
            if array.dtype.newbyteorder("=") != kind.dtype:
                raise _refusal(parameter, f"has dtype {array.dtype}, not {kind.dtype}")
            array = array.astype(kind.dtype)
        if array.shape != kind.shape and not bind_shape(kind.shape, array.shape, sizes):
            known = "".join(f", where {name} is {size}" for name, size in sizes.items())
            raise _refusal(parameter, f"has shape {array.shape}, not {kind.shape}{known}")
        arrays.append(array)
    return arrays


def _as_array(parameter: Value, argument: Any) -> Array:
    if isinstance(argument, np.generic | np.memmap):
        return np.asarray(argument)
    if parameter.dtype.kind not in _KINDS_FOR.get(type(argument), ""):
        raise _refusal(parameter, f"is a {type(argument).__name__}")
    try:
        return np.array(argument, parameter.dtype)
    except OverflowError:
        raise _refusal(parameter, f"does not fit in {parameter.dtype}") from None


def _refusal(parameter: Value, problem: str) -> InputError:
    return InputError(f"input {parameter.name!r} must be {parameter.type}, but it {problem}")
