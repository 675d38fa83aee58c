"""One or more rows for each supported function: its public name, a call, and the arguments.

Every argument is made by a function of a `Source`, which sets the size, the dtype and the kind of
values. So a row serves any test that needs a typical call.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.spatial
import scipy.stats
from numpy import linalg as la

from jitinterp.ops import UFUNCS

AWKWARD = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, 1.0, -2.0, 0.5, 0.5]


@dataclass
class Source:
    n: int = 4
    seed: int = 0
    dtype: type = np.float64
    awkward: bool = False  # NaNs, infinities, signed zeros and ties

    def __post_init__(self):
        self.random = np.random.default_rng(self.seed)

    def array(self, *shape):
        if self.awkward:
            return self.random.choice(AWKWARD, shape).astype(self.dtype)
        values = self.random.standard_normal(shape)
        if np.dtype(self.dtype).kind == "c":
            values = values + 1j * self.random.standard_normal(shape)
        return (values * (4 if np.dtype(self.dtype).kind == "i" else 1)).astype(self.dtype)


class Case(NamedTuple):
    name: str
    function: Callable
    makers: tuple[Callable, ...]

    def arguments(self, source=None):
        source = source or Source()
        return tuple(make(source) for make in self.makers)


def vector(s):
    return s.array(s.n)


def matrix(s):
    return s.array(s.n, 3)


def wide(s):
    return s.array(3, s.n)


def cube(s):
    return s.array(2, s.n, 3)


def triple(s):
    return s.array(3)


def square(s):
    return s.array(s.n, s.n)


def definite(s):
    """Symmetric and well conditioned."""
    a = square(s)
    return a @ a.conj().T + (4 * np.eye(s.n)).astype(a.dtype)


def stacked(s):
    return np.stack([definite(s), definite(s)])


def ascending(s):
    return np.sort(vector(s))


def fraction(s):
    """Between 0 and 1, which is in the domain of most functions."""
    return vector(s) if s.awkward else s.random.uniform(0.1, 0.9, s.n)


def complexes(s):
    return s.random.standard_normal(s.n) + 1j * s.random.standard_normal(s.n)


def indices(s):
    return s.random.integers(0, max(s.n, 1), s.n)


def positions(s):
    return np.arange(s.n)


def digits(s):
    return s.random.integers(0, 3, s.n)


def mask(s):
    return s.random.random(s.n) < 0.6


def number(s):
    return float(s.random.uniform(0.1, 0.9))


def size(s):
    return s.n


CASES: list[Case] = []


def public(name):
    """The function that a name such as `np.linalg.inv` or `ndarray.sum` stands for."""
    owner, _, path = name.partition(".")
    if owner == "ndarray":
        return lambda x, *args, **kwargs: getattr(x, path)(*args, **kwargs)
    return operator.attrgetter(path)(
        {"np": np, "math": math, "scipy": scipy, "ufunc": np.ufunc}[owner]
    )


def case(name, function, *makers):
    CASES.append(Case(name, function, makers))


def each(names, call, *makers):
    """A row for each name, where `call` takes the function before the arguments.

    Names are in NumPy unless they say otherwise. A star adds the array method of the same name.
    """
    for name in names.split():
        full = (
            name
            if name.startswith(("ndarray.", "math.", "scipy."))
            else f"np.{name.removesuffix('*')}"
        )
        case(full, _bound(call, public(full)), *makers)
        if name.endswith("*"):
            each(f"ndarray.{name[:-1]}", call, *makers)


def _bound(call, function):
    return lambda *args: call(function, *args)


def plain(names, *makers):
    each(names, lambda f, *args: f(*args), *makers)


# Ufuncs and other pointwise functions.

for _name, _ufunc in UFUNCS.items():
    if _name not in ("clip", "ldexp"):
        plain(_name, *[fraction if "d" in "".join(_ufunc.types) else indices] * _ufunc.nin)
plain("ldexp", vector, digits)
case("np.add", lambda x, y: np.add(x, y, out=x), vector, vector)
case("ufunc.outer", lambda x, y: np.subtract.outer(x, y), matrix, vector)
case("ufunc.reduce", lambda x: (np.add.reduce(x), np.maximum.reduce(x, 1)), matrix)
case("ufunc.accumulate", lambda x: (np.maximum.accumulate(x), np.add.accumulate(x, 1)), matrix)
case("ufunc.at", lambda x, i, y: np.add.at(x, i, y), vector, indices, vector)
plain("where", mask, vector, number)
plain("where", matrix)
each("clip*", lambda f, x: f(x, -1, 1), matrix)
each("astype*", lambda f, x: f(x, np.float32), fraction)
plain("real imag angle isreal iscomplex ndarray.conj ndarray.conjugate", complexes)
plain("sinc nan_to_num isposinf isneginf round* angle", vector)
each("round* around", lambda f, x: (f(x, 2), f(x * 100, -1)), fraction)
each("nan_to_num", lambda f, x, v: f(x, nan=v, posinf=9), vector, number)
plain("isclose allclose array_equal", vector, vector)
each("isclose allclose", lambda f, x: (f(x, x + 1e-9), f(x, 1), f(x, x, equal_nan=True)), vector)
each("array_equal", lambda f, x: (f(x, x), f(x, x, True), f(x, x[1:])), vector)
plain("bool int8 int16 int32 int64 uint8 uint16 uint32 uint64", digits)
plain("float16 float32 float64 complex64 complex128", digits)

# `math`.

plain(
    """math.acos math.asin math.asinh math.atan math.atanh math.cbrt math.ceil math.cos math.cosh
    math.degrees math.exp math.exp2 math.expm1 math.fabs math.floor math.isfinite math.isinf
    math.isnan math.log math.log10 math.log1p math.log2 math.radians math.sin math.sinh math.sqrt
    math.tan math.tanh math.trunc""",
    number,
)
case("math.acosh", lambda x: math.acosh(1 + x), number)
plain("math.atan2 math.copysign math.fmod math.hypot math.pow", number, number)

# Creation.

plain("array asarray asanyarray ascontiguousarray asfortranarray copy*", matrix)
case("np.array", lambda x, v: np.array([[v, 1], [x.sum(), 2]], order="F"), vector, number)
each("copy*", lambda f, x: f(x, "F").ravel("K"), matrix)
plain("zeros ones arange eye identity tri diag_indices tril_indices triu_indices", size)
each("zeros ones", lambda f, n: f((n, 2), np.int32, order="F"), size)
case("np.empty", lambda n: np.empty(n) * 0 == 2, size)
case("np.empty_like", lambda x: np.empty_like(x) * 0 == 2, matrix)
plain("zeros_like ones_like", matrix)
plain("full", size, number)
plain("full_like", matrix, number)
case("np.arange", lambda x: x * np.arange(len(x)) + np.arange(len(x), 0, -1), vector)
case("np.arange", lambda n: (np.arange(1, n, 2, float), np.arange(n, dtype=np.int32)), size)
case("np.arange", lambda a, step: np.arange(a, 3, step), number, number)
plain("linspace logspace geomspace", number, number, size)
case("np.linspace", lambda t, n: np.linspace(0, 9 * t, n, False, dtype=int), number, size)
each("eye tri", lambda f, n: f(n, 3, -1, np.int8), size)
case("np.indices", lambda n: np.indices((n, 2)), size)
plain("meshgrid", vector, triple)
case("np.meshgrid", lambda x, y: np.meshgrid(x, y, x, indexing="ij", sparse=True), vector, triple)
plain("tril triu diag diagflat diagonal* trace*", matrix)
each("tril triu diag", lambda f, x: (f(x, 1), f(x, -2)), vector)
each("diagonal* trace*", lambda f, x: (f(x, 1, 2, 1), f(x[0, ::2].T, -1) if x.size else 0), cube)
plain("linalg.diagonal linalg.trace", cube)
plain("vander", triple)
case("np.vander", lambda x: np.vander(x, 3, increasing=True), vector)

# Types and shapes.

plain("shape ndim size isscalar iscomplexobj isrealobj iterable result_type isfortran", matrix)
case("np.can_cast", lambda x: np.can_cast(x.dtype, np.float32), vector)
case("np.dtype", lambda x: x.astype(np.dtype("f4")), digits)
case("np.finfo", lambda x: x + np.finfo(float).eps, vector)
case("np.iinfo", lambda x: x + np.iinfo(np.int8).max, vector)
case("np.issubdtype", lambda x: np.issubdtype(x.dtype, np.floating), vector)
case("np.isdtype", lambda x: np.isdtype(x.dtype, "real floating"), vector)
case("np.promote_types", lambda x: x.astype(np.promote_types(x.dtype, "f4")), vector)
case("np.broadcast_shapes", lambda x: np.broadcast_shapes(x.shape, (2, 1)), triple)
each("reshape*", lambda f, x: (f(x, -1), f(x, (3, -1), order="F"), f(x.T, -1, order="A")), matrix)
each("ravel* ndarray.flatten", lambda f, x: [f(x.transpose(1, 2, 0), o) for o in "CFAK"], cube)
plain("transpose* matrix_transpose linalg.matrix_transpose flip fliplr flipud", cube)
each("swapaxes* moveaxis rollaxis", lambda f, x: (f(x, 2, 0), f(x, 0, -1)), cube)
case("np.rot90", lambda x: [np.rot90(x, k, (2, 1)) for k in range(-1, 3)], cube)
case("np.expand_dims", lambda x: np.expand_dims(x, (0, -1)), matrix)
each("squeeze*", lambda f, x: f(x[None], 0), matrix)
plain("atleast_1d atleast_2d atleast_3d", vector)
case("np.broadcast_to", lambda x: np.broadcast_to(x, (2, len(x))), vector)
plain("broadcast_arrays", matrix, triple)
plain("unstack ndarray.tolist", cube)
case("ndarray.item", lambda x: x[0].item(), triple)

# Joining, splitting and rearranging.

each("concatenate stack hstack vstack dstack column_stack", lambda f, *a: f(a), matrix, matrix)
plain("append", matrix, vector)
case("np.r_", lambda x, v: (np.r_[0, x, v], np.r_[1:4, x], np.r_[0:v:3j]), vector, number)
case("np.c_", lambda x, y: (np.c_[x, y], np.c_[y, y]), matrix, vector)
case("np.block", lambda a, x: np.block([[a, x[:, None]], [x, 1]]), square, vector)
each("split array_split hsplit vsplit dsplit", lambda f, x: f(x, [1]), cube)
each("tile", lambda f, x: (f(x, 2), f(x, (2, 1, 3))), matrix)
each("repeat*", lambda f, x: (f(x, 2), f(x, 3, axis=0)), matrix)
plain("repeat", vector, digits)
each("roll", lambda f, x: (f(x, 1), f(x, -1, 0), f(x, (5, -7), (0, 1)), f(x, 2, (0, 1))), matrix)
plain("roll", vector, lambda s: 3 * s.seed - 4)
case("np.pad", lambda x: np.pad(x, ((1, 2), (0, 1)), constant_values=(7, 8)), matrix)
for _mode in ("edge", "wrap", "reflect", "symmetric"):
    each("pad", lambda f, x, mode=_mode: f(x, (1, 2), mode), matrix)
each("delete", lambda f, x: (f(x, 1, 1), f(x, -1)), matrix)
each("insert", lambda f, x, v: (f(x, 1, v, 1), f(x, 0, 5), f(x, len(x), 2, 0)), matrix, vector)

# Picking elements, and writing to them.

plain("take*", matrix, indices)
each("take", lambda f, x, i: [f(x, i - 1, 1, mode=m) for m in ("wrap", "clip")], matrix, indices)
case("np.take", lambda x: np.take(x, -1, axis=1), matrix)
case("np.take_along_axis", lambda x, i: np.take_along_axis(x, i[:, None], 1), matrix, digits)
each("nonzero* flatnonzero argwhere", lambda f, x: f(x > 0), matrix)
case("np.compress", lambda m, x: np.compress(m, x, 1), mask, wide)
case("ndarray.compress", lambda m, x: x.compress(m), mask, vector)
case("np.s_", lambda x: x[np.s_[1:, ::2]], matrix)
case("np.ix_", lambda a, i, m: a[np.ix_(i, m)], square, indices, mask)
plain("extract", mask, vector)
case("np.select", lambda x: np.select([x < 0, x < 1], [-x, 2], 3), vector)
each("choose*", lambda f, i, x: f(i, [x, 1, -x]), digits, vector)
case("np.unravel_index", lambda i, x: np.unravel_index(i, x.shape), indices, wide)
plain("put*", matrix, indices, vector)
case("np.place", lambda x, m, v: np.place(x, m, v), vector, mask, triple)
plain("putmask", vector, mask, vector)
case("np.put_along_axis", lambda x, i: np.put_along_axis(x, i[:, None], 7, 1), matrix, digits)
each("fill_diagonal ndarray.fill", lambda f, x: f(x, 2), matrix)
plain("fill_diagonal", square, vector)
plain("copyto", matrix, triple)

# Reductions.

each(
    """sum* prod* max* min* amax amin any* all* mean* var* std* ptp average count_nonzero argmax*
    argmin* nansum nanprod nanmax nanmin nanmean nanvar nanstd nanargmax nanargmin""",
    lambda f, x: (f(x), f(x, 0), f(x, axis=-1, keepdims=True)),
    matrix,
)
each("sum prod max min", lambda f, x: (f(x, 0, initial=1), f(x, initial=2, where=x > 0)), matrix)
each("any all", lambda f, x: f(x > 1, 1, where=x > 0), matrix)
each("var nanvar", lambda f, x: f(x, 1, ddof=2), matrix)
case("np.average", lambda x, w: np.average(x, 0, w), matrix, fraction)
each("cumsum* cumprod* nancumsum nancumprod", lambda f, x: (f(x), f(x, 0), f(x.T, -1)), matrix)
each("cumulative_sum cumulative_prod", lambda f, x: f(x, axis=0, include_initial=True), matrix)

# Sorting, searching and calculus.

each("sort argsort*", lambda f, x: (f(x), f(x, None), f(x, 0, kind="stable")), matrix)
case("ndarray.sort", lambda x: x[:, 1:].sort(0), matrix)
each("searchsorted*", lambda f, a, v: (f(a, v), f(a, 0.5, side="right")), ascending, matrix)
plain("interp", matrix, ascending, vector)
case("np.interp", lambda v, xp, fp: np.interp(v, xp, fp, -1, 2), number, ascending, vector)
each("diff", lambda f, x: (f(x), f(x, 2, 0), f(x > 0), f(x, prepend=0, append=x)), matrix)
plain("ediff1d gradient trapezoid", matrix)
case("np.gradient", lambda x, h: np.gradient(x, h, axis=0, edge_order=2), matrix, number)
case("np.trapezoid", lambda y, x: np.trapezoid(y, x, axis=0), matrix, vector)
plain("polyval", triple, vector)
each("digitize", lambda f, x, bins: (f(x, bins), f(x, bins, True)), vector, ascending)
for _mode in ("full", "same", "valid"):
    each("convolve correlate", lambda f, x, m=_mode: (f(x, x[1:], m), f(x[:2], x, m)), vector)
each("fft.fftshift fft.ifftshift", lambda f, x: (f(x), f(x, 1)), matrix)
plain("fft.fftfreq fft.rfftfreq", size, number)
each("cov corrcoef", lambda f, x: (f(x), f(x, rowvar=False), f(x.T[0]), f(x.T[0], x.T[1])), matrix)
case("np.cov", lambda x: np.cov(x, x[:, 0], False, ddof=0), matrix)

# Products and linear algebra.

plain("matmul linalg.matmul dot*", matrix, wide)
plain("dot", square, cube)
plain("outer linalg.outer inner vdot", vector, vector)
plain("inner vecdot linalg.vecdot cross linalg.cross kron", cube, matrix)
plain("matvec", cube, triple)
plain("vecmat", vector, cube)
plain("tensordot linalg.tensordot", cube, matrix)
case("np.tensordot", lambda a, b: np.tensordot(a, b, ([2, 1], [0, 1])), cube, wide)
for _subscripts, *_makers in [
    ("ij,jk->ik", matrix, wide),
    ("bij,bik->bkj", cube, cube),
    ("ij,ij->i", matrix, matrix),
    ("...j,j", cube, triple),
    ("i,j", vector, triple),
    ("ij,jk,k->", matrix, wide, vector),
    ("ii", square),
    ("bii->ib", stacked),
    ("ba", matrix),
    ("ij,ij->j", matrix, lambda s: s.array(1, 3)),
]:
    each("einsum", lambda f, *arrays, text=_subscripts: f(text, *arrays), *_makers)
plain("linalg.solve", definite, matrix)
plain("linalg.inv linalg.det linalg.slogdet linalg.cholesky", stacked)
plain("linalg.det linalg.slogdet", square)
case("np.linalg.cholesky", lambda a: la.cholesky(a, upper=True), definite)
case("np.linalg.matrix_power", lambda a: [la.matrix_power(a, n) for n in (0, 1, 3, -2)], definite)
case("np.linalg.multi_dot", lambda *arrays: la.multi_dot(arrays), vector, matrix, wide, matrix)
plain("linalg.norm linalg.vector_norm linalg.matrix_norm", cube)
case("np.linalg.norm", lambda x: [la.norm(x, p, 1) for p in (2, 1, 0, 3, np.inf, -np.inf)], matrix)
case("np.linalg.norm", lambda x: [la.norm(x, p) for p in ("fro", 1, -1, np.inf)], matrix)

# Functions whose own code is traced, and those that become loops.

for _name in ("polynomial.poly", "chebyshev.cheb", "legendre.leg", "hermite.herm", "laguerre.lag"):
    plain(f"polynomial.{_name}val", matrix, triple)
    plain(f"polynomial.{_name}val2d", vector, vector, lambda s: s.array(2, 3))
    plain(f"polynomial.{_name}der", triple)
    each(f"polynomial.{_name}vander", lambda f, x: f(x, 3), vector)
_SERIES = np.polynomial.Chebyshev([1.0, -2, 3], domain=[0, 4])
case("np.polynomial.Chebyshev", lambda x: _SERIES(x), vector)
case(
    "np.lib.array_utils.normalize_axis_index",
    lambda x: x.sum(np.lib.array_utils.normalize_axis_index(-1, 2)),
    matrix,
)
plain("polyder polyint real_if_close", triple)
each("piecewise", lambda f, x, k: f(x, [k < 1, k > 2], [np.sin, 2, np.square]), vector, positions)
case("np.mgrid", lambda x: (x + np.mgrid[: len(x)], np.mgrid[0:1:3j, 1 : len(x)]), vector)
case("np.ogrid", lambda x: x * np.ogrid[0:1:3j, : len(x)][0], vector)
case("np.fromfunction", lambda x: np.fromfunction(lambda i, j: x * i + j, x.shape), matrix)
case("np.fromiter", lambda x: np.fromiter((v * v for v in x), float), triple)
case("np.apply_over_axes", lambda x: np.apply_over_axes(np.sum, x, [0, 2]), cube)
plain("asarray_chkfinite diag_indices_from tril_indices_from triu_indices_from", square)
case("np.mask_indices", lambda n: np.mask_indices(n, np.triu, 1), size)
case("np.common_type", lambda x: x.astype(np.common_type(x)), vector)
case("np.ndarray", lambda n: np.ndarray((n, 2), np.int8) * 0, size)
each(
    "lib.stride_tricks.sliding_window_view",
    lambda f, x: (f(x, (2, 2)), f(x, 3, 1), f(x.ravel(), 9)),
    matrix,
)
each(
    "apply_along_axis",
    lambda f, x: (f(lambda row: row @ row, 0, x), f(lambda row, k: k * row[:2], -1, x, 2)),
    matrix,
)
_RAMP = np.vectorize(lambda x, y: x * y if x > 0.05 else y)
case("np.vectorize", lambda x, y: _RAMP(x, y), matrix, number)
case("ufunc.reduceat", lambda x, i: np.add.reduceat(x, i), matrix, indices)

# SciPy. `tests/surface/test_scipy_stats.py` has each method of each distribution.


def dominant(s):
    """Not symmetric, and well conditioned once its rows are swapped."""
    return (square(s) + (6 * np.eye(s.n)).astype(s.dtype))[::-1].copy()


def band(s):
    """Four diagonals, of which the second dominates."""
    return s.array(4, s.n) + np.array([[0], [9], [0], [0]], s.dtype)


def _by_factor(a, b, lower):
    """A solution and a diagonal, each of which has a short way to its derivative."""
    factor = scipy.linalg.cho_factor(a, lower)
    return (
        scipy.linalg.cho_solve(factor, b),
        np.diag(factor[0]),
        np.diag(scipy.linalg.cholesky(a, lower)),
    )


_SPARSE = scipy.sparse.csr_array([[1.0, 0, 2], [0, 0, 0], [0, -3, 4], [5, 0, 0]])

plain("scipy.special.erfc scipy.special.erfcx scipy.special.ndtr scipy.special.log_ndtr", vector)
plain("scipy.special.gammaln", vector)
plain("scipy.special.xlogy scipy.special.xlog1py", vector, fraction)
each("scipy.special.logsumexp", lambda f, x: (f(x), f(x, 1), f(x, 0, keepdims=True)), matrix)
each(
    " ".join(f"scipy.stats.norm.{name}" for name in ("pdf", "logpdf", "cdf", "logcdf")),
    lambda f, x, loc, scale: f(x, loc, scale=1 + scale),
    *(matrix, number, number),
)
plain("scipy.stats.gamma.logpdf scipy.stats.lognorm.logpdf", fraction, number)
plain("scipy.stats.poisson.logpmf scipy.stats.poisson.pmf", digits, fraction)
plain("scipy.stats.multivariate_normal.logpdf", wide, vector, definite)
plain("scipy.linalg.cholesky", stacked)
each("scipy.linalg.cho_factor", lambda f, a: (f(a)[0], f(a, lower=True)[0]), definite)
each(
    "scipy.linalg.cho_solve", lambda f, c, b: (f((c, True), b), f((c, False), b)), definite, vector
)
for _lower in (False, True):
    case("scipy.linalg.cho_solve", lambda a, b, k=_lower: _by_factor(a, b, k), definite, matrix)
each("scipy.linalg.solve", lambda f, a, b: (f(a, b), f(a, b, assume_a="pos")), definite, matrix)
each(
    "scipy.linalg.solve_triangular",
    lambda f, a, b: (f(a, b), f(a, b, "T", lower=True, unit_diagonal=True)),
    *(definite, matrix),
)
each(
    "scipy.linalg.solve_banded",
    lambda f, a, b: (f((2, 1), a, b), f((1, 1), a[:3], b[:, 0])),
    *(band, matrix),
)
plain("scipy.linalg.lu_factor", dominant)
each(
    "scipy.linalg.lu_solve",
    lambda f, a, b: [f(scipy.linalg.lu_factor(a), b, trans) for trans in (0, 1)],
    *(dominant, vector),
)
plain("scipy.linalg.expm", square)
plain("scipy.spatial.distance.cdist", matrix, matrix)
plain("scipy.spatial.distance.pdist", wide)
plain("scipy.spatial.distance.squareform", triple)
case("scipy.sparse.csr_array.dot", lambda x, v: (_SPARSE.dot(x), _SPARSE @ v), wide, triple)
case("scipy.sparse.csc_array.dot", lambda x: _SPARSE.T.dot(_SPARSE @ x), wide)

# PythonOps.

plain("bartlett blackman hamming hanning", size)
plain("kaiser", size, number)
plain("median nanmedian lexsort histogram histogramdd histogram_bin_edges", matrix)
plain("i0 unwrap roots poly sort_complex", vector)
plain("polyadd polysub polymul polydiv", vector, triple)
plain("histogram2d array_equiv", vector, vector)
case("np.resize", lambda x: np.resize(x, (2, 5)), vector)
plain("percentile nanpercentile quantile nanquantile", matrix, number)
each("partition argpartition", lambda f, x: f(x, 1), matrix)
case("np.polyfit", lambda x, y: np.polyfit(x, y, 1), fraction, vector)
plain("bincount unique unique_all unique_counts unique_inverse unique_values", indices)
plain("isin intersect1d setdiff1d setxor1d union1d", indices, digits)
plain("packbits", mask)
case("np.unpackbits", lambda i: np.unpackbits(i.astype(np.uint8)), indices)
case("np.ravel_multi_index", lambda i, j: np.ravel_multi_index((i, j), (3, 3)), digits, digits)
plain(
    """linalg.cond linalg.eig linalg.eigh linalg.eigvals linalg.eigvalsh linalg.matrix_rank
    linalg.pinv linalg.qr linalg.svd linalg.svdvals""",
    definite,
)
plain("linalg.lstsq linalg.tensorsolve", definite, vector)
case("np.linalg.tensorinv", lambda a: la.tensorinv(a, 1), definite)
plain(
    """fft.fft fft.fft2 fft.fftn fft.hfft fft.ifft fft.ifft2 fft.ifftn
    fft.ihfft fft.irfft fft.irfft2 fft.irfftn fft.rfft fft.rfft2 fft.rfftn""",
    matrix,
)

import transform_cases  # noqa: E402, F401 (it adds its rows with the functions above)
