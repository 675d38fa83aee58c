"""Kernels with a fixed job: a Fortran call, row swaps, sparse products and sums."""

from collections.abc import Sequence
from enum import Enum, auto

from jitinterp_ir import DType

from ..ir import (
    INT32,
    INT64,
    VOID,
    Builder,
    Expr,
    Function,
    LoopKind,
    Name,
    Pointer,
    apply,
    cast,
    scalar_of,
    select,
)
from ..ir.expressions import c_call
from ..spec import new_kernel


class Passed(Enum):
    """An argument of a Fortran routine. Each goes by its address."""

    ARRAY = auto()
    INTEGER = auto()  # or a letter, which is the low byte of one
    ONE = auto()  # the float 1
    INFO = auto()  # the routine's report: anything but 0 fails the kernel


def fortran_kernel(dtype: DType, arguments: Sequence[Passed]) -> Function:
    """Calls a routine once for each item of a stack.

    Its parameters are the arrays, the routine's address, each array's bytes from item to item, and
    the integers.
    """
    out = new_kernel()
    _, begin, end = out.function.parameters
    count = arguments.count(Passed.ARRAY)
    arrays = [out.parameter(f"array{k}", INT64) for k in range(count)]
    routine = out.parameter("routine", INT64)
    steps = [out.parameter(f"step{k}", INT64) for k in range(count)]
    cells, one = out.allocate("cells", INT32, len(arguments), ""), None
    for place, kind in enumerate(arguments):
        if kind is Passed.INTEGER:
            out.store(cells, place, cast(out.parameter(f"integer{place}", INT64), INT32))
        elif kind is Passed.ONE:
            out.store(one := out.allocate("one", scalar_of(dtype), 1, ""), 0, 1)
    with out.loop("item", begin, end) as item:
        places = (array + item * step for array, step in zip(arrays, steps, strict=True))
        addresses = [
            next(places)
            if kind is Passed.ARRAY
            else cast(
                one if one is not None and kind is Passed.ONE else apply("offset", cells, k), INT64
            )
            for k, kind in enumerate(arguments)
        ]
        out.do(c_call(VOID, routine, *addresses))
        if Passed.INFO in arguments:
            _fail_if(out, cells[arguments.index(Passed.INFO)].differs(0))
    out.give(0)
    return out.function


def _fail_if(out: Builder, condition: Expr) -> None:
    with out.when(condition, is_rare=True):
        out.give(1)


def _is_outside(index: Expr, size: Expr) -> Expr:
    return (index < 0) | (index >= size)


def pivot_order_kernel() -> Function:
    """The range counts dense vectors of swaps."""
    out = new_kernel()
    _, begin, end = out.function.parameters
    swaps = out.parameter("swaps", Pointer(INT32, "source"))
    order, n = out.parameter("order", Pointer(INT64, "target 0")), out.parameter("n", INT64)
    with out.loop("item", begin, end) as item:
        first = out.let("first", item * n)
        with out.loop("i", 0, n) as i:
            out.store(order, first + i, i)
        with out.loop("i", 0, n) as i:
            other = out.let("other", cast(swaps[first + i], INT64))
            _fail_if(out, _is_outside(other, n))
            row = out.let("row", order[first + i])
            out.store(order, first + i, order[first + other])
            out.store(order, first + other, row)
    out.give(0)
    return out.function


def sparse_kernel(dtypes: Sequence[DType], *, by_rows: bool, is_vector: bool) -> Function:
    """The range counts the compressed rows or columns. By columns, it adds to the result.

    All operands are dense. `limit` is the size of the axis that the indices are on.
    """
    out = new_kernel()
    _, begin, end = out.function.parameters
    data, indices, pointers, x = (
        out.parameter(name, Pointer(scalar_of(dtype), "source"))
        for name, dtype in zip(("data", "indices", "pointers", "x"), dtypes, strict=True)
    )
    element = scalar_of(dtypes[0])
    result = out.parameter("result", Pointer(element, "target 0"))
    entries, limit, width = (out.parameter(name, INT64) for name in ("entries", "limit", "width"))

    def add_row(target: Name, factor: Expr, source: Name) -> None:
        if is_vector:
            out.store(result, target, result[target] + factor * x[source])
            return
        with out.loop("c", 0, width, 1, LoopKind.PARALLEL) as c:
            place = target * width + c
            out.store(result, place, result[place] + factor * x[source * width + c])

    with out.loop("i", begin, end) as i:
        start, stop = (out.let("bound", cast(pointers[i + k], INT64)) for k in (0, 1))
        _fail_if(out, (start < 0) | (stop < start) | (stop > entries))
        total = out.let("total", cast(0, element))
        if by_rows and not is_vector:
            with out.loop("c", 0, width, 1, LoopKind.PARALLEL) as c:
                out.store(result, i * width + c, 0)
        with out.loop("k", start, stop, compact=True) as k:
            j = out.let("j", cast(indices[k], INT64))
            _fail_if(out, _is_outside(j, limit))
            if by_rows and is_vector:
                out.assign(total, total + data[k] * x[j])
            else:
                add_row(i if by_rows else j, out.let("factor", data[k]), j if by_rows else i)
        if by_rows and is_vector:
            out.store(result, i, total)
    out.give(0)
    return out.function


def scatter_add_kernel(dtype: DType, index: DType) -> Function:
    """`np.add.at` on vectors, whose steps are in elements. The range counts the indices."""
    out = new_kernel()
    _, begin, end = out.function.parameters
    values = out.parameter("values", Pointer(scalar_of(dtype), "source"))
    indices = out.parameter("indices", Pointer(scalar_of(index), "source"))
    x = out.parameter("x", Pointer(scalar_of(dtype), "target 0"))
    steps = [out.parameter(f"{name}_step", INT64) for name in ("value", "index", "x")]
    size = out.parameter("size", INT64)
    with out.loop("k", begin, end, compact=True) as k:
        given = out.let("given", cast(indices[k * steps[1]], INT64))
        place = out.let("place", select(given < 0, given + size, given))
        _fail_if(out, _is_outside(place, size))
        out.store(x, place * steps[2], x[place * steps[2]] + values[k * steps[0]])
    out.give(0)
    return out.function
