"""Writes into arrays: assignment, in-place operators, `out=` and `ufunc.at`.

These rules are not checked against a real call, which would have to copy the whole array. So each
raises wherever NumPy would, and the plain function then gives NumPy's own error.
"""

import operator
from typing import Any

import numpy as np

from jitinterp_ir import DType, Shape

from ...calls.guards import MISSING
from ...ops import UFUNCS
from ...tracing.python.checking import rehearsed
from ...tracing.python.host import Host
from ...tracing.python.protocols import IN_PLACE
from ...tracing.recording.recorder import current
from ...tracing.recording.rules import handles, leaves, method, rule
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported
from .. import core
from ..core import asarray, broadcast_to, call, cast, is_array, op, with_unit_axes
from .indexing import Selection, has_ellipsis, select


def _is_no_array(item: Any) -> bool:
    """Certainly not an `ndarray`, nor anything else that NumPy could write to."""
    return not is_array(item) and isinstance(item, Traced | int | float | complex | list | tuple)


def _fitted(value: Traced, shape: Shape) -> Traced:
    """Assignment drops leading axes of size 1 that the target lacks, and broadcasts the rest."""
    while value.ndim > len(shape):
        value = call(np.squeeze, value, 0)
    return value if value.shape in ((), shape) else broadcast_to(value, shape)


def assign(target: Traced, value: Traced) -> None:
    current().write(target, _fitted(value, target.shape))


@rule(operator.setitem, checked=False)
def setitem(x: Traced, key: Any, value: Any) -> None:
    if x.form is not Form.ARRAY:
        raise TypeError("a scalar does not support item assignment")
    chosen = select(x, key)
    if not chosen.indices and _is_same_view(value, chosen.view):
        return  # the last step of `x[key] += y`
    _refuse_cast_in_place(chosen.view, value)
    is_basic = not any(index.ndim for index in chosen.indices)
    rank, is_sequence = chosen.view.ndim - len(chosen.indices), type(value) in (list, tuple)
    is_element = is_basic and not rank and not has_ellipsis(key)
    checks_range = is_element or (is_basic and x.dtype.kind == "i")  # of a NumPy scalar
    new = core.element(value, x.dtype) if checks_range else asarray(value, x.dtype)
    if new.ndim > rank and (is_element or (is_basic and is_sequence)):
        raise ValueError("setting an array element with a sequence")
    if chosen.indices:
        _scatter(chosen, new)
    elif is_sequence and _reads_what_it_writes(chosen.view, value, new.shape):
        for place, item in enumerate(value):
            setitem(chosen.view, (place, ...), item)
    else:
        assign(chosen.view, new)


def _refuse_cast_in_place(target: Traced, value: Any) -> None:
    """As in `z[1:] = z.real[:-1]`. Between vectors, NumPy may read what it has just written."""
    if is_array(value) and value.root is target.root and value.dtype != target.dtype:
        if target.ndim == value.ndim == 1:
            raise Unsupported("it assigns a part of a complex vector to that vector", "Copy it")


def _reads_what_it_writes(target: Traced, items: Any, shape: Shape) -> bool:
    """NumPy assigns a sequence of the target's shape item by item, with no temporary."""
    has_views = any(is_array(item) and item.root is target.root for item in leaves(items))
    return (
        has_views and len(shape) == target.ndim and all(map(current().equal, shape, target.shape))
    )


def _is_same_view(value: Any, view: Traced) -> bool:
    if not (is_array(value) and value.view and view.view):
        return False
    return (
        value.view.parent is view.view.parent
        and value.view[2:] == view.view[2:]
        and bool(value.root.version)
    )


def _scatter(chosen: Selection, value: Traced, combine: str | None = None) -> None:
    view, indices, _ = chosen
    if chosen.is_masked and not value.ndim and combine is None:
        mask = with_unit_axes(indices[0], range(indices[0].ndim, view.ndim))
        assign(view, core.where(mask, value.in_form(Form.SCALAR), view))  # which fuses
        return
    order = chosen.numpy_order()
    if value.ndim > len(order) and (combine or (chosen.is_masked and not chosen.rest)):
        raise ValueError("the value has more axes than the selection")
    if chosen.is_masked and not (chosen.rest or combine) and value.root is view.root:
        if value.shape != (1,):  # NumPy reads these values as it writes, with no temporary
            raise Unsupported("it assigns through a mask from the same array", "Copy the values")
    while value.ndim > len(order):
        value = call(np.squeeze, value, 0)
    if value.ndim and chosen.place:
        value = with_unit_axes(value, range(len(order) - value.ndim))
        value = op("transpose", value, axes=tuple(map(order.index, range(len(order)))))
    if chosen.is_masked:  # NumPy compares the count when it runs
        shape = value.shape[: value.ndim - len(chosen.rest)][-1:] * (value.ndim > len(chosen.rest))
        shape += chosen.rest
    else:
        shape = chosen.shape
    current().write(view, _fitted(value, shape), *indices, combine=combine)


@rule(np.ufunc.at, checked=False)
def _at(function: np.ufunc, a: Any, indices: Any, b: Any) -> None:
    if _is_no_array(a):
        raise TypeError("the first operand must be an array")
    if not is_array(a) or UFUNCS.get(function.__name__) is not function:
        raise Unsupported(f"it calls {function.__name__}.at on something that has no rule")
    value = asarray(b)
    if not _may_cast_first(function, a.dtype, value):
        raise Unsupported(
            f"{function.__name__}.at changes dtype here", f"Cast the values to {a.dtype}"
        )
    chosen = select(a, indices)
    if chosen.indices:
        _scatter(chosen, cast(value, a.dtype), function.__name__)
    else:
        _put(chosen.view, call(function, chosen.view, cast(value, a.dtype)))


def _may_cast_first(function: np.ufunc, dtype: DType, value: Traced) -> bool:
    """Whether working in `dtype` gives what NumPy gets in the common dtype and then casts back."""
    loop = function.resolve_dtypes((dtype, value.dtype, None))
    if loop == (dtype,) * 3:
        return True
    if function not in (np.add, np.subtract, np.multiply):
        return False
    if dtype.kind in "iu" and loop[2].kind in "iu":
        return True  # the low bits of the result depend on the low bits alone
    # Rounding to float64 first changes no such result of two float32 values.
    if dtype != np.float32 or loop[2] != np.float64:
        return False
    fits = call(np.all, call(np.equal, cast(cast(value, dtype), loop[2]), value))
    return current().branch(fits, "the values are exact in float32")


def _put(out: Traced, result: Traced, where: Any = True, casting: Any = "same_kind") -> None:
    """Store a ufunc's result, which may broadcast but not lose axes."""
    if not np.can_cast(result.dtype, out.dtype, casting) or result.ndim > out.ndim:
        raise TypeError("the result does not fit the output")
    value = cast(result, out.dtype)
    if where is not True:
        mask = asarray(where)
        if mask.dtype != bool or mask.ndim > out.ndim:
            raise TypeError("`where` must be a mask")
        value = core.where(mask, value.in_form(Form.SCALAR) if not value.ndim else value, out)
    assign(out, value)


def _define_in_place(python: Any, plain: Any) -> None:
    @rule(python, checked=False)
    def record(target: Any, operand: Any) -> Any:
        if not is_array(target):
            return call(plain, target, operand)
        result = call(plain, target, operand)
        if python is operator.imatmul and (
            result.shape != target.shape or asarray(operand).ndim < 2
        ):
            raise ValueError("the product has another shape")
        _put(target, result)
        return target


for _python, _plain in IN_PLACE.items():
    _define_in_place(_python, _plain)


@handles(*UFUNCS.values())
def ufunc_with_out(host: Host, function: np.ufunc, /, *args: Any, **kwargs: Any) -> Any:
    given = args[function.nin :] or kwargs.get("out")
    outs = given if type(given) is tuple else (given,)
    if all(out is None for out in outs):
        return MISSING
    if len(outs) > function.nout or (args[function.nin :] and "out" in kwargs):
        raise TypeError("there are too many outputs")
    if any(map(_is_no_array, outs)):
        raise TypeError("an output must be an array")
    if len(outs) != function.nout or not all(map(is_array, outs)):
        raise Unsupported(
            f"the `out` of np.{function.__name__} is not a plain array for each output"
        )
    options = {key: item for key, item in kwargs.items() if key not in ("out", "where")}
    if options.get("casting") == "unsafe" and "dtype" not in options:
        del options["casting"]
    with rehearsed(function, host.operand(args), host.operand(kwargs)):
        results = host.call(function, *args[: function.nin], **options)
    for out, result in zip(outs, results if function.nout > 1 else [results], strict=True):
        _put(
            out, result, host.operand(kwargs.get("where", True)), kwargs.get("casting", "same_kind")
        )
    return outs if function.nout > 1 else outs[0]


@rule(np.copyto, checked=False)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if not is_array(dst):
        raise TypeError("the destination must be an array")
    if core.is_weak(src) and casting in ("no", "equiv"):
        raise Unsupported(f"it copies a Python number with casting={casting!r}", "Leave that out")
    _refuse_cast_in_place(dst, src)
    dtype: DType = core.result_type(dst, src)
    value = core.convert(src, dtype) if core.is_weak(src) else asarray(src)
    _put(dst, _fitted(value, dst.shape), where, casting)


@method("fill", checked=False)
def fill(x: Traced, value: Any) -> None:
    value = core.element(value, x.dtype)
    if value.ndim:
        raise ValueError("setting an array element with a sequence")
    if x.form is not Form.ARRAY:
        raise Unsupported("it fills with something other than a scalar")
    assign(x, value)
