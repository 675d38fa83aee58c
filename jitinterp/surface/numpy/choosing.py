"""Functions that pick elements by position or by condition, and those that write to them."""

from typing import Any

import numpy as np

from jitinterp_ir.dims import product

from ...tracing.recording.recorder import current
from ...tracing.recording.rules import method, rule
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported
from ..core import (
    BOOL,
    INT64,
    as_axis,
    asarray,
    axis_or_flat,
    call,
    cast,
    convert,
    dense,
    is_array,
    op,
    require,
    result_type,
    suits_numpy,
    ufunc,
    where,
)
from .indexing import getitem, nonzero
from .mutation import assign, setitem
from .ranges import along, iota
from .shapes import is_c_contiguous, reshape

MANY_INDICES = 1024


def _positions(indices: Any, size: Any, mode: Any) -> Traced:
    index = asarray(indices)
    if not np.can_cast(index.dtype, INT64) or mode not in ("raise", "wrap", "clip"):
        raise Unsupported("it passes indices or a mode that have no rule")
    index = cast(index, INT64)
    if mode == "wrap":
        index = ufunc(np.remainder, index, size)
    elif mode == "clip":
        index = ufunc(np.minimum, ufunc(np.maximum, index, 0), size - 1)
    return index.in_form(Form.ARRAY)


@rule(np.take)
@method("take")
def take(a: Any, indices: Any, axis: Any = None, *, mode: Any = "raise") -> Traced:
    x, axis = axis_or_flat(a, axis)
    index = _positions(indices, current().size(x.shape[axis]), mode)
    if axis and x.layout.size and index.ndim == 1 and suits_numpy(MANY_INDICES, index):
        key = [along(k, axis + 1, iota(size)) for k, size in enumerate(x.shape[:axis])]
        if all(current().at_least(size, 1) for size in x.shape[:axis]):
            return dense(getitem(x, (*key, index)))  # which is in C order as it is gathered
    result = getitem(x, (slice(None),) * axis + (index,))
    return dense(result) if axis else result


def _key_along(x: Traced, indices: Traced, axis: int) -> tuple[Traced, ...]:
    if indices.ndim != x.ndim or indices.dtype.kind not in "iu":
        raise IndexError("the indices must be integers, with as many axes as the array")
    return tuple(indices if i == axis else along(i, x.ndim, iota(n)) for i, n in enumerate(x.shape))


@rule(np.take_along_axis)
def _take_along_axis(arr: Traced, indices: Traced, axis: Any = -1) -> Traced:
    x, axis = axis_or_flat(arr, axis)
    return getitem(x, _key_along(x, indices, axis))


@rule(np.flatnonzero)
def _flatnonzero(a: Any) -> Traced:
    return nonzero(reshape(a, -1))[0]


@rule(np.argwhere)
def _argwhere(a: Any) -> Traced:
    return op("transpose", op("stack", *nonzero(a), axis=0), axes=(1, 0))


@rule(np.compress)
def _compress(condition: Any, a: Any, axis: Any = None) -> Traced:
    (index,) = nonzero(condition)
    return take(a, index, axis)


@method("compress")
def _compress_method(a: Traced, condition: Any, axis: Any = None) -> Traced:
    return _compress(condition, a, axis)


@rule(np.extract)
def _extract(condition: Any, arr: Any) -> Traced:
    return take(arr, _flatnonzero(condition))


@rule(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Traced:
    result = convert(default, result_type(*choicelist, default))
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = where(condition, convert(choice, result.dtype), result.in_form(Form.ARRAY))
    return result


@rule(np.choose)
@method("choose")
def _choose(a: Any, choices: Any, *, mode: Any = "raise") -> Traced:
    options = list(choices)
    index, dtype = _positions(a, len(options), mode), result_type(*options)
    if mode == "raise":
        require(call(np.all, (index >= 0) & (index < len(options))), "each choice exists")
    result = convert(options[0], dtype)
    for number, option in enumerate(options):
        result = where(index == number, convert(option, dtype), result.in_form(Form.ARRAY))
    return dense(result)


@rule(np.unravel_index)
def _unravel_index(indices: Any, shape: Any) -> tuple[Traced, ...]:
    rest, digits = _positions(indices, None, "raise"), []
    for size in reversed(shape):
        require(asarray(size > 0), "no axis is empty")
        rest, digit = ufunc(np.divmod, rest, cast(asarray(size), INT64))
        digits.append(digit)
    require(call(np.all, rest == 0), "each index lies in the array")
    return tuple(reversed(digits))


# Writes. Like those in `mutation`, they are not checked against a real call.


def _target(a: Any) -> Traced:
    if not isinstance(a, Traced) or a.form is not Form.ARRAY:
        raise TypeError("the destination must be an array")
    return a


def _values(values: Any, target: Traced, like: Traced) -> Traced:
    """One value, or one for each element of `like`. NumPy would repeat any other number."""
    new = asarray(values)
    if not (np.can_cast(new.dtype, target.dtype) or result_type(target, values) == target.dtype):
        raise Unsupported("it writes values of a wider dtype", f"Cast them to {target.dtype}")
    new = convert(values, target.dtype)
    if new.ndim and not current().equal(product(new.shape), product(like.shape)):
        raise Unsupported("it writes values that have to be repeated", "Assign by index")
    return op("reshape", new, shape=like.shape) if new.ndim else new.in_form(Form.SCALAR)


@rule(np.put, checked=False)
def _put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    x = _target(a)
    if x.ndim != 1 and not is_c_contiguous(x):
        raise Unsupported("np.put has no rule for an array with gaps", "Assign by index")
    flat = x if x.ndim == 1 else reshape(x, -1)
    index = _positions(ind, current().size(flat.shape[0]), mode)
    index = reshape(index, -1) if index.ndim > 1 else index  # the last in C order wins
    setitem(flat, index, _values(v, x, index))


@method("put", checked=False)
def _put_method(a: Traced, indices: Any, values: Any, mode: Any = "raise") -> None:
    _put(a, indices, values, mode)


@rule(np.putmask, checked=False)
def _putmask(a: Any, /, mask: Any, values: Any) -> None:
    x, chosen = _target(a), cast(asarray(mask), BOOL)
    if not current().equal(product(chosen.shape), product(x.shape)):
        raise ValueError("the mask and the array differ in size")
    assign(x, where(op("reshape", chosen, shape=x.shape), _values(values, x, x), x))


@rule(np.place, checked=False)
def _place(arr: Any, mask: Any, vals: Any) -> None:
    """The chosen elements take the values in turn, and start again when those run out."""
    x, chosen, new = _target(arr), cast(asarray(mask), BOOL), reshape(vals, -1)
    if not current().equal(product(chosen.shape), product(x.shape)):
        raise ValueError("the mask and the array differ in size")
    if not np.can_cast(new.dtype, x.dtype) or not current().at_least(new.shape[0], 1):
        raise Unsupported("np.place has no rule for no values, or for those of a wider dtype")
    _refuse_views("np.place", x, mask, vals)
    new, length = cast(new, x.dtype), current().size(new.shape[0])
    if suits_numpy(MANY_INDICES, x):
        count = call(np.count_nonzero, chosen)
        repeated = call(np.tile, new, (count + length - 1) // length)
        setitem(x, op("reshape", chosen, shape=x.shape), repeated[:count])
    else:  # with no size that depends on values, which would cost a loop or a batch dearly
        picked = op("reshape", new[(call(np.cumsum, chosen) - 1) % length], shape=x.shape)
        assign(x, where(op("reshape", chosen, shape=x.shape), picked, x))


def _refuse_views(name: str, target: Traced, *operands: Any) -> None:
    """NumPy would read what it has just written."""
    arrays = list(filter(is_array, operands))
    if any(x.root is target.root for x in arrays):
        raise Unsupported(f"{name} is given a view of its own target", "Copy it")
    current().reads_as_it_writes |= any(x.root.guard is not None for x in arrays)


@rule(np.put_along_axis, checked=False)
def _put_along_axis(arr: Any, indices: Traced, values: Any, axis: Any) -> None:
    if axis is None:
        raise Unsupported("np.put_along_axis has no rule for axis=None", "Use np.put")
    x = _target(arr)
    setitem(x, _key_along(x, indices, as_axis(axis, x.ndim)), values)


@rule(np.fill_diagonal, checked=False)
def _fill_diagonal(a: Any, val: Any, wrap: Any = False) -> None:
    x = _target(a)
    if x.ndim != 2 or wrap:
        raise Unsupported("np.fill_diagonal has a rule only for a matrix, without `wrap`")
    _refuse_views("np.fill_diagonal", x, val)
    rows, columns = x.shape
    index = iota(rows if current().at_least(columns, rows) else columns)
    setitem(x, (index, index), _values(val, x, index))
