"""The functions that files and text may call by name. A name is never taken off these lists.

None has an effect, opens a file or returns uninitialised memory.
"""

import importlib
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from jitinterp_ir import GraphError

from .pointwise import UFUNCS

_NUMPY = """
    all allclose amax amin angle any append arange argmax argmin argpartition argsort argwhere
    around array array_equal array_equiv array_split asanyarray asarray ascontiguousarray
    asfortranarray astype average bartlett bincount blackman block choose clip column_stack compress
    concatenate convolve copy corrcoef correlate count_nonzero cov cross cumprod cumsum
    cumulative_prod cumulative_sum delete diag diag_indices diagflat diff digitize dot dstack
    ediff1d einsum extract eye flatnonzero full full_like geomspace gradient hamming hanning
    histogram histogram2d histogram_bin_edges histogramdd hstack i0 identity indices inner insert
    interp intersect1d isclose iscomplex isin isneginf isposinf isreal kaiser kron lexsort linspace
    logspace matmul matvec max mean median meshgrid min nan_to_num nanargmax nanargmin nancumprod
    nancumsum nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar
    nonzero ones ones_like outer packbits pad partition percentile poly polyadd polydiv polyfit
    polymul polysub polyval prod ptp quantile ravel ravel_multi_index repeat reshape resize roll
    roots round searchsorted select setdiff1d setxor1d sinc sort sort_complex stack std sum take
    take_along_axis tensordot tile trace trapezoid tri tril tril_indices triu triu_indices union1d
    unique unique_all unique_counts unique_inverse unique_values unpackbits unravel_index unwrap
    vander var vdot vecdot vecmat vstack where zeros zeros_like
"""
_METHODS = """
    all any argmax argmin argsort astype choose clip compress copy cumprod cumsum dot flatten max
    mean min nonzero prod ravel repeat reshape round searchsorted std sum take trace var
"""
_LINALG = """
    cholesky cond cross det eig eigh eigvals eigvalsh inv lstsq matmul matrix_norm matrix_power
    matrix_rank multi_dot norm outer pinv qr slogdet solve svd svdvals tensordot tensorinv
    tensorsolve trace vecdot vector_norm
"""
_FFT = """
    fft fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn rfft
    rfft2 rfftfreq rfftn
"""
_MATH = """
    fma fmax fmin isnormal issubnormal signbit sumprod
    acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh degrees dist erf erfc
    exp exp2 expm1 fabs factorial floor fmod frexp fsum gamma gcd hypot isclose isfinite isinf isnan
    isqrt lcm ldexp lgamma log log10 log1p log2 modf nextafter perm pow prod radians remainder sin
    sinh sqrt tan tanh trunc ulp
"""
# Left out: the Mathieu, spheroidal and parabolic cylinder functions, whose C code sizes or indexes
# work arrays by the values of its arguments.
_SPECIAL = """
    _binom_pmf _nbinom_pmf
    _lambertw _riemann_zeta _zeta agm airy airye bdtr bdtrc bdtri bdtrik bdtrin bei beip ber berp
    besselpoly beta betainc betaincc betainccinv betaincinv betaln binom boxcox boxcox1p btdtria
    btdtrib cbrt chdtr chdtrc chdtri chdtriv chndtr chndtridf chndtrinc chndtrix cosdg cosm1 cotdg
    dawsn ellipe ellipeinc ellipj ellipk ellipkinc ellipkm1 elliprc elliprd elliprf elliprg elliprj
    entr erf erfc erfcinv erfcx erfi erfinv eval_chebyc eval_chebys eval_chebyt eval_chebyu
    eval_gegenbauer eval_genlaguerre eval_hermite eval_hermitenorm eval_jacobi eval_laguerre
    eval_legendre eval_sh_chebyt eval_sh_chebyu eval_sh_jacobi eval_sh_legendre exp1 exp10 exp2 expi
    expit expm1 expn exprel fdtr fdtrc fdtri fdtridfd fresnel gamma gammainc gammaincc gammainccinv
    gammaincinv gammaln gammasgn gdtr gdtrc gdtria gdtrib gdtrix hankel1 hankel1e hankel2 hankel2e
    huber hyp0f1 hyp1f1 hyp2f1 hyperu i0 i0e i1 i1e inv_boxcox inv_boxcox1p it2i0k0 it2j0y0
    it2struve0 itairy iti0k0 itj0y0 itmodstruve0 itstruve0 iv ive j0 j1 jv jve k0 k0e k1 k1e kei
    keip kelvin ker kerp kl_div kn kolmogi kolmogorov kv kve log1p log_expit log_ndtr
    log_wright_bessel loggamma logit lpmv modfresnelm modfresnelp modstruve nbdtr nbdtrc nbdtri
    nbdtrik nbdtrin ncfdtr ncfdtri ncfdtridfd ncfdtridfn ncfdtrinc nctdtr nctdtridf nctdtrinc
    nctdtrit ndtr ndtri ndtri_exp nrdtrimn nrdtrisd owens_t pdtr pdtrc pdtri pdtrik poch powm1
    pseudo_huber psi radian rel_entr rgamma round shichi sici sindg smirnov smirnovi spence stdtr
    stdtridf stdtrit struve tandg tklmbda voigt_profile wofz wright_bessel wrightomega xlog1py xlogy
    y0 y1 yn yv yve zetac
"""

METHOD, SPECIAL = "np.ndarray.", "scipy.special."
SPECIAL_NAMES = frozenset(_SPECIAL.split())


@cache
def functions() -> dict[str, Callable[..., Any]]:
    """What a `python` node may call."""
    families = [
        ("np.", np, _NUMPY),
        (METHOD, np.ndarray, _METHODS),
        ("np.linalg.", np.linalg, _LINALG),
        ("np.fft.", np.fft, _FFT),
        ("math.", math, _MATH),
    ]
    table: dict[str, Any] = {f"np.{name}": ufunc for name, ufunc in UFUNCS.items()}
    for prefix, owner, names in families:
        table |= {prefix + name: getattr(owner, name, None) for name in names.split()}
    return {name: f for name, f in table.items() if f} | {"round": round, "complex": complex}


def special_ufunc(name: str) -> np.ufunc:
    """What a `ufunc` node may call."""
    short = name.removeprefix(SPECIAL)
    if short == name or short not in SPECIAL_NAMES:
        raise GraphError(f"{name[:60]!r} is not a listed ufunc")
    try:
        public = importlib.import_module("scipy.special")
    except ImportError:
        raise GraphError(f"{name} needs SciPy: pip install scipy") from None
    if (ufunc := find_special(public, short)) is None:
        raise GraphError(f"{name} is not a ufunc in this version of SciPy")
    return ufunc


def find_special(module: Any, name: str) -> np.ufunc | None:
    found = (getattr(owner, name, None) for owner in (module, getattr(module, "_ufuncs", None)))
    return next((item for item in found if isinstance(item, np.ufunc)), None)
