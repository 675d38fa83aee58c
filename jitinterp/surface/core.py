"""What rules share: turning arguments into arrays, axes and shapes, and NumPy's promotion."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from jitinterp_ir import Dim, DType, Shape
from jitinterp_ir.dims import product, symbols_in

from ..ops import UFUNCS
from ..ops.named import ufunc_attribute
from ..ops.views import KeyItem, whole
from ..tracing.python.attributes import class_of
from ..tracing.recording.plain import NUMBERS
from ..tracing.recording.recorder import current
from ..tracing.recording.rules import adopt, leaves, substitute
from ..tracing.recording.traced import Form, Traced
from ..tracing.stops import Unknown, Unsupported

NO_VALUE: Any = np._NoValue
INT64, FLOAT64, BOOL = np.dtype(np.int64), np.dtype(np.float64), np.dtype(bool)
LARGEST_SIZE = 2**48  # elements; no machine has the memory
_COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}


def op(name: str, /, *operands: Traced, **attrs: Any) -> Traced:
    return current().op(name, *operands, **attrs)


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Record another NumPy function, as part of a composite."""
    return current().call(function, *args, **kwargs)


def only_default(**options: Any) -> None:
    """Refuse the options that a rule takes only so that their defaults can be spelled out."""
    for name, value in options.items():
        if not any(value is default for default in (None, NO_VALUE, False)):
            raise Unsupported(f"it passes the option `{name}`, which has no rule", "Leave it out")


def as_scalar(x: Traced) -> Traced:
    """NumPy gives a scalar for a result that has no axes."""
    return x if x.ndim else x.in_form(Form.SCALAR)


# Arrays.


def is_array(x: Any) -> bool:
    """An ndarray in the user's program, and not a scalar."""
    return isinstance(x, Traced) and x.form is Form.ARRAY


def is_weak(x: Any) -> bool:
    """A Python int, float or complex, which takes its dtype from the other operands."""
    if isinstance(x, Traced):
        return x.form is Form.PYTHON and x.dtype != bool
    return type(x) in (int, float, complex)


def asarray(x: Any, dtype: Any = None) -> Traced:
    """Like `np.asarray`, except that a scalar keeps its form."""
    dtype = None if dtype is None else np.dtype(dtype)
    if isinstance(x, Traced):
        return x if dtype is None else convert(x, dtype)
    if not any(True for _ in leaves(x)):
        result: Traced = adopt(np.asarray(x, dtype))
        return result
    if type(x) not in (list, tuple):
        raise TypeError(f"a {type(x).__name__} is not an array")
    if dtype is None:
        dtype = np.asarray(substitute(x, Traced.real)).dtype
    parts = [element(item, dtype) for item in x]
    return dense(op("stack", *same_shapes(parts), axis=0))


def element(item: Any, dtype: DType) -> Traced:
    """An item as it is stored in an array of `dtype`."""
    if isinstance(item, Traced) and item.form is Form.SCALAR and not np.can_cast(item.dtype, dtype):
        if dtype.kind in "iu":
            return convert(item.in_form(Form.PYTHON), dtype)  # NumPy checks the range here too
    return asarray(item, dtype)


def dense(x: Traced) -> Traced:
    """A new array in C order: `x` itself where no layout of its operands could give another."""
    return x if x.ndim < 2 else op("copy", x, order="C")


def cast(x: Traced, dtype: DType) -> Traced:
    return x if x.dtype == dtype else op("cast", x, dtype=dtype)


def convert(x: Any, dtype: DType) -> Traced:
    """`x` in `dtype`. A Python number that does not fit an integer type is an error, not a wrap."""
    if type(x) in NUMBERS:
        return current().constant(np.array(x, dtype))
    x = asarray(x)
    if x.form is Form.PYTHON and dtype.kind in "iu" and x.dtype.kind in "iuf" and x.dtype != dtype:
        limits, wide = np.iinfo(dtype), cast(x.in_form(Form.SCALAR), FLOAT64)
        low, high = max(limits.min - 1.0, -(2.0**62)), min(limits.max + 1.0, 2.0**62)
        require((wide > low) & (wide < high), f"a Python number fits in {dtype}")
    if is_weak(x) and dtype.kind in "fc" and x.dtype.kind == "i":
        x = cast(x, FLOAT64)
    return cast(x, dtype)


def require(condition: Traced, reason: str) -> None:
    """A guard for what a rule takes for granted. Other calls are left to NumPy."""
    current().require(condition, reason)


def with_slope_of(value: Traced, smooth: Traced) -> Any:
    """`value`, with the derivatives of `smooth`, which must be finite. It needs a tape."""

    def fixed(x: Traced) -> Traced:
        return op("stop_gradient", x, examples=[x.layout])

    return ufunc(np.add, fixed(value), ufunc(np.subtract, smooth, fixed(smooth)))


def result_type(*operands: Any) -> DType:
    values = [x if is_weak(x) else asarray(x) for x in operands]
    return np.result_type(*(_stand_in(x) for x in values))


def _stand_in(x: Any) -> Any:
    return class_of(x)(0) if is_weak(x) else x.dtype


# Axes and shapes.


def as_dim(size: Any) -> Dim:
    if isinstance(size, Traced) and not size.ndim and size.dtype.kind in "iu":
        return current().dimension(size)
    if type(size) is bool:
        raise TypeError("a bool is not a size")
    return operator.index(size)


def as_shape(shape: Any) -> Shape:
    is_sequence = type(shape) in (list, tuple, range) or (isinstance(shape, Traced) and shape.ndim)
    return tuple(map(as_dim, shape if is_sequence else [shape]))


def not_negative(shape: Shape) -> Shape:
    """Guards the sizes that a caller asks for, since the array's own node may be dead code."""
    if not all(current().at_least(size, 0) for size in shape):
        raise ValueError("a size is negative")
    if not set(current().data_dependent_symbols()).isdisjoint(symbols_in(shape)):
        if not current().at_least(LARGEST_SIZE, product(shape)):
            raise ValueError("the array is too big")
    return shape


def as_axis(axis: Any, ndim: int) -> int:
    return normalize_axis_index(operator.index(axis), ndim)


def as_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    return tuple(as_axis(one, ndim) for one in (axis if type(axis) in (list, tuple) else [axis]))


def with_unit_axes(x: Traced, axes: Sequence[int]) -> Traced:
    key: list[KeyItem] = [whole(dim) for dim in x.shape]
    for axis in sorted(axes):
        key.insert(axis, None)
    return op("index", x, key=tuple(key))


def axis_or_flat(a: Any, axis: Any) -> tuple[Traced, int]:
    """An array and one of its axes. For None that is the only axis of the flattened array."""
    x = asarray(a)
    if axis is not None:
        return x, as_axis(axis, x.ndim)
    return x if x.ndim == 1 else op("reshape", x, shape=(product(x.shape),)), 0


def resized(shape: Shape, axis: int, size: Dim) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def part(x: Traced, axis: int, start: Dim, count: Dim) -> Traced:
    """A stretch of one axis, which the caller knows to lie within it."""
    key = list(map(whole, x.shape))
    key[axis] = (0 if count == 0 else start, 1, count)
    return op("index", x, key=tuple(key))


# Type rules match a symbol only with itself. These put a guard where sizes merely happen to agree.


def with_shape(x: Traced, shape: Shape) -> Traced:
    if x.shape == shape:
        return x
    for mine, wanted in zip(x.shape, shape, strict=True):
        if isinstance(wanted, int) and current().hint(mine) == wanted:
            current().fix(mine)
        elif not current().equal(mine, wanted):
            raise ValueError(f"the shapes {x.shape} and {shape} differ")
    return op("reshape", x, shape=shape)


def same_shapes(parts: Sequence[Traced], *, but: int | None = None) -> list[Traced]:
    """The parts, with one shape apart from the axis `but`."""
    common = [_most_definite(dims) for dims in zip(*(x.shape for x in parts), strict=True)]
    return [
        with_shape(x, tuple(x.shape[i] if i == but else dim for i, dim in enumerate(common)))
        for x in parts
    ]


def _most_definite(dims: Sequence[Dim]) -> Dim:
    return next((dim for dim in dims if isinstance(dim, int)), dims[0])


def broadcastable(operands: Sequence[Traced], core: int = 0) -> list[Traced]:
    """The operands, such that all but their last `core` axes broadcast."""
    if not current().sizes:
        return list(operands)
    shapes, hint = [list(x.shape) for x in operands], current().hint
    for axis in range(-core - 1, -max(map(len, shapes)) - 1, -1):
        present = [shape for shape in shapes if len(shape) >= -axis and shape[axis] != 1]
        dims = [shape[axis] for shape in present]
        longest = [dim for dim in dims if hint(dim) != 1] or dims
        for shape in present:
            shape[axis] = _most_definite(longest) if shape[axis] in longest else 1
    return [with_shape(x, tuple(shape)) for x, shape in zip(operands, shapes, strict=True)]


def broadcast_to(x: Traced, shape: Shape) -> Traced:
    pairs = zip(x.shape, shape[len(shape) - x.ndim :], strict=True)
    fitted = tuple(1 if a == 1 or current().hint(a) != current().hint(b) else b for a, b in pairs)
    return op("broadcast", with_shape(x, fitted), shape=shape)


# Ufuncs.


def ufunc(function: np.ufunc, *operands: Any, dtype: Any = None) -> Any:
    """Choose the loop as NumPy does, cast the operands to it, and record it."""
    values = [x if is_weak(x) else asarray(x) for x in operands]
    if all(map(is_weak, values)):
        values = [asarray(x).in_form(Form.SCALAR) for x in values]
    if function in _COMPARISONS:
        values = _comparable(values)
    kinds = [type(_stand_in(x)) if is_weak(x) else x.dtype for x in values]
    options: Any = {}
    if dtype is not None:
        options["signature"] = (None,) * function.nin + (np.dtype(dtype),) * function.nout
    loop = function.resolve_dtypes((*kinds, *[None] * function.nout), **options)
    inputs = broadcastable([in_c_type(x, kind) for x, kind in zip(values, loop, strict=False)])
    if function is np.power and (simpler := _fixed_power(*inputs)):
        function, inputs = simpler, inputs[:1]
    if UFUNCS.get(function.__name__) is function:
        results = current().node(function.__name__, *inputs)
    else:
        results = current().node("ufunc", *inputs, function=ufunc_attribute(function))
    outputs = tuple(map(as_scalar, results))
    return outputs[0] if function.nout == 1 else outputs


def in_c_type(x: Any, dtype: DType) -> Traced:
    """As `convert`, but it tells equal dtypes apart whose scalars are of different classes."""
    y = convert(x, dtype)
    return y if y.dtype.char == dtype.char else op("cast", y, dtype=dtype)


def _comparable(values: list[Any]) -> list[Any]:
    """NumPy compares an integer array with any Python int, however large, by value."""
    dtype = next(x.dtype for x in values if not is_weak(x))
    if dtype.kind not in "iu":
        return values

    def widen(x: Any) -> Any:
        if not is_weak(x) or type(_stand_in(x)) is not int:
            return x
        fits = type(x) is int and np.iinfo(dtype).min <= x <= np.iinfo(dtype).max
        return convert(x, dtype if fits else INT64).in_form(Form.SCALAR)

    return list(map(widen, values))


def _fixed_power(base: Traced, exponent: Traced) -> np.ufunc | None:
    """The shortcuts that NumPy's loops take for a scalar exponent."""
    if not exponent.fixed or exponent.ndim or base.dtype.kind == "c" or base.dtype == np.float16:
        return None
    shortcuts: dict[float, np.ufunc] = {2: np.square, 1: np.positive}
    if base.dtype.kind == "f":
        shortcuts |= {0.5: np.sqrt, -1: np.reciprocal}
    return shortcuts.get(exponent.example.item())


def where(condition: Any, yes: Any, no: Any) -> Traced:
    dtype = result_type(yes, no)
    mask = cast(asarray(condition), BOOL)
    return op("where", *broadcastable([mask, convert(yes, dtype), convert(no, dtype)]))


def suits_numpy(elements: int, *arrays: Traced) -> bool:
    """Whether one is so large that NumPy's own routine beats its ops, and nothing needs those."""
    recorder = current()
    is_inside = recorder.region or recorder.loop_depth or recorder.is_speculating
    is_free = recorder.only_runs and not is_inside
    return is_free and any(x.layout.size >= elements and not x.fixed for x in arrays)


def leave_to_numpy_from(elements: int, *arrays: Traced) -> None:
    if suits_numpy(elements, *arrays):
        raise Unsupported("NumPy's own routine is faster")


def leave_to_python_from(elements: int, x: Traced, name: str) -> None:
    """For a method that no op can do as well. The code around it is compiled in segments."""
    if current().budget.may_split and suits_numpy(elements, x):
        raise Unknown(f"NumPy's own {name} is faster")
