"""`np.fft`'s transforms. Each is a series of the `fft` op, in NumPy's order and precision."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitinterp_ir import Dim, DType

from ...ops.complexes import transform_routine
from ...tracing.recording.recorder import current
from ...tracing.recording.rules import rule
from ...tracing.recording.traced import Traced
from ...tracing.stops import Unsupported
from ..core import as_axis, as_dim, asarray, cast, convert, only_default, op, ufunc

# One transform along one axis: `step(kind, x, points, axis, norm)`.
Step = Callable[[str, Traced, Dim, int, Any], Traced]

_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def normalisation(kind: str, points: Dim, norm: Any, dtype: DType) -> Traced | None:
    """The factor of a transform, or None if that is 1."""
    if norm not in _OPPOSITE:
        raise ValueError(f"{norm!r} is not a norm")
    norm = _OPPOSITE[norm] if kind.startswith("i") else norm
    if norm in (None, "backward"):
        return None
    count = convert(current().size(points), dtype)
    return op("reciprocal", op("sqrt", count) if norm == "ortho" else count)


def check_points(x: Traced, points: Dim, axis: int) -> None:
    if not (current().at_least(points, 1) and current().at_least(x.shape[axis], 1)):
        raise Unsupported("it transforms an empty axis")


def _numpy_step(kind: str, x: Traced, points: Dim, axis: int, norm: Any) -> Traced:
    """NumPy picks the precision by the factor's type too, and a plain 1 counts as a float64."""
    check_points(x, points, axis)
    real = np.result_type(np.empty(0, x.dtype).real.dtype, 1.0)
    factor = normalisation(kind, points, norm, real)
    given = (x.dtype, int if factor is None else real, None)
    loop = transform_routine(kind, is_odd=False).resolve_dtypes(given)
    factor = convert(1 if factor is None else factor, loop[1])
    result = op("fft", cast(x, loop[0]), factor, kind=kind, axis=axis, points=points)
    return cast(result, real if kind == "irfft" else np.result_type(x.dtype, 1j))


def along_one_axis(step: Step, name: str, a: Any, n: Any, axis: Any, norm: Any) -> Traced:
    x = asarray(a)
    axis = as_axis(axis, x.ndim)
    is_from_half = name in ("irfft", "hfft")
    points = as_dim(n) if n is not None else 2 * (x.shape[axis] - 1) if is_from_half else None
    points = x.shape[axis] if points is None else points
    if name == "hfft":
        return step("irfft", _conjugate(x), points, axis, _OPPOSITE[norm])
    if name == "ihfft":
        return _conjugate(step("rfft", x, points, axis, _OPPOSITE[norm]))
    return step(name, x, points, axis, norm)


def _conjugate(x: Traced) -> Traced:
    return ufunc(np.conjugate, x) if x.dtype.kind == "c" else x


def along_axes(step: Step, name: str, x: Traced, s: Any, axes: Sequence[Any], norm: Any) -> Traced:
    """`name` is that of the transform along the last of the axes."""
    axes = [as_axis(axis, x.ndim) for axis in axes]
    sizes = [x.shape[axis] for axis in axes]
    if s is not None:
        pairs = zip(map(as_dim, s), sizes, strict=True)
        sizes = [whole if given == -1 else given for given, whole in pairs]
    elif name == "irfft":
        sizes[-1] = 2 * (sizes[-1] - 1)
    other = "ifft" if name.startswith("i") else "fft"
    steps = [(other, *pair) for pair in zip(sizes[:-1], axes[:-1], strict=True)]
    steps.append((name, sizes[-1], axes[-1]))
    for kind, points, axis in steps if name == "irfft" else reversed(steps):
        x = step(kind, x, points, axis, norm)
    return x


def _define_one_axis(name: str) -> None:
    @rule(getattr(np.fft, name))
    def record(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Traced:
        only_default(out=out)
        return along_one_axis(_numpy_step, name, a, n, axis, norm)


def _define_many_axes(name: str, suffix: str, usual: tuple[int, int] | None) -> None:
    @rule(getattr(np.fft, name + suffix))
    def record(a: Any, s: Any = None, axes: Any = usual, norm: Any = None, out: Any = None) -> Any:
        only_default(out=out)
        x = asarray(a)
        if s is not None and (axes is None or any(size is None for size in s)):
            raise Unsupported(f"it calls np.fft.{name}{suffix} in a way that NumPy warns of")
        return along_axes(_numpy_step, name, x, s, range(x.ndim) if axes is None else axes, norm)


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    _define_one_axis(_name)
for _name in ("fft", "ifft", "rfft", "irfft"):
    _define_many_axes(_name, "2", (-2, -1))
    _define_many_axes(_name, "n", None)
