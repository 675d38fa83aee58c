"""Signs, exponents and remainders of floats. Opset 18 cannot read a float's bits."""

import math

import numpy as np

from jitinterp_ir import DType

from .program import FLOAT64, Tensor, where

LOG_2 = math.log(2)


def is_finite(x: Tensor) -> Tensor:
    return abs(x) < math.inf


def is_infinite(x: Tensor) -> Tensor:
    return abs(x).equals(math.inf)


def signbit(x: Tensor) -> Tensor:
    """The sign of a NaN cannot be seen, so it counts as positive."""
    return (x < 0) | (1 / x < 0)


def copysign(x: Tensor, sign: Tensor) -> Tensor:
    return abs(x) * where(signbit(sign), -1, x.program.constant(1, x.dtype))


def trunc(x: Tensor) -> Tensor:
    return where(x < 0, x.op("Ceil"), x.op("Floor"))


def clamp(x: Tensor, low: float, high: float) -> Tensor:
    return x.op("Clip", low, high)


def exp2(x: Tensor) -> Tensor:
    return x.program.op("Pow", 2, x)


def _scale(x: Tensor, n: Tensor) -> Tensor:
    """x * 2**n, where 2**n may be no float though its two halves are."""
    half = (n * 0.5).op("Floor")
    return x * exp2(half) * exp2(n - half)


def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    """Both parts are float64."""
    x = x.cast(FLOAT64)
    is_regular = is_finite(x) & ~x.equals(0)
    guess = where(is_regular, (abs(x).op("Log") / LOG_2).op("Floor") + 1, 0)
    size = abs(_scale(x, -guess))
    n = where(is_regular, guess + (size >= 1).cast(FLOAT64) - (size < 0.5).cast(FLOAT64), 0)
    return _scale(x, -n), n


def ldexp(x: Tensor, n: Tensor) -> Tensor:
    """Starting from the fraction, only the last product rounds."""
    fraction, exponent = frexp(x)
    return _scale(fraction, clamp(exponent + n.cast(FLOAT64), -1100, 1100))


def _gap(x: Tensor, dtype: DType, inwards: Tensor) -> Tensor:
    """The distance to the next float of `dtype`: towards zero where `inwards`, or else away."""
    info = np.finfo(dtype)
    fraction, n = frexp(x)
    n = n - (inwards & abs(fraction).equals(0.5)).cast(FLOAT64) - (info.nmant + 1)
    lowest = info.minexp - info.nmant
    return exp2(where(x.equals(0) | (n < lowest), lowest, n))


def nextafter(x: Tensor, target: Tensor) -> Tensor:
    dtype, x, target = x.dtype, x.cast(FLOAT64), target.cast(FLOAT64)
    up = target > x
    moved = x + _gap(x, dtype, up ^ (x > 0)) * where(up, 1, -1)
    moved = where(is_infinite(x), float(np.finfo(dtype).max), moved)
    moved = where(x.equals(0), moved, copysign(moved, x))
    # Of two zeros, the float16 loop of NumPy before 2.5 gives x.
    same = target if np.signbit(np.nextafter(dtype.type(0.0), dtype.type(-0.0))) else x
    return where(x.equals(target), same, where(target.is_nan(), math.nan, moved))


def spacing(x: Tensor) -> Tensor:
    dtype, x = x.dtype, x.cast(FLOAT64)
    if dtype.itemsize == 2:  # NumPy's float16 loop steps upwards, and the others outwards
        step = _gap(x, dtype, x < 0)
        step = where(x.equals(float(np.finfo(dtype).max)), math.inf, step)
    else:
        step = _gap(x, dtype, x.program.constant(False))
        step = where(abs(x).equals(float(np.finfo(dtype).max)), math.inf, step)
        step = step * where(x < 0, -1, 1)
    return where(is_finite(x), step, math.nan)


def modf(x: Tensor) -> tuple[Tensor, Tensor]:
    whole = trunc(x)
    return copysign(where(is_infinite(x), 0, x - whole), x), whole


def floor_divmod(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The quotient comes from the exact remainder, as in NumPy: `1 // 0.1` is 9."""
    rest = a.op("Mod", b, fmod=1)
    wraps = ~rest.equals(0) & ((b < 0) ^ (rest < 0))
    near = (a - rest) / b - wraps.cast(a.dtype)
    floor = near.op("Floor")
    quotient = floor + (near - floor > 0.5).cast(a.dtype)
    quotient = where(b.equals(0), a / b, where(near.equals(0), copysign(near, a / b), quotient))
    return quotient, where(rest.equals(0), copysign(rest, b), where(wraps, rest + b, rest))


def to_half(x: Tensor) -> Tensor:
    """Rounds float64 to float16's precision. A Cast alone would round twice, through float32."""
    unit = _gap(x, np.dtype(np.float16), x.program.constant(False))
    return (x / unit).op("Round") * unit
