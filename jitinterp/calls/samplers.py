"""NumPy's C functions for random distributions, which its extension module exports.

A sampler is used only if its function is found. The tests compare each one's stream with NumPy's.
"""

import ctypes
import platform
import struct
from collections.abc import Callable, Sequence
from functools import cache
from math import inf
from typing import Any, NamedTuple

import numpy as np


class Sampler(NamedTuple):
    """`arguments` has the method's signature, and gives the C function's parameters and the size.

    `requires` gives the conditions on those parameters without which NumPy raises.
    """

    symbol: str
    arguments: Callable[..., tuple[tuple[Any, ...], Any]]
    requires: Callable[..., Sequence[Any]] = lambda *parameters: ()
    method: str = ""  # that takes the parameters and `size`, if it is not the one that was called
    is_integer: bool = False  # the parameters are `low` and `high`
    gives_numpy_scalars: bool = False
    is_masked: bool = False  # the legacy way of drawing a bounded integer
    is_polar: bool = False  # the legacy normal draw, which the kernel makes of uniform ones
    gives_counts: bool = False  # integers, from parameters that are floats
    is_inverted: bool = False  # the legacy exponential draw, which it makes of one
    is_permutation: bool = False  # of as many as the size says


def _no_parameters(size: Any = None) -> Any:
    return (), size


def _shape_only(*shape: Any) -> Any:
    return (), shape or None


def _located(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return (loc, scale), size


def _scaled(scale: Any = 1.0, size: Any = None) -> Any:
    return (scale,), size


def _interval(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return (low, high), size


def _integers(low: Any, high: Any = None, size: Any = None) -> Any:
    return (0, low) if high is None else (low, high), size


def _rate(lam: Any = 1.0, size: Any = None) -> Any:
    return (lam,), size


def _shaped(shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return (shape, scale), size


def _two_shapes(a: Any, b: Any, size: Any = None) -> Any:
    return (a, b), size


def _logarithmic(mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return (mean, sigma), size


def _freedom(df: Any, size: Any = None) -> Any:
    return (df,), size


def _trials(n: Any, p: Any, size: Any = None) -> Any:
    return (n, p), size


def _are_trials(n: Any, p: Any) -> Sequence[Any]:
    return [n >= 0, n < 2**53, p >= 0, p <= 1]


def _are_positive(*parameters: Any) -> Sequence[Any]:
    return [x > 0 for x in parameters]


def _is_a_scale(*parameters: Any) -> Sequence[Any]:
    return [1 / parameters[-1] >= 0, parameters[-1] >= 0]  # NumPy refuses -0.0 too


def _is_an_interval(low: Any, high: Any) -> Sequence[Any]:
    return [*_is_a_scale(high - low), high - low < inf]


UNIFORM, _BOUNDED = "random_standard_uniform", "random_bounded_uint64_fill"
_INTEGERS = Sampler(_BOUNDED, _integers, lambda low, high: [low < high], is_integer=True)
BINOMIAL = "random_binomial"
_POISSON = Sampler("random_poisson", _rate, lambda lam: [lam >= 0, lam < 1e18], gives_counts=True)
_PERMUTATION = Sampler(
    "random_interval", lambda n, /: ((), n), is_permutation=True, gives_counts=True
)
SAMPLERS = {
    "Generator.random": Sampler(UNIFORM, _no_parameters),
    "Generator.standard_normal": Sampler("random_standard_normal", _no_parameters),
    "Generator.standard_exponential": Sampler("random_standard_exponential", _no_parameters),
    "Generator.exponential": Sampler("random_exponential", _scaled, _is_a_scale),
    "Generator.uniform": Sampler("random_uniform", _interval, _is_an_interval),
    "Generator.gamma": Sampler("random_gamma", _shaped, _are_positive),
    "Generator.beta": Sampler("random_beta", _two_shapes, _are_positive),
    "Generator.lognormal": Sampler("random_lognormal", _logarithmic, _is_a_scale),
    "Generator.chisquare": Sampler("random_chisquare", _freedom, _are_positive),
    "Generator.standard_t": Sampler("random_standard_t", _freedom, _are_positive),
    "Generator.binomial": Sampler(BINOMIAL, _trials, _are_trials, gives_counts=True),
    "Generator.poisson": _POISSON,
    "Generator.permutation": _PERMUTATION,
    "Generator.integers": _INTEGERS._replace(gives_numpy_scalars=True),
    **{
        f"Generator.{name}": Sampler(f"random_{name}", _located, _is_a_scale)
        for name in ("normal", "laplace", "logistic", "gumbel")
    },
    "RandomState.random": Sampler(UNIFORM, _no_parameters),
    "RandomState.random_sample": Sampler(UNIFORM, _no_parameters),
    "RandomState.rand": Sampler(UNIFORM, _shape_only, method="random_sample"),
    "RandomState.exponential": Sampler(UNIFORM, _scaled, _is_a_scale, is_inverted=True),
    "RandomState.uniform": Sampler("random_uniform", _interval, _is_an_interval),
}
if np.dtype("long") == np.int64:  # which is what `randint` draws
    SAMPLERS["RandomState.randint"] = _INTEGERS._replace(is_masked=True)
    SAMPLERS |= {"RandomState.poisson": _POISSON, "RandomState.permutation": _PERMUTATION}


@cache
def spare_normal_offset() -> int:
    """Where a RandomState keeps its flag for a spare normal draw, and then that draw. Or else 0.

    On other processors NumPy's compiler may have fused the arithmetic of the draw.
    """
    generator = np.random.RandomState(0)
    generator.standard_normal()
    memory = ctypes.string_at(id(generator), type(generator).__basicsize__)
    spare = memory.find(struct.pack("d", generator.get_state()[4])) - 8  # type: ignore[index]
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return spare if is_x86 and spare > 0 and struct.unpack_from("i", memory, spare) == (1,) else 0


_POLAR = Sampler(UNIFORM, _no_parameters, is_polar=True)
SAMPLERS["RandomState.standard_normal"] = _POLAR
SAMPLERS["RandomState.randn"] = _POLAR._replace(arguments=_shape_only, method="standard_normal")
SAMPLERS["RandomState.normal"] = _POLAR._replace(arguments=_located, requires=_is_a_scale)


def is_available(sampler: Sampler) -> bool:
    return bool(address_of(sampler.symbol) and (not sampler.is_polar or spare_normal_offset()))


@cache
def address_of(symbol: str) -> int:
    """0 if this build of NumPy does not export the function."""
    library = ctypes.CDLL(np.random._generator.__file__)
    return ctypes.cast(getattr(library, symbol, 0), ctypes.c_void_p).value or 0


def bit_generator_address(generator: Any) -> int:
    is_legacy = isinstance(generator, np.random.RandomState)
    bits = generator._bit_generator if is_legacy else generator.bit_generator
    return int(bits.ctypes.bit_generator.value)
