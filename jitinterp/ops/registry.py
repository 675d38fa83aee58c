"""The table of primitive ops, and what each entry says."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, TypeAlias

from jitinterp_ir import Dim, GraphError, Node, Shape, SymbolicDim, TensorType
from jitinterp_ir.dims import symbol

Function: TypeAlias = Callable[..., Any]


class Kind(Enum):
    POINTWISE = auto()  # each output element depends on the matching input elements
    REDUCTION = auto()
    VIEW = auto()  # the outputs may share the first input's memory
    JOIN = auto()  # the output is the inputs, laid side by side
    OTHER = auto()


@dataclass(frozen=True)
class Op:
    """What a primitive means.

    `infer(*types, **attrs)` checks its arguments and gives the output type, or a list of them.
    `reference(**attrs)` gives the NumPy function that computes the outputs: one array, or a
    sequence of them if `multiple` is set. `can_fail(node)` says whether that may raise for some
    values, in which case the node is kept even if nothing uses its outputs.
    """

    name: str
    kind: Kind
    infer: Callable[..., TensorType | list[TensorType]]
    reference: Callable[..., Function] | None
    multiple: bool = False
    can_fail: Callable[[Node], bool] = lambda node: False
    is_opaque: bool = False  # it runs code from outside, so no pass may evaluate or merge it

    def function(self, attrs: Mapping[str, Any]) -> Function:
        assert self.reference is not None, f"the loops run {self.name} themselves"
        return self.reference(**attrs)

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.infer)


OPS: dict[str, Op] = {}


def define(op: Op) -> None:
    OPS[op.name] = op


def always(node: Node) -> bool:
    return True


def infer_types(
    name: str, types: Sequence[TensorType], attrs: Mapping[str, Any]
) -> list[TensorType]:
    """The type rules of all ops, in the form that the builder, parser and verifier take."""
    if name not in OPS:
        raise GraphError(f"there is no op called {name!r}")
    op = OPS[name]
    try:
        result = op.infer(*types, **attrs)
    except GraphError as error:
        raise GraphError(f"{name}: {error}") from None
    except TypeError:
        try:
            op.signature.bind(*types, **attrs)
        except TypeError as error:
            raise GraphError(f"{name}: {error}") from None
        raise
    return result if isinstance(result, list) else [result]


# Checks that type rules share. Attributes may come from a file, so none is taken on trust.


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise GraphError(complaint)


def is_dim(item: object) -> bool:
    return type(item) is SymbolicDim or (type(item) is int and abs(item) < 2**63)


def check_axis(axis: object, ndim: int) -> None:
    require(type(axis) is int and 0 <= axis < ndim, f"axis {axis!r} is not in range({ndim})")


def check_axes(axes: Any, ndim: int) -> None:
    require(type(axes) is tuple, f"the axes must be a tuple, not {axes!r}")
    for axis in axes:
        check_axis(axis, ndim)
    require(len(set(axes)) == len(axes), f"the axes {axes} repeat")


def check_binds(binds: Any, typical: Any, count: int) -> None:
    valid = type(binds) is tuple and len(binds) == count and all(type(n) is str for n in binds)
    require(valid, f"must bind {count} names")
    valid = type(typical) is tuple and all(type(size) is int for size in typical)
    require(valid and len(typical) in (0, count), "needs one typical size for each name")
    for name in binds:
        symbol(name)


def check_same_dtype(types: Sequence[TensorType]) -> None:
    require(len({t.dtype for t in types}) == 1, f"the dtypes of {list(types)} differ: add a cast")


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's rule, where only a literal 1 stretches and a symbol matches only itself."""
    result: list[Dim] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, dim in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = dim
            elif dim not in (1, result[axis]):
                raise GraphError(f"the shapes {', '.join(map(str, shapes))} do not broadcast")
    return tuple(result)
