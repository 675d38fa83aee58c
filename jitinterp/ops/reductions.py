"""Reductions. They drop the reduced axes: `keepdims` is an `index` that puts them back."""

from functools import partial

import numpy as np

from jitinterp_ir import DType, Node, TensorType

from .registry import Function, Kind, Op, check_axes, define, require

REDUCTIONS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "any": np.logical_or,
    "all": np.logical_and,
}


SEARCHES = ("argmax", "argmin")


def reduced_axes(node: Node) -> tuple[int, ...]:
    return (node.attrs["axis"],) if node.op in SEARCHES else tuple(node.attrs["axes"])


def _define(name: str, ufunc: np.ufunc) -> None:
    # The dtype is an attribute, not a cast beforehand, because NumPy casts in buffers, and their
    # size decides the order of a sum.
    def infer(x: TensorType, /, *, axes: tuple[int, ...], dtype: DType | None = None) -> TensorType:
        check_axes(axes, x.ndim)
        require(axes == tuple(sorted(axes)), f"the axes {axes} must ascend")
        if name in ("any", "all"):
            require(x.dtype == bool, f"takes bool, not {x}")
        if name not in ("sum", "prod"):
            require(dtype is None, "takes no dtype")
        if ufunc.identity is None:
            require(all(x.shape[axis] != 0 for axis in axes), "cannot reduce an empty axis")
        shape = tuple(dim for axis, dim in enumerate(x.shape) if axis not in axes)
        result = TensorType(x.dtype if dtype is None else dtype, shape)
        require(x.dtype.kind != "c" or result.dtype.kind == "c", "would discard an imaginary part")
        return result

    def reference(*, axes: tuple[int, ...], dtype: DType | None = None) -> Function:
        if dtype is None:
            return lambda x: ufunc.reduce(x, axes, x.dtype.type)
        return partial(ufunc.reduce, axis=axes, dtype=dtype.type)

    def can_fail(node: Node) -> bool:
        sizes = [node.inputs[0].shape[axis] for axis in node.attrs["axes"]]
        return ufunc.identity is None and not all(isinstance(size, int) for size in sizes)

    define(Op(name, Kind.REDUCTION, infer, reference, can_fail=can_fail))


for _name, _ufunc in REDUCTIONS.items():
    _define(_name, _ufunc)
