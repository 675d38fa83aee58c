"""Writes. A graph has no mutation: `write` makes a new value, and the loops do it in place.

Only `store` is seen from outside. It gives an input's memory the final value of that input.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from jitinterp_ir import Array, Node, TensorType

from .pointwise import UFUNCS, loop_outputs
from .registry import OPS, Function, Kind, Op, always, broadcast_shapes, define, require
from .selection import check_mask, gathered_shape

# A path leads from an array to a view of it. Each step is one of these ops, and its attribute.
PATH_ATTRIBUTES = {"index": "key", "transpose": "axes", "reshape": "shape", "part": "imaginary"}
Path: TypeAlias = tuple[tuple[str, Any], ...]


def _follow(x: Any, path: Path) -> TensorType:
    require(type(path) is tuple, "a path must be a tuple of steps")
    for step in path:
        valid = type(step) is tuple and len(step) == 2 and type(step[0]) is str
        require(valid and step[0] in PATH_ATTRIBUTES, f"{step!r} is not a step of a path")
        x = OPS[step[0]].infer(x, **{PATH_ATTRIBUTES[step[0]]: step[1]})
    assert isinstance(x, TensorType)
    return x


def _infer_write(
    base: TensorType,
    value: TensorType,
    /,
    *indices: TensorType,
    path: Path = (),
    combine: str | None = None,
    source: Path | None = None,
) -> TensorType:
    """`base` after `view[indices] = value`, or after `combine.at(view, indices, value)`.

    The indices are as for `gather`, or one mask as for `compress`, or none.

    `source` says that the value is this view of `base`. NumPy assigns a vector in one pass, without
    a temporary, so with unequal strides it may read elements that it has just written.
    """
    region = _follow(base, path)
    require(source is None or (not indices and _follow(base, source) == value), "a wrong source")
    require(value.dtype == region.dtype, f"cannot write {value} to {region}: add a cast")
    shape = region.shape
    if len(indices) == 1 and indices[0].dtype == bool:
        check_mask(region, indices[0])
        rest = shape[indices[0].ndim :]
        shape = value.shape[: value.ndim - len(rest)][-1:] + rest  # the count is checked in the run
    elif indices:
        shape = gathered_shape(region, indices)
    require(broadcast_shapes(value.shape, shape) == shape, f"{value} does not fit {shape}")
    if combine is not None:
        require(indices and type(combine) is str and combine in UFUNCS, "cannot combine so")
        outputs = loop_outputs(UFUNCS[combine], (value.dtype,) * 2)
        require(outputs == (value.dtype,), f"{combine} does not give {value.dtype}")
    return base


def _step_into(x: Array, step: tuple[str, Any]) -> Array:
    view: Array = OPS[step[0]].function({PATH_ATTRIBUTES[step[0]]: step[1]})(x)
    return view


def write_in_place(
    x: Array, value: Array, indices: Sequence[Array], path: Path, combine: str | None
) -> None:
    if path:
        view = _step_into(x, path[0])
        write_in_place(view, value, indices, path[1:], combine)
        if path[0][0] == "reshape" and not np.may_share_memory(view, x):
            x[...] = view.reshape(x.shape)
    elif combine:
        UFUNCS[combine].at(x, tuple(indices), value)
    else:
        x[tuple(indices) or ...] = value


def _write(
    *,
    path: Path = (),
    combine: str | None = None,
    source: Path | None = None,
    in_place: bool = False,
) -> Function:
    def write(base: Array, value: Array, *indices: Array) -> Array:
        result = base if in_place else np.array(base)
        if source is not None:
            value = reduce(_step_into, source, result)
        write_in_place(result, value, list(map(np.asarray, indices)), path, combine)
        return result

    return write


def _has_indices(node: Node) -> bool:
    return len(node.inputs) > 2


def _infer_store(value: TensorType, /, *, input: str) -> TensorType:
    """The output is the input's own array. The verifier checks that the input has this type."""
    require(type(input) is str, "takes the name of an input")
    return value


define(Op("write", Kind.OTHER, _infer_write, _write, can_fail=_has_indices))
define(Op("store", Kind.OTHER, _infer_store, None, can_fail=always))
