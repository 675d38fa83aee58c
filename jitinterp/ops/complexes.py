"""Ops for complex numbers: taking them apart, putting them together, and Fourier transforms."""

from typing import Any

import numpy as np

from jitinterp_ir import Array, Dim, Opaque, TensorType

from .registry import (
    Function,
    Kind,
    Op,
    broadcast_shapes,
    check_axis,
    check_same_dtype,
    define,
    is_dim,
    require,
)

TRANSFORMS = ("fft", "ifft", "rfft", "irfft")
LONG_TRANSFORM = 2048  # points, from which working out the tables costs more than a call of SciPy


def _real_dtype(x: TensorType) -> np.dtype[Any]:
    return np.dtype(f"f{x.dtype.itemsize // 2}") if x.dtype.kind == "c" else x.dtype


def _infer_complex(real: TensorType, imaginary: TensorType, /) -> TensorType:
    """`real + 1j * imaginary`, with none of the NaNs that an infinity would make in that."""
    check_same_dtype([real, imaginary])
    require(real.dtype in (np.float32, np.float64), f"takes f32 or f64, not {real}")
    shape = broadcast_shapes(real.shape, imaginary.shape)
    return TensorType(np.result_type(real.dtype, 1j), shape)


def _complex(real: Array, imaginary: Array) -> Array:
    dtypes = [None, None, np.result_type(real.dtype, 1j)]
    result = np.nditer([real, imaginary, None], ["zerosize_ok"], op_dtypes=dtypes).operands[-1]
    result.real, result.imag = real, imaginary
    return result


def _infer_component(z: TensorType, /, *, imaginary: bool) -> TensorType:
    """As `part`, but a new array and not a view, so that a kernel can hold it."""
    require(z.dtype.kind == "c" and type(imaginary) is bool, "takes a complex array and a bool")
    return TensorType(_real_dtype(z), z.shape)


def _component(*, imaginary: bool) -> Function:
    return lambda z: np.positive(np.imag(z) if imaginary else np.real(z))


def transform_routine(kind: str, *, is_odd: bool) -> np.ufunc:
    """NumPy's own generalised ufunc. It reads the number of points off its output."""
    name = kind if kind != "rfft" else "rfft_n_odd" if is_odd else "rfft_n_even"
    routine: np.ufunc = getattr(np.fft._pocketfft_umath, name)  # type: ignore[attr-defined]
    return routine


def _infer_fft(
    x: TensorType,
    factor: TensorType,
    /,
    *,
    kind: str,
    axis: int,
    points: Dim,
    in_scipy: Opaque | None = None,
) -> TensorType:
    """A transform of `points` points along one axis, with no normalisation but `factor`.

    The axis is first cut short or padded with zeros. It must not be empty.
    `in_scipy(x, points, axis)` gives the same, apart from last bits, and keeps its tables.
    """
    require(type(kind) is str and kind in TRANSFORMS, f"the kind must be one of {TRANSFORMS}")
    check_axis(axis, x.ndim)
    require(is_dim(points) and not (type(points) is int and points < 1), "needs a point at least")
    real = _real_dtype(x)
    is_right = real in (np.float32, np.float64) and (x.dtype == real) == (kind == "rfft")
    require(is_right, f"{kind} does not take {x}")
    require(factor == TensorType(real, ()), f"the factor must be a scalar of {real}")
    length = points // 2 + 1 if kind == "rfft" else points
    dtype = real if kind == "irfft" else np.result_type(real, 1j)
    return TensorType(dtype, (*x.shape[:axis], length, *x.shape[axis + 1 :]))


def _fft(*, kind: str, axis: int, points: int, in_scipy: object = None) -> Function:
    def fft(x: Array, factor: Array) -> Array:
        if points < 1 or not x.shape[axis]:
            raise ValueError("a transform needs at least one point")
        types = (TensorType(a.dtype, a.shape) for a in (x, factor))
        result = _infer_fft(*types, kind=kind, axis=axis, points=points)
        out = np.empty_like(x, result.dtype, shape=result.shape)  # type: ignore[arg-type]
        transform_routine(kind, is_odd=points % 2 == 1)(x, factor, axes=[axis, (), axis], out=out)
        return out

    return fft


define(Op("complex", Kind.POINTWISE, _infer_complex, lambda: _complex))
define(Op("component", Kind.POINTWISE, _infer_component, _component))
define(Op("fft", Kind.OTHER, _infer_fft, _fft))
