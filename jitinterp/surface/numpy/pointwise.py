"""Ufuncs, the operators of arrays and NumPy scalars, `where`, `clip` and casts."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitinterp_ir.types import DTYPES

from ...ops import UFUNCS
from ...tracing.python.attributes import class_of
from ...tracing.recording.recorder import current
from ...tracing.recording.rules import ATTRIBUTES, method, rule
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported
from .. import core
from ..core import FLOAT64, asarray, call, cast, only_default, op, ufunc
from ..python import numbers

OPERATORS: dict[Any, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.invert: np.invert,
    operator.abs: np.absolute,
    abs: np.absolute,
    pow: np.power,
    divmod: np.divmod,
}
_CAN_OVERFLOW = (np.add, np.subtract, np.multiply, np.negative, np.absolute, np.power)


def ufunc_rule(function: np.ufunc) -> Callable[..., Any]:
    def record(*operands: Any, out: Any = None, dtype: Any = None) -> Any:
        only_default(out=out if all(x is None for x in operands[function.nin :]) else True)
        return ufunc(function, *operands[: function.nin], dtype=dtype)

    return record


def _define_operator(python: Any, function: np.ufunc) -> None:
    @rule(python)
    def record(*operands: Any) -> Any:
        if len(operands) != function.nin:
            raise Unsupported(f"it calls {python.__name__} with {len(operands)} arguments")
        if numbers.follow_python(operands):
            return numbers.calculate(function, *operands)
        has_array = any(isinstance(x, Traced) and x.form is Form.ARRAY for x in operands)
        if function is np.power:
            result = _array_power(*operands) if has_array else _scalar_power(*operands)
        else:
            result = ufunc(function, *operands)
        if current().watched and not has_array and function in _CAN_OVERFLOW:
            if result.dtype.kind in "iu":
                _guard_overflow(function, operands, result)
        return result if has_array else _in_scalar_class(result, operands)


def _in_scalar_class(result: Any, operands: Sequence[Any]) -> Any:
    """The class of the first scalar that has the result's dtype, which a ufunc need not keep."""
    if isinstance(result, tuple):
        return tuple(_in_scalar_class(part, operands) for part in result)
    for x in operands:
        if isinstance(x, Traced) and x.form is Form.SCALAR and x.dtype == result.dtype:
            is_same = x.dtype.char == result.dtype.char
            return result if is_same else core.as_scalar(core.in_c_type(result, x.dtype))
    return result


def _guard_overflow(function: np.ufunc, operands: Sequence[Any], result: Traced) -> None:
    """Integer scalars report overflow, and ufuncs do not. A wrap moves a result by its range."""
    estimate = ufunc(function, *(core.convert(x, FLOAT64) for x in operands))
    fits = abs(estimate - cast(result, FLOAT64)) < 2.0 ** (8 * result.dtype.itemsize - 1)
    if not current().branch(fits, "an integer scalar does not overflow"):
        raise FloatingPointError("an integer scalar has overflowed")


def _array_power(base: Any, exponent: Any) -> Any:
    """`**` takes shortcuts for some Python exponents, and one of them changes a bool's dtype."""
    if isinstance(base, Traced) and base.dtype.kind in "bc" and core.is_weak(exponent):
        shortcuts: list[tuple[Any, np.ufunc]] = [(2, np.square)]
        shortcuts += [(-1, np.reciprocal), (0.5, np.sqrt)] if base.dtype.kind == "c" else []
        for value, shortcut in shortcuts:
            if class_of(exponent) is type(value) and exponent == value:
                return ufunc(shortcut, base)
    return ufunc(np.power, base, exponent)


def _scalar_power(base: Any, exponent: Any) -> Any:
    """NumPy's scalars call C's `pow`, as `float_power` does, or `powf`, and take no shortcuts."""
    dtype = core.result_type(base, exponent)
    if dtype.kind != "f":
        return ufunc(np.power, base, exponent)
    values = [core.convert(x, dtype) for x in (base, exponent)]
    if dtype == FLOAT64:
        return ufunc(np.float_power, *values)
    singles = [cast(x, np.dtype(np.float32)) for x in values]
    return core.as_scalar(cast(op("power", *singles, library="math"), dtype))


for _function in UFUNCS.values():
    rule(_function)(ufunc_rule(_function))
for _python, _function in OPERATORS.items():
    _define_operator(_python, _function)


@rule(np.where)
def where(condition: Any, /, *choices: Any) -> Any:
    return core.where(condition, *choices) if choices else call(np.nonzero, condition)


@method("clip")
def _clip_method(a: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    only_default(out=out)
    a = asarray(a).in_form(Form.ARRAY)
    if a.dtype.kind in "iu":
        min = None if type(min) is int and min <= np.iinfo(a.dtype).min else min
        max = None if type(max) is int and max >= np.iinfo(a.dtype).max else max
    if min is None:
        return ufunc(np.positive, a) if max is None else ufunc(np.minimum, a, max)
    return ufunc(np.maximum, a, min) if max is None else ufunc(UFUNCS["clip"], a, min, max)


@rule(np.clip)
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    return _clip_method(a, a_min if min is None else min, a_max if max is None else max, out)


@rule(np.astype)
@method("astype")
def astype(x: Traced, /, dtype: Any, *, copy: bool = True) -> Traced:
    if x.dtype == np.dtype(dtype) and not copy:
        return x
    return op("cast", x, dtype=np.dtype(dtype))


def _define_scalar_type(kind: type) -> None:
    @rule(kind)
    def record(x: Any = 0, /) -> Traced:
        return core.as_scalar(asarray(x, kind))


for _dtype in DTYPES.values():
    _define_scalar_type(_dtype.type)


@method("conj", "conjugate")
def _conjugate(x: Traced) -> Any:
    return ufunc(np.conjugate, x) if x.dtype.kind == "c" else x


@rule(np.real)
def real(val: Any) -> Traced:
    x = asarray(val)
    return op("part", x, imaginary=False) if x.dtype.kind == "c" else x


@rule(np.imag)
def imag(val: Any) -> Traced:
    x = asarray(val)
    if x.dtype.kind == "c":
        return op("part", x, imaginary=True)
    return core.broadcast_to(core.convert(0, x.dtype), x.shape)  # read-only, as NumPy's is


ATTRIBUTES.update(real=lambda x: call(np.real, x), imag=lambda x: call(np.imag, x))
