"""Complex numbers and Fourier transforms.

Inside a backward pass, the cotangent of `z = x + iy` is `dL/dx - 1j * dL/dy`, so that `dL` is the
real part of `cotangent * dz`. The rule of a holomorphic op is then the same as for real numbers.
What the user gives and gets is the conjugate of that, the direction of steepest ascent.
"""

from jitinterp_ir import Dim

from ...ops.selection import INT64
from ..table import ON_COMPLEXES, Contribution, derivative
from ..terms import Term

ON_COMPLEXES.update(
    """add subtract negative positive multiply divide reciprocal square sqrt power float_power exp
    exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh
    arctanh conjugate absolute chain copy broadcast cast where index split reshape transpose
    diagonal concatenate stack gather compress write sum prod accumulate correlate matmul solve
    cond while scan custom_gradient part component fft""".split()  # noqa: SIM905
)


@derivative("part", "component")
def _part(g: Term, y: Term, z: Term, *, imaginary: bool) -> list[Term]:
    return [g.emitter.op("complex", 0, -g) if imaginary else g.cast(z.dtype)]


@derivative("complex")
def _complex(g: Term, y: Term, real: Term, imaginary: Term) -> list[Term]:
    return [g.real, -g.imag]


@derivative("fft")
def _fft(
    g: Term, y: Term, x: Term, factor: Term, *, kind: str, axis: int, points: Dim
) -> list[Contribution]:
    """The matrix of a transform is symmetric. A half spectrum stands for its mirror image too."""

    def transform(kind: str, signal: Term) -> Term:
        return signal.op("fft", factor, kind=kind, axis=axis, points=points)

    if kind == "rfft":
        found = transform("irfft", _scaled_if_mirrored(g.conjugate(), 0.5, axis, points))
    elif kind == "irfft":
        found = _scaled_if_mirrored(transform("rfft", g).conjugate(), 2, axis, points)
    else:
        found = transform(kind, g)
    return [_resized(found, axis, x.shape[axis]), None]


def _scaled_if_mirrored(half: Term, scale: float, axis: int, points: Dim) -> Term:
    """Every frequency has a mirror image but 0 and, for an even number of points, the last."""
    emitter, real = half.emitter, half.real.dtype
    frequencies = emitter.iota(half.shape[axis]).expand(*range(1, half.ndim - axis))
    is_alone = frequencies.equals(0) | (frequencies * 2).equals(emitter.size(points, INT64))
    weights = is_alone.where(1, emitter.constant(scale, real))
    return half * weights.cast(half.dtype)


def _resized(x: Term, axis: int, size: Dim) -> Term:
    """Cut short, or padded with zeros."""
    missing = size - x.shape[axis]
    if not isinstance(missing, int):
        return x.pad(axis, 0, size).along(axis, (0, 1, size))
    return x.pad(axis, 0, missing) if missing > 0 else x.along(axis, (0, 1, size))
