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
        raise wrong_count(parameters, arguments)
    arrays = []
    for parameter, argument in zip(parameters, arguments, strict=True):
        array = argument if type(argument) is np.ndarray else _as_array(parameter, argument)
        kind = parameter.type
        if array.dtype != kind.dtype or not array.flags.aligned:
            if array.dtype.newbyteorder("=") != kind.dtype:
                raise refusal(parameter, f"has dtype {array.dtype}, not {kind.dtype}")
            array = array.astype(kind.dtype)
        if array.shape != kind.shape and not bind_shape(kind.shape, array.shape, sizes):
            raise wrong_shape(parameter, array.shape, sizes)
        arrays.append(array)
    return arrays


def wrong_count(parameters: Sequence[Value], arguments: Sequence[Any]) -> InputError:
    names = ", ".join(str(parameter.name) for parameter in parameters)
    missing = parameters[len(arguments) :]
    return InputError(
        f"this stage takes {len(parameters)} inputs ({names}), but got {len(arguments)}"
        + (f": {missing[0].name!r} is missing" if missing else "")
    )


def wrong_shape(parameter: Value, shape: tuple[int, ...], sizes: dict[str, int]) -> InputError:
    known = "".join(f", where {name} is {size}" for name, size in sizes.items())
    return refusal(parameter, f"has shape {shape}, not {parameter.shape}{known}")


def _as_array(parameter: Value, argument: Any) -> Array:
    if isinstance(argument, np.generic | np.memmap):
        return np.asarray(argument)
    if parameter.dtype.kind not in _KINDS_FOR.get(type(argument), ""):
        raise refusal(parameter, f"is a {type(argument).__name__}")
    try:
        return np.array(argument, parameter.dtype)
    except OverflowError:
        raise refusal(parameter, f"does not fit in {parameter.dtype}") from None


def refusal(parameter: Value, problem: str) -> InputError:
    return InputError(f"input {parameter.name!r} must be {parameter.type}, but it {problem}")
