"""Code from outside that runs inside the graph: pure functions, foreign ufuncs and random draws."""

import copy
from typing import Any

import numpy as np

from ...calls import generators
from ...calls.guards import MISSING
from ...tracing.foreign import record_opaque
from ...tracing.python.host import Host
from ...tracing.recording.proxies import Outside
from ...tracing.recording.rules import FOREIGN, Rule, handles, pure
from ...tracing.stops import Unsupported
from .pointwise import ufunc_rule

# These have no effect, call no function of the user's, and never return a view.
_PURE = """
    argpartition array_equiv bartlett blackman hamming hanning histogram histogram2d
    histogram_bin_edges histogramdd i0 isin kaiser lexsort median nanmedian nanpercentile
    nanquantile packbits partition percentile polyadd polyfit polysub quantile ravel_multi_index
    resize sort_complex unpackbits unwrap
"""
_SIZED_BY_VALUES = """
    bincount intersect1d setdiff1d setxor1d union1d unique unique_all unique_counts unique_inverse
    unique_values roots poly polydiv polymul
"""
_LINALG = (
    "cond eig eigh eigvals eigvalsh lstsq matrix_rank pinv qr svd svdvals tensorinv tensorsolve"
)

for _module, _names in ((np, _PURE), (np.linalg, _LINALG)):
    pure(*(getattr(_module, name) for name in _names.split()))
pure(*(getattr(np, name) for name in _SIZED_BY_VALUES.split()), sized_by_values=True)


def _foreign_ufunc(function: np.ufunc) -> Rule:
    """Such as scipy.special's. Its own inner loop runs natively."""
    if function.signature or all("O" in loop for loop in function.types):
        raise Unsupported(
            f"it calls the ufunc {function.__name__}", "Wrap it in jitinterp.python_op"
        )
    return Rule(function, ufunc_rule(function))


FOREIGN[np.ufunc] = _foreign_ufunc

_NOT_DRAWS = {"shuffle", "seed", "get_state", "set_state", "spawn", "bytes", "bit_generator"}
_LEGACY: Any = np.random.mtrand._rand


def _draw(host: Host, name: str, generator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Tracing draws from a copy, so it sees the numbers that the compiled run will."""
    kind = type(generator.object) if isinstance(generator, Outside) else None
    if kind not in (np.random.Generator, np.random.RandomState):
        raise Unsupported("it draws from a generator of another class")
    args, kwargs = host.operand(args), host.operand(kwargs)
    if (result := host.recorder.draw_in_region(name, generator, args, kwargs)) is not MISSING:
        return result
    if host.recorder.region is not None:
        raise Unsupported(
            "it draws inside a branch or a loop body", "Draw first, and pass the numbers in"
        )
    stand_in = copy.deepcopy(generator.object, host.world.copies)
    host.world.streams.setdefault(generator.guard, generators.position(stand_in))
    host.recorder.builder.location = host.location()
    label = f"{kind.__name__}.{name}"
    return record_opaque(
        host, label, getattr(kind, name), (generator, *args), kwargs, stand_in=stand_in
    )


def _define_draw(kind: type, name: str) -> None:
    @handles(getattr(kind, name))
    def on_generator(host: Host, _: Any, generator: Any, /, *args: Any, **kwargs: Any) -> Any:
        return _draw(host, name, generator, args, kwargs)

    if kind is np.random.RandomState and getattr(np.random, name, MISSING) is not MISSING:

        @handles(getattr(np.random, name))
        def on_module(host: Host, _: Any, /, *args: Any, **kwargs: Any) -> Any:
            return _draw(host, name, host.world.fixed(_LEGACY, "np.random"), args, kwargs)


for _kind in (np.random.Generator, np.random.RandomState):
    for _name in dir(_kind):
        if not _name.startswith("_") and _name not in _NOT_DRAWS:
            _define_draw(_kind, _name)
