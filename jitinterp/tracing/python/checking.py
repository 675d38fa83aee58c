"""Applies a rule for the user's program, and holds it to the real function.

The call is also made for real, on this call's values. That raises what NumPy raises, tells arrays
from scalars, and catches a rule that is wrong about a dtype, a shape or a view.
"""

import inspect
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeGuard

import numpy as np

from jitinterp_ir.dims import symbols_in

from ...calls import filters
from ..foreign import record_opaque
from ..recording.layouts import in_order
from ..recording.lazy_examples import long_axes, miniature
from ..recording.memory_order import OrderInDoubt
from ..recording.plain import NUMBERS
from ..recording.recorder import current
from ..recording.rules import Rule, adopt, form_of, leaves, substitute
from ..recording.traced import Form, Traced
from ..stops import LeftToNumPy, NeedsValues, Raised, Unsupported
from .host import Host

# Beside the ufuncs, these make a new array in the same way whatever the sizes and the values.
_AT_ANY_SIZE = set(
    """add sub mul truediv floordiv mod pow neg abs and_ or_ xor invert lt le gt ge eq ne matmul dot
    where clip astype copy sum prod mean var std max min any all argmax argmin""".split()  # noqa: SIM905
)
# These warn for some sizes or values, and then give a result that is not finite.
_STATISTICS = {"mean", "var", "std", "average", "cov", "corrcoef"}
_STATISTICS |= {"nanmean", "nanvar", "nanstd", "nanmin", "nanmax"}
_VIEWS = {"getitem", "split", "transpose", "swapaxes", "expand_dims", "reshape", "ravel"}


def apply_checked(host: Host, rule: Rule, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if rule.record is None:
        return _without_rule(host, rule, args, kwargs)
    try:
        return _unless_it_warns(host, rule, _with_rule(rule, args, kwargs))
    except Unsupported as stop:
        if not rule.may_stay_a_call or isinstance(stop, OrderInDoubt | LeftToNumPy | NeedsValues):
            raise
        current().reads_layout = True  # for other strides, the result might be a view
        return record_opaque(host, rule.name, rule.function, args, kwargs)


def _unless_it_warns(host: Host, rule: Rule, result: Any) -> Any:
    """The result of a statistic, with a guard if its warnings, as for empty slices, are errors."""
    recorder = host.recorder
    if recorder.filtered & filters.STATISTICS and rule.name.split(".")[-1] in _STATISTICS:
        is_finite = host.call(np.all, host.call(np.isfinite, result))
        if not recorder.is_live and not recorder.branch(is_finite, "this result is finite"):
            raise LeftToNumPy(f"{rule.name} may give a warning that is an error")
    return result


def apply_with_out(host: Host, rule: Rule, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """For another dtype or shape, each function has its own way of converting."""
    out, options = kwargs["out"], {key: item for key, item in kwargs.items() if key != "out"}
    if out.form is not Form.ARRAY:
        raise TypeError("the output must be an array")
    if rule.function in (np.concatenate, np.stack):  # which write one piece at a time
        pieces = args[0] if args else options.get("arrays")
        later = pieces[1:] if isinstance(pieces, list | tuple) else pieces
        if any(x.form is Form.ARRAY and x.root is out.root for x in leaves(later)):
            raise Unsupported(f"the `out` of {rule.name} overlaps a piece", "Leave it out")
    result = host.call(rule.function, *args, **options)
    fits = result.example.shape == out.example.shape
    if not fits and not rule.name.endswith("clip"):  # which broadcasts to its output
        raise ValueError("the output has another shape")
    if not fits or result.dtype != out.dtype:
        raise Unsupported(f"the `out` of {rule.name} has another dtype or shape", "Leave it out")
    if rule.name.endswith("dot") and out.ndim:  # which raises unless its output is dense
        host.recorder.reads_layout = True
        if not out.layout.flags.c_contiguous or (out.view and symbols_in(out.sizes_behind)):
            raise Unsupported(f"the `out` of {rule.name} may have gaps", "Leave it out")
        host.recorder.orders.check_order(out)
    host.call(operator.setitem, out, ..., result)
    return out


@contextmanager
def rehearsed(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Iterator[None]:
    """Around the rule of a write. If that stops, copies show whether NumPy would raise anyway."""

    def copy(x: Traced) -> Any:
        return x.real().copy() if x.form is Form.ARRAY else x.real()

    try:
        yield
    except Unsupported as stop:
        if any(x.form is Form.ARRAY for x in leaves((args, kwargs))):
            own, named = substitute((args, kwargs), copy)
            try:
                function(*own, **named)
            except (TypeError, ValueError, IndexError):
                stop.before_raise = True
        raise


def _without_rule(host: Host, rule: Rule, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    changing = [x for x in leaves((args, kwargs)) if not x.fixed]
    has_arrays = any(x.form is Form.ARRAY for x in leaves((args, kwargs)))
    if rule.may_stay_a_call and (has_arrays or changing):
        sized = rule.is_sized_by_values
        return record_opaque(host, rule.name, rule.function, args, kwargs, sized_by_values=sized)
    if any(x.ndim or x.dtype.kind not in "biu" for x in changing):
        raise Unsupported(f"it calls {rule.name}, which has no rule for traced values")
    return adopt(_call_real(rule, *substitute((args, kwargs), current().concrete)))


def _with_rule(rule: Rule, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    assert rule.record is not None
    failure = result = None
    try:
        result = rule.record(*args, **kwargs)
        if copies := _copies_of_viewed_scalars(result, (args, kwargs)):
            own, named = substitute((args, kwargs), lambda x: copies.get(id(x), x))
            result = rule.record(*own, **named)
    except (Raised, FloatingPointError):
        raise
    except Exception as error:
        failure = error
        try:
            inspect.signature(rule.record).bind(*args, **kwargs)
        except TypeError as mismatch:
            raise Unsupported(f"{rule.name} has no rule for this call ({mismatch})") from None
    operands, name = list(leaves((args, kwargs))), rule.name.split(".")[-1]
    is_waiting = failure is None and any(current().lazy.holds(x.layout) for x in leaves(result))
    is_view = is_waiting and all(x.view for x in leaves(result)) and name in _VIEWS
    is_general = isinstance(rule.function, np.ufunc) or name in _AT_ANY_SIZE
    if is_waiting and is_general and not is_view and _is_new_array(result, operands):
        if (small := _in_miniature(rule, result, args, kwargs)) is not None:
            return small
    reals = {id(x): (x, x.real(needs_values=not (is_view and x.ndim))) for x in operands}
    is_unsure = failure is None and any(map(current().is_unsure, operands))
    try:
        real = _call_real(rule, *substitute((args, kwargs), lambda x: reals[id(x)][1]))
    except (ArithmeticError, IndexError, ValueError) as error:
        if not (is_unsure and _depends_on_values(error, rule, operands)):
            raise
        return substitute(
            result, lambda x: x if x.ndim or x.form is Form.PYTHON else x.in_form(Form.SCALAR)
        )
    if is_unsure and isinstance(result, Traced) and result.form is Form.PYTHON:
        if type(real) in NUMBERS and np.asarray(real).dtype != result.dtype:
            return result  # a guard of the rule's excludes these values, as it does 2 ** 70
    if failure is not None:
        raise Unsupported(f"{rule.name} cannot be compiled for these arguments ({failure})")
    return _conform(rule, result, real, [p for p in reals.values() if p[0].form is Form.ARRAY])


def _depends_on_values(error: Exception, rule: Rule, operands: Sequence[Traced]) -> bool:
    """Whether the recorded ops fail by themselves wherever NumPy or Python would raise this."""
    if isinstance(error, np.exceptions.AxisError):
        return False
    if isinstance(error, ArithmeticError | IndexError | np.linalg.LinAlgError):
        return True
    if any(not x.layout.size and symbols_in(x.shape) for x in operands):
        return True
    is_scalar = not rule.name.startswith("np.") or isinstance(rule.function, np.ufunc | type)
    return is_scalar and not any(x.ndim for x in operands)


def _copies_of_viewed_scalars(result: Any, operands: Any) -> dict[int, Traced]:
    """NumPy never views a scalar. In a graph, `x[1][None]` would be a view of `x`."""
    arrays = [x.layout for x in leaves(result) if x.form is Form.ARRAY]
    return {
        id(x): current().op("copy", x, order="C").in_form(x.form)
        for x in leaves(operands)
        if x.form is not Form.ARRAY and any(np.may_share_memory(x.layout, a) for a in arrays)
    }


def _is_new_array(result: Any, operands: Sequence[Traced]) -> TypeGuard[Traced]:
    """Python's own arithmetic is left out, since whether it raises depends on the values."""
    is_new = isinstance(result, Traced) and all(result.root is not x.root for x in operands)
    return is_new and any(x.form is not Form.PYTHON for x in operands)


def _in_miniature(
    rule: Rule, result: Traced, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Traced | None:
    """The result, if a real call on a corner of each array bears out its type and its layout."""

    def corner(x: Traced) -> Any:
        return miniature(x.real(needs_values=x.form is Form.PYTHON))

    try:
        real = rule.function(*substitute(args, corner), **substitute(kwargs, corner))
    except Exception:
        return None
    if type(real) is not np.ndarray and not isinstance(real, np.generic):
        return None
    theirs, mine, form = np.asarray(real), miniature(result.layout), form_of(real)
    if (theirs.dtype, theirs.shape) != (mine.dtype, mine.shape):
        return None
    if form is Form.SCALAR:
        return result if result.form is form else result.in_form(form)
    is_alike = result.form is form and long_axes(theirs) == long_axes(mine)
    return _owning(theirs, result) if is_alike else None


def _owning(real: Any, result: Traced) -> Traced:
    if real.ndim > 1 and real.flags.owndata:
        current().orders.owners.add(result.value)
    return result


def _call_real(rule: Rule, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    try:
        return rule.function(*args, **kwargs)
    except TypeError as error:  # this follows from the types alone, which are guarded
        raise Raised(error) from None


def _conform(rule: Rule, result: Any, real: Any, arrays: list[tuple[Traced, Any]]) -> Any:
    """Give `result` the Python type and the aliasing that `real` has."""
    if (
        isinstance(real, list | tuple)
        and type(result) in (list, tuple)
        and len(real) == len(result)
    ):
        parts = [_conform(rule, *pair, arrays) for pair in zip(result, real, strict=True)]
        return (
            type(real)(parts)
            if type(real) in (list, tuple)
            else current().record(type(real), parts)
        )
    if not isinstance(result, Traced):
        if type(result) is type(real):
            return result
    elif type(real) is np.ndarray or type(real) in NUMBERS or isinstance(real, np.generic):
        theirs, form = np.asarray(real), form_of(real)
        if (theirs.dtype, theirs.shape) == (result.dtype, result.layout.shape):
            if form is not Form.ARRAY:
                return result if result.form is form else result.in_form(form)
            return _with_aliasing(rule, result, real, arrays)
    raise Unsupported(f"{rule.name} gives a result here that its rule does not")


def _with_aliasing(
    rule: Rule, result: Traced, real: Any, arrays: list[tuple[Traced, Any]]
) -> Traced:
    for argument, example in arrays:
        if real is example:
            return argument
    is_view = real.base is not None and any(np.may_share_memory(real, e) for _, e in arrays)
    mine_is_view = any(result.root is argument.root for argument, _ in arrays)
    if is_view and not mine_is_view:
        raise Unsupported(f"{rule.name} gives a view here, and its rule does not")
    if not real.size and real.base is not None and mine_is_view:
        is_view = True  # for sizes that are symbolic, it is not always empty
    if not is_view and (mine_is_view or result.form is not Form.ARRAY):
        result = current().op("copy", result, order="K")
    if not is_view:
        return _owning(real, _in_order_of(real, result))
    current().has_scalar_views |= not real.ndim
    if any(result is argument for argument, _ in arrays):
        return current().op("reshape", result, shape=result.shape)
    return result


def _in_order_of(real: Any, result: Traced) -> Traced:
    """A composite may lay out its result otherwise than NumPy, which `order="K"` would show."""
    theirs = long_axes(real)
    if not real.size or not real.flags.writeable or theirs == long_axes(result.layout):
        return result
    current().reads_layout = True
    return in_order(result, theirs)
