"""Pointwise ops: NumPy's ufuncs, `where`, `cast` and `copy`.

Operands broadcast but never promote. The tracer makes each promotion an explicit `cast`.
"""

from functools import cache

import numpy as np

from jitinterp_ir import DType, GraphError, Node, Opaque, TensorType

from .libraries import check_library, math_reference
from .registry import Function, Kind, Op, broadcast_shapes, check_same_dtype, define, require

UFUNCS: dict[str, np.ufunc] = {
    ufunc.__name__: ufunc
    for ufunc in [*vars(np).values(), np._core.umath.clip]  # type: ignore[attr-defined]
    if isinstance(ufunc, np.ufunc) and ufunc.signature is None and ufunc is not np.isnat
}


def usual_spelling(dtypes: tuple[DType, ...]) -> tuple[DType, ...]:
    """`long` and `longlong` may be equal, but no loop takes one of each."""
    return tuple(np.dtype(dtype.str) for dtype in dtypes)


def loop_outputs(ufunc: np.ufunc, dtypes: tuple[DType, ...]) -> tuple[DType, ...]:
    """The output dtypes of the loop that takes exactly these inputs."""
    return _loop_outputs(ufunc, "".join(dtype.char for dtype in dtypes))


@cache
def _loop_outputs(ufunc: np.ufunc, codes: str) -> tuple[DType, ...]:
    """Equal dtypes may have scalars of different classes, as `intc` and `int32` do on Windows."""
    dtypes: tuple[DType, ...] = tuple(map(np.dtype, codes))
    names = ", ".join(map(str, dtypes))
    require(len(dtypes) == ufunc.nin, f"takes {ufunc.nin} inputs, not {len(dtypes)}")
    try:
        loop = ufunc.resolve_dtypes(dtypes + (None,) * ufunc.nout)
        if loop[: ufunc.nin] != dtypes:
            loop = ufunc.resolve_dtypes(usual_spelling(dtypes) + (None,) * ufunc.nout)
    except TypeError:
        raise GraphError(f"is not defined for {names}") from None
    wanted = ", ".join(map(str, loop[: ufunc.nin]))
    require(loop[: ufunc.nin] == dtypes, f"has no loop for {names}: cast the inputs to {wanted}")
    return loop[ufunc.nin :]


def _define_ufunc(name: str, ufunc: np.ufunc) -> None:
    def infer(
        *operands: TensorType, library: str | None = None, decides: bool = True
    ) -> list[TensorType]:
        """`decides=False` marks a test that a derivative makes, which no last bit can upset."""
        require(type(decides) is bool, "`decides` must be a bool")
        is_complex = bool(operands) and operands[0].dtype.kind == "c"
        if not (is_complex and type(library) is str and library == "numpy"):
            check_library(name, library, operands)
        dtypes = loop_outputs(ufunc, tuple(t.dtype for t in operands))
        shape = broadcast_shapes(*(t.shape for t in operands))
        return [TensorType(dtype, shape) for dtype in dtypes]

    def reference(*, library: str | None = None, decides: bool = True) -> Function:
        return math_reference(ufunc) if library == "math" else ufunc

    def can_fail(node: Node) -> bool:
        return ufunc is np.power and node.inputs[0].dtype.kind == "i"  # a negative exponent

    define(Op(name, Kind.POINTWISE, infer, reference, ufunc.nout > 1, can_fail))


def _infer_where(mask: TensorType, yes: TensorType, no: TensorType, /) -> TensorType:
    require(mask.dtype == bool, f"the condition must be bool, not {mask}")
    check_same_dtype([yes, no])
    return TensorType(yes.dtype, broadcast_shapes(mask.shape, yes.shape, no.shape))


def _infer_cast(x: TensorType, /, *, dtype: DType) -> TensorType:
    result = TensorType(dtype, x.shape)
    require(x.dtype.kind != "c" or dtype.kind in "cb", "would discard an imaginary part")
    return result


def _cast(*, dtype: DType) -> Function:
    return lambda x: np.asarray(x).astype(dtype)


def _infer_copy(x: TensorType, /, *, order: str, room: Opaque | None = None) -> TensorType:
    """With `room`, no element is read before it is written. No file or text can hold that mark."""
    require(type(order) is str and order in ("C", "K"), "the order must be 'C' or 'K'")
    require(room is None or (isinstance(room, Opaque) and not room.spelling), "takes no `room`")
    return x


def _copy(*, order: str, room: Opaque | None = None) -> Function:
    return lambda x: np.array(x, order="C" if order == "C" else "K")


for _name, _ufunc in UFUNCS.items():
    _define_ufunc(_name, _ufunc)
define(Op("where", Kind.POINTWISE, _infer_where, lambda: np.where))
define(Op("cast", Kind.POINTWISE, _infer_cast, _cast))
define(Op("copy", Kind.POINTWISE, _infer_copy, _copy))
