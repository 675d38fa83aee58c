"""Python's own numbers and `math`, which keep Python's rules.

Where Python would raise, leave the reals, or need more than 64 bits, a guard drops the run.
"""

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from ...ops.libraries import IN_MATH
from ...tracing.python.attributes import class_of
from ...tracing.python.decoding import COMPLEX_FOLLOWS_C
from ...tracing.recording.plain import NUMBERS
from ...tracing.recording.recorder import current
from ...tracing.recording.rules import leaves, method, pure, rule
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Raised, Unsupported
from ..core import (
    BOOL,
    FLOAT64,
    INT64,
    as_dim,
    asarray,
    call,
    cast,
    convert,
    op,
    require,
    ufunc,
    where,
)

_DIVISIONS = (np.divide, np.floor_divide, np.remainder, np.divmod)
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_SIGNS: dict[Any, tuple[int, ...]] = {  # the signs of a - b for which a comparison holds
    np.less: (-1,), np.less_equal: (-1, 0), np.greater: (1,), np.greater_equal: (0, 1),
    np.equal: (0,), np.not_equal: (-1, 1),
}  # fmt: skip
_ON_SIZES: dict[Any, Any] = {
    np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul,
    np.negative: operator.neg, np.floor_divide: operator.floordiv,
    np.remainder: lambda a, b: a - a // b * b,
}  # fmt: skip
EXACT_INTEGERS = 2.0**53
_LOWEST, _HIGHEST = -(2**63), 2**63 - 1


def _python(x: Traced) -> Traced:
    return x.in_form(Form.PYTHON)


def _strong(x: Any, dtype: Any) -> Traced:
    return convert(x, np.dtype(dtype)).in_form(Form.SCALAR)


def follow_python(operands: Sequence[Any]) -> bool:
    """Whether Python's method runs, and not NumPy's. A complex takes a float64 for a float."""
    kinds = list(map(class_of, operands))
    return set(kinds) <= NUMBERS or kinds == [complex, np.float64]


def calculate(function: np.ufunc, *operands: Any) -> Any:
    if (size := _on_sizes(function, operands)) is not None:
        return size
    kinds = set(map(class_of, operands))
    if function in _DIVISIONS and _is_zero(operands[1]):
        raise Raised(ZeroDivisionError())
    if complex in kinds and function is np.absolute:
        return _magnitude(*operands)
    if (
        complex in kinds
        and function is np.power
        and type(operands[1]) is int
        and 0 < operands[1] <= 100
    ):
        return _whole_power(*operands)
    if complex in kinds:
        if function not in (np.add, np.subtract, np.multiply, np.divide, np.negative):
            raise Unsupported(f"it applies {function.__name__} to a Python complex")
        if COMPLEX_FOLLOWS_C and kinds != {complex}:
            result = _on_complex_and_real(function, *operands)
        else:
            result = _on_complexes(function, *(_strong(x, complex) for x in operands))
    elif float in kinds or function is np.divide:
        result = _on_floats(function, operands)
    elif kinds == {bool} and function in _BITWISE:
        result = ufunc(function, *operands)
    else:
        result = _on_integers(function, operands)
    return tuple(map(_python, result)) if isinstance(result, tuple) else _python(result)


def _on_complexes(function: np.ufunc, *values: Traced) -> Any:
    result = ufunc(function, *values)
    if COMPLEX_FOLLOWS_C and function in (np.multiply, np.divide):
        x, y = (ufunc(np.isnan, op("part", result, imaginary=k)) for k in (False, True))
        require(~(x & y), "a Python complex has a part that is not NaN")
    return result


def _parts(z: Any) -> list[Traced]:
    return [
        op("part", _strong(z, complex), imaginary=k).in_form(Form.SCALAR) for k in (False, True)
    ]


def _magnitude(z: Any) -> Traced:
    """Python calls C's `hypot`, as the ufunc's own loop does."""
    x, y = _parts(z)
    result = op("hypot", x, y, library="numpy").in_form(Form.SCALAR)
    is_finite = ufunc(np.isfinite, x) & ufunc(np.isfinite, y)
    require(ufunc(np.isfinite, result) | ~is_finite, "the magnitude of a complex does not overflow")
    return _python(result)


def _whole_power(z: Any, exponent: int) -> Traced:
    """By repeated squaring, in Python's own order."""

    def times(a: Sequence[Any], b: Sequence[Any]) -> list[Any]:
        return [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]]

    result, square = [1.0, 0.0], _parts(z)
    for bit in range(exponent.bit_length()):
        result = times(result, square) if exponent >> bit & 1 else result
        square = times(square, square)
    require(
        ufunc(np.isfinite, result[0]) & ufunc(np.isfinite, result[1]),
        "a power of a complex is finite",
    )
    return _from_parts(*result)


def _on_complex_and_real(function: np.ufunc, a: Any, b: Any) -> Any:
    is_first = class_of(a) is complex
    if function is np.divide and not is_first:
        dividend = ufunc(np.conjugate, _strong(a, complex))  # since adding -0.0 changes nothing
        return _on_complexes(function, dividend, _strong(b, complex))
    z, real = _strong(a if is_first else b, complex), _strong(b if is_first else a, FLOAT64)
    x, y = (op("part", z, imaginary=k) for k in (False, True))
    if function in (np.multiply, np.divide):
        y = ufunc(function, y, real)
    elif function is np.subtract and not is_first:
        y = ufunc(np.negative, y)
    return _from_parts(ufunc(function, *((x, real) if is_first else (real, x))), y)


def _from_parts(real: Any, imaginary: Any) -> Traced:
    """Arithmetic would lose the signs of zeros, and make NaNs of infinities."""
    z = call(np.zeros, (), complex)
    for part, value in ((np.real, real), (np.imag, imaginary)):
        call(operator.setitem, call(part, z), ..., value)
    return _python(call(operator.getitem, z, ()))


def _is_zero(divisor: Any) -> bool:
    """The guard has a reason of its own, which tells it from a branch in the user's code."""
    is_zero = divisor == 0
    if isinstance(is_zero, Traced) and (current().is_unsure(is_zero) or not is_zero.example):
        current().require(is_zero, "the divisor is not zero", expect=False)
        return False
    return bool(is_zero)


def _on_sizes(function: np.ufunc, operands: Sequence[Any]) -> Any:
    """Arithmetic on symbolic sizes stays symbolic, so that its results can be sizes in turn."""
    if not all(type(x) is int or (isinstance(x, Traced) and x.dim is not None) for x in operands):
        return None
    dims, recorder = list(map(as_dim, operands)), current()
    if any(abs(recorder.hint(dim)) > 2**31 for dim in dims if isinstance(dim, int)):
        return None
    if function in (np.equal, np.not_equal):
        return recorder.equal(*dims) == (function is np.equal)
    if function in _SIGNS:
        a, b = dims if 1 in _SIGNS[function] else dims[::-1]
        return recorder.at_least(a, b if 0 in _SIGNS[function] else b + 1)
    if function not in _ON_SIZES or (
        function in _DIVISIONS and not (type(dims[1]) is int and dims[1])
    ):
        return None
    return recorder.size(_ON_SIZES[function](*dims))


def _on_floats(function: np.ufunc, operands: Sequence[Any]) -> Any:
    values = [_strong(x, FLOAT64) for x in operands]
    if function in _SIGNS or float not in map(
        class_of, operands
    ):  # Python does not round ints here
        for x, value in zip(operands, values, strict=True):
            if class_of(x) is int:
                require(abs(value) < EXACT_INTEGERS, "an int is exact as a float")
    return _finite(np.float_power, *values) if function is np.power else ufunc(function, *values)


def _on_integers(function: np.ufunc, operands: Sequence[Any]) -> Any:
    values = [_strong(x, INT64) for x in operands]
    if function is np.power:
        if current().is_guess(is_negative := _compare("less", values[1], 0)):
            current().require(is_negative, "an exponent is not negative", expect=False)
        elif current().branch(is_negative):
            return _on_floats(function, [_strong(x, FLOAT64) for x in values])
    if function in (np.left_shift, np.right_shift):
        require(_compare("greater_equal", values[1], 0), "a shift count is not negative")
    result = ufunc(function, *values)
    is_plain = function in (np.add, np.subtract, np.multiply) and not any(x.fixed for x in values)
    for condition in _fits_in_a_word(function, values, result):
        marks = {"is_overflow": True} if is_plain else {}
        current().require(condition, "a Python int fits in 64 bits", **marks)
    return result


def _compare(name: str, x: Traced, number: int) -> Traced:
    return op(name, x, convert(number, INT64))


def _fits_in_a_word(function: np.ufunc, values: list[Traced], result: Any) -> list[Traced]:
    """The conditions for an exact result. They are cheap, since a loop tests them in each pass."""
    if function in (np.add, np.multiply) and values[0].fixed:
        values = values[::-1]
    a, b = values[0], values[-1]
    if len(values) == 2 and b.fixed and (limits := _limits(function, int(b.example))):
        bounds = zip(("greater_equal", "less_equal"), limits, strict=True)
        return [_compare(name, a, limit) for name, limit in bounds if _LOWEST < limit < _HIGHEST]
    if function in (np.add, np.subtract):  # the signs tell
        other = op("bitwise_xor", b, result if function is np.add else a)
        return [
            _compare("greater_equal", op("bitwise_and", op("bitwise_xor", a, result), other), 0)
        ]
    if function in (np.negative, np.absolute, np.floor_divide, np.divmod):
        return [_compare("not_equal", a, _LOWEST)]
    if function not in (np.multiply, np.left_shift, np.power):
        return []
    x, y = (cast(value, FLOAT64).in_form(Form.SCALAR) for value in values)
    if function is np.left_shift:
        return [op("equal", op("right_shift", result, b), a)]
    estimate = ufunc(np.float_power if function is np.power else function, x, y)
    return [abs(estimate) < 2.0**63 - 2.0**20]


def _limits(function: np.ufunc, b: int) -> tuple[int, int] | None:
    """The range of `a` in which `function(a, b)` fits."""
    if function in (np.add, np.subtract):
        step = b if function is np.add else -b
        return _LOWEST - step, _HIGHEST - step
    if function is np.power and 1 < b < 64:
        root = int(2 ** (62.9 / b))
        return -root, root
    if function in (np.floor_divide, np.divmod) and b != -1:
        return _LOWEST, _HIGHEST
    factor = (
        abs(b) if function is np.multiply else 1 << min(b, 64) if function is np.left_shift else 0
    )
    return (-(_HIGHEST // factor), _HIGHEST // factor) if factor else None


def _from_math(function: np.ufunc, *values: Traced) -> Traced:
    """`function` of float64 scalars, with the bits that `math` gives.

    NumPy's `float_power` has those already, as do the functions that are exact.
    """
    if function.__name__ in IN_MATH and function is not np.float_power:
        return op(function.__name__, *values, library="math").in_form(Form.SCALAR)
    result: Traced = ufunc(function, *values)
    return result


def _finite(function: np.ufunc, *values: Traced) -> Traced:
    """Python raises where finite arguments give no finite result, and for `sin(inf)` and such."""
    result = _from_math(function, *values)
    if function is np.float_power:
        excused = ~(ufunc(np.isfinite, values[0]) & ufunc(np.isfinite, values[1]))
    else:
        infinite = reduce(operator.or_, (ufunc(np.isinf, x) for x in values))
        undefined = reduce(operator.or_, (ufunc(np.isnan, x) for x in values))
        excused = undefined | (infinite & ufunc(np.isinf, result))
    require(ufunc(np.isfinite, result) | excused, f"{function.__name__} has a finite, real result")
    return result


# Conversions.


def _one_element(x: Any) -> Traced:
    x = asarray(x)
    if not all(current().equal(size, 1) for size in x.shape):  # the reshape may be dead code
        raise ValueError("the array does not have exactly one element")
    return op("reshape", x, shape=()) if x.ndim else x


@rule(bool)
def _bool(x: Traced) -> bool:
    if x.dim is not None:
        return not current().equal(x.dim, 0)
    return current().branch(cast(_one_element(x), BOOL))


@rule(float)
def _float(x: Traced) -> Traced:
    return x if class_of(x) is float else _python(cast(_one_element(x), FLOAT64))


@rule(complex)
def _complex(x: Any, imaginary: Any = None) -> Traced:
    if imaginary is not None:
        if any(asarray(part).dtype.kind == "c" for part in (x, imaginary)):
            raise Unsupported("it makes a complex of complex parts")
        return _from_parts(*(_strong(_one_element(part), FLOAT64) for part in (x, imaginary)))
    return _python(cast(_one_element(x), np.dtype(complex)))


@rule(int, operator.index)
def _int(x: Traced) -> Traced:
    return x if class_of(x) is int else _python(convert(_python(_one_element(x)), INT64))


@method("item")
def _item(x: Traced) -> Traced:
    if x.dtype == bool:
        return _python(_one_element(x))
    return _complex(x) if x.dtype.kind == "c" else _float(x) if x.dtype.kind == "f" else _int(x)


@rule(round)
def _round(x: Traced) -> Traced:
    return _int(ufunc(np.rint, x) if x.dtype.kind == "f" else x)


@rule(max)
def _max(*items: Any) -> Any:
    return reduce(lambda best, x: _choose(x > best, x, best), items)


@rule(min)
def _min(*items: Any) -> Any:
    return reduce(lambda best, x: _choose(x < best, x, best), items)


def _choose(condition: Any, yes: Any, no: Any) -> Any:
    if type(condition) is bool:
        return yes if condition else no
    return where(condition, yes, no).in_form(
        Form.PYTHON if class_of(yes) in NUMBERS else Form.SCALAR
    )


# `math`. With no traced argument, a function is simply called.


def _define_math(function: Any, record: Any) -> None:
    @rule(function)
    def on_floats(*args: Any) -> Any:
        if not any(True for _ in leaves(args)):
            return function(*args)
        return _python(record(*(_strong(_one_element(x), FLOAT64) for x in args)))


def _partial(function: np.ufunc, arity: int = 1) -> Any:
    def record(*values: Traced) -> Traced:
        if len(values) != arity:
            raise Unsupported(f"it calls math.{function.__name__} with {len(values)} arguments")
        return _finite(function, *values)

    return record


def _total(function: np.ufunc) -> Any:
    return lambda *values: _from_math(function, *values)


def _log(x: Traced, base: Traced | None = None) -> Any:
    return _finite(np.log, x) if base is None else _python(_log(x)) / _python(_log(base))


def _to_integer(function: np.ufunc) -> Any:
    def record(x: Traced) -> Traced:
        require(abs(x) < EXACT_INTEGERS, "a number is exact as a float")
        return cast(ufunc(function, x), INT64)

    return record


pure(*(item for name, item in vars(math).items() if callable(item) and name[0] != "_"))
for _name in "sqrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh".split():  # noqa: SIM905
    _define_math(getattr(math, _name), _partial(getattr(np, _name)))
for _name in ("asin", "acos", "acosh", "atanh"):
    _define_math(getattr(math, _name), _partial(getattr(np, _name)))
for (
    _name
) in "tanh atan atan2 asinh cbrt fabs copysign degrees radians isnan isinf isfinite".split():  # noqa: SIM905
    _define_math(getattr(math, _name), _total(getattr(np, _name)))
for _name in ("floor", "ceil", "trunc"):
    _define_math(getattr(math, _name), _to_integer(getattr(np, _name)))
_define_math(math.log, _log)
_define_math(math.pow, _partial(np.float_power, 2))
_define_math(math.hypot, _partial(np.hypot, 2))
_define_math(math.fmod, _partial(np.fmod, 2))
