"""`scipy.fft`'s transforms, by the routines of `np.fft`. SciPy keeps single precision single."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from jitinterp_ir import Dim, Opaque

from ...ops.complexes import LONG_TRANSFORM
from ...tracing.recording.recorder import current
from ...tracing.recording.rules import FOUND_LATE, Rule
from ...tracing.recording.traced import Traced
from ...tracing.stops import Unsupported
from ..core import asarray, cast, convert, dense, only_default, op, suits_numpy
from ..numpy.transforms import along_axes, along_one_axis, check_points, normalisation
from .core import check_version

_NAMES = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")


def _step(kind: str, x: Traced, points: Dim, axis: int, norm: Any) -> Traced:
    check_points(x, points, axis)
    if x.dtype.kind not in "fc":
        x = cast(x, np.dtype(float))
    x = cast(x, np.promote_types(x.dtype, np.float32 if kind == "rfft" else np.complex64))
    real = np.finfo(x.dtype).dtype
    factor = normalisation(kind, points, norm, real)
    factor = convert(1 if factor is None else factor, real)
    own = partial(getattr(sys.modules["scipy.fft"], kind), norm=norm)
    is_long = suits_numpy(LONG_TRANSFORM, x)
    attrs = {"in_scipy": Opaque(f"scipy.fft.{kind}", own)} if is_long else {}
    return op("fft", x, factor, kind=kind, axis=axis, points=points, **attrs)


def _operand(x: Any, overwrite_x: Any, workers: Any, plan: Any) -> Traced:
    """The result is in C order. `workers` matters only in whether SciPy raises."""
    check_version()
    only_default(overwrite_x=overwrite_x, plan=plan)
    if _has_other_backend():
        raise Unsupported("it calls scipy.fft with a backend that is not SciPy's own")
    current().concrete(workers)
    return dense(asarray(x))


def _one_axis(name: str) -> Callable[..., Traced]:
    def record(
        x: Any,
        n: Any = None,
        axis: Any = -1,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
        *,
        plan: Any = None,
    ) -> Traced:
        return along_one_axis(_step, name, _operand(x, overwrite_x, workers, plan), n, axis, norm)

    return record


def _many_axes(name: str, usual: tuple[int, int] | None) -> Callable[..., Traced]:
    def record(
        x: Any,
        s: Any = None,
        axes: Any = usual,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
        *,
        plan: Any = None,
    ) -> Traced:
        array = _operand(x, overwrite_x, workers, plan)
        s, axes = ([item] if type(item) is int else item for item in (s, axes))
        axes = range(-(array.ndim if s is None else len(s)), 0) if axes is None else axes
        return along_axes(_step, name, array, s, axes, norm)

    return record


_RECORDS = {name: _one_axis(name) for name in _NAMES}
_RECORDS |= {f"{name}2": _many_axes(name, (-2, -1)) for name in _NAMES[:4]}
_RECORDS |= {f"{name}n": _many_axes(name, None) for name in _NAMES[:4]}


def _has_other_backend() -> bool:
    """A backend is trusted to compute the same transform, so this is not asked again later."""
    try:
        state = sys.modules["scipy._lib.uarray"].get_state()._pickle()
        (backend, *_), registered, _ = state[0]["numpy.scipy.fft"]
    except (AttributeError, LookupError, TypeError, ValueError):  # a SciPy that is built otherwise
        return True
    is_local = any(any(lists) for lists in state[1].values())
    return bool(is_local or registered or backend.__module__ != "scipy.fft._backend")


def _rule_of(function: Any) -> Rule | None:
    name = getattr(function, "__name__", "")
    public = getattr(sys.modules.get("scipy.fft"), name, None) if name in _RECORDS else None
    return Rule(function, _RECORDS[name]) if id(public) == id(function) else None


FOUND_LATE["uarray", "_Function"] = _rule_of
