"""The methods of scipy.stats' distributions of one variable, and freezing them.

SciPy picks out the valid elements, computes on those, and puts them back. Here every element is
computed and the others are replaced, which fuses. Invalid parameters are multiplied by NaN, so that
the derivatives are NaN wherever the value is.
"""

import inspect
import math
import operator
import sys
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from ...calls.guards import Check, Read
from ...tracing.python.attributes import class_of
from ...tracing.python.host import Host
from ...tracing.recording.plain import is_plain
from ...tracing.recording.proxies import Bound, Instance, Outside
from ...tracing.recording.rules import by_name
from ...tracing.recording.traced import Traced
from ...tracing.stops import Unsupported
from ..core import FLOAT64, as_scalar, cast, convert, ufunc, where
from .core import apply, check_version, real_array, test
from .distributions import CONTINUOUS, DISCRETE, Distribution, exp, floor, log, log1p

MODULE = "scipy.stats._distn_infrastructure"
_TAILS = ("cdf", "sf", "logcdf", "logsf")
# The value of each tail function below the support, and above it.
_ENDS = {"cdf": (0.0, 1.0), "sf": (1.0, 0.0), "logcdf": (-math.inf, 0.0), "logsf": (0.0, -math.inf)}


@cache
def _signature(name: str) -> inspect.Signature:
    parameter = partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
    is_discrete = name in DISCRETE
    needed = ["k" if is_discrete else "x", *(CONTINUOUS | DISCRETE)[name].shapes.split()]
    optional = [parameter("loc", default=0), parameter("scale", default=1)]
    return inspect.Signature([*map(parameter, needed), *optional[: 1 if is_discrete else 2]])


def _record(name: str, method: str, /, *args: Any, **kwargs: Any) -> Traced:
    bound = _signature(name).bind(*args, **kwargs)
    bound.apply_defaults()
    record = _discrete if name in DISCRETE else _continuous
    return as_scalar(record((CONTINUOUS | DISCRETE)[name], method, *bound.args))


def _is_literal(item: Any, number: int) -> bool:
    return type(item) in (int, float) and item == number


def _shifted(x: Any, loc: Any) -> Any:
    point, origin = real_array(x), real_array(loc)
    if _is_literal(loc, 0):
        return cast(point, np.result_type(point.dtype, origin.dtype))
    return point - origin


def _nan_unless(is_valid: Any, x: Traced) -> Any:
    return x * where(is_valid, convert(1, x.dtype), convert(np.nan, x.dtype))


def _density(law: Distribution, z: Traced, shapes: list[Traced], *, as_log: bool) -> Any:
    if formula := law.logpdf if as_log else law.pdf:
        return formula(z, *shapes)
    return (log if as_log else exp)(_density(law, z, shapes, as_log=not as_log))


def _tail(law: Distribution, method: str, z: Traced, shapes: list[Traced]) -> Any:
    """A logarithm near zero comes from the other tail, which has more digits there."""
    if formula := getattr(law, method):
        return formula(z, *shapes)
    own, other = (law.cdf, law.sf) if method == "logcdf" else (law.sf, law.cdf)
    share = own(z, *shapes)
    return where(test("less", share, 0.5), log(share), log1p(-other(z, *shapes)))


def _continuous(law: Distribution, method: str, x: Any, *parameters: Any) -> Any:
    *given, loc, scale = parameters
    shapes = [cast(real_array(item), FLOAT64) for item in given]
    z, width = _shifted(x, loc), real_array(scale)
    dtype = np.divide.resolve_dtypes((z.dtype, width.dtype, None))[2]
    z, width = cast(z, dtype), cast(width, dtype)
    tests = [test("greater", item, 0) for item in (width, *shapes)]
    width = _nan_unless(reduce(operator.and_, tests), width)
    shapes = list(map(_nan_unless, tests[1:], shapes))
    z = z if _is_literal(scale, 1) and not shapes else z / width
    z, width = cast(z, FLOAT64), cast(width, FLOAT64)

    def beyond(relation: str, end: float) -> Any:
        if end == 0 and _is_literal(loc, 0):  # only the sign of x counts
            return test(relation, z, end)
        return ufunc(getattr(np, relation), z, end)

    low, high = law.support
    if method in _TAILS:
        result = _tail(law, method, z, shapes)
        for relation, end, value in zip(
            ("less_equal", "greater_equal"), law.support, _ENDS[method], strict=True
        ):
            result = where(beyond(relation, end), value, result)
        return result
    as_log = method == "logpdf"
    result = _density(law, z, shapes, as_log=as_log)
    result = result - log(width) if as_log else result / width
    for relation, end in (("less", low), ("greater", high)):
        if law.is_open or math.isfinite(end):
            is_outside = beyond(relation + "_equal" * law.is_open, end)
            result = where(is_outside, -math.inf if as_log else 0.0, result)
    return result


def _discrete(law: Distribution, method: str, count: Any, *parameters: Any) -> Any:
    *given, loc = parameters
    shapes = [cast(real_array(item), FLOAT64) for item in given]
    k = _shifted(count, loc)
    is_whole, k = k.dtype.kind != "f", cast(k, FLOAT64)
    assert law.is_valid is not None
    is_valid = law.is_valid(*shapes) if is_whole else law.is_valid(*shapes) & (k == k)
    low, high = law.support[0], law.highest(*shapes) if law.highest else law.support[1]
    shapes[-1] = _nan_unless(is_valid, shapes[-1])
    if method in _TAILS:
        result = _tail(law, method, k, shapes)
        result = where(is_valid & (k < low), _ENDS[method][0], result)
        # SciPy's `logcdf` is 0 beyond the support even if the parameters are invalid.
        is_past = k >= high if method == "logcdf" else is_valid & (k >= high)
        return where(is_past, _ENDS[method][1], result)
    as_log = method == "logpmf"
    is_outside = k < low
    if law.highest or math.isfinite(high):
        is_outside = is_outside | (k > high)
    if not is_whole:
        is_outside = is_outside | (floor(k) != k)
    result = _density(law, k, shapes, as_log=as_log)
    return where(is_valid & is_outside, -math.inf if as_log else 0.0, result)


def _unchanged(host: Host, owner: Outside, name: str) -> Any:
    """An attribute of a known object, under the cheapest guard: that its dict has not changed."""
    world, label = host.world, f"{owner.label}.{name}"
    guard = world.read(Read.ITEM, world.fixed(vars(owner.object), owner.label).guard, name, label)
    world.check(Check.IS, guard, world.objects[guard])
    return world.objects[guard]


def _name_of(host: Host, distribution: Any, method: str = "") -> str:
    """Which of SciPy's own distributions this is. The guards hold that nobody has changed it."""
    cls, stats = class_of(distribution), sys.modules["scipy.stats"]
    name = cls.__name__.removesuffix("_gen")
    law = (CONTINUOUS | DISCRETE).get(name)
    if law is None or cls is not type(getattr(stats, name, None)):
        raise Unsupported(f"it uses the distribution {name}, which has no rule")
    get = partial(host.attributes.get, distribution)
    if isinstance(distribution, Outside) and distribution.object is getattr(stats, name):
        get = partial(_unchanged, host, host.world.pin(distribution))
    bad = get("badvalue")  # Those of an argument are inputs, and so each test becomes a branch.
    is_usual = all([get("a") == law.support[0], get("b") == law.support[1], bad != bad])
    if method:
        hook = host.attributes.get(distribution, f"_{method}")
        is_usual &= isinstance(hook, Bound) and isinstance(hook.function, Outside)
        is_usual = is_usual and hook.function.object.__module__.startswith("scipy.stats.")
    if not is_usual:
        raise Unsupported(f"it uses a {name} distribution that has been changed")
    return name


def _define_method(owner: str, method: str) -> None:
    @by_name(MODULE, f"{owner}.{method}")
    def handler(host: Host, function: Any, _: Any, self: Any, /, *args: Any, **kwargs: Any) -> Any:
        name = _name_of(host, self, method)

        def real(*args: Any, **kwargs: Any) -> Any:
            return function(getattr(sys.modules["scipy.stats"], name), *args, **kwargs)

        real.__name__, real.__module__ = f"{name}.{method}", "scipy.stats"
        return apply(host, real, partial(_record, name, method), *args, **kwargs)


for _method in ("pdf", "logpdf", *_TAILS):
    _define_method("rv_continuous", _method)
for _method in ("pmf", "logpmf", *_TAILS):
    _define_method("rv_discrete", _method)


def copy_of(host: Host, item: Any) -> Instance:
    """A new object like `item`, which must be one that nothing else refers to."""
    parts = {
        name: part
        if is_plain(part) and not isinstance(part, dict)
        else host.world.fixed(part, name)
        for name, part in vars(item).items()
    }
    return Instance(host.attributes.class_value(type(item)), parts)


@by_name(MODULE, "rv_generic.freeze")
def _freeze(
    host: Host, function: Callable[..., Any], _: Any, self: Any, /, *args: Any, **kwargs: Any
) -> Instance:
    """SciPy makes a new distribution object for each frozen one, with `exec`."""
    check_version()
    name = _name_of(host, self)
    if not isinstance(self, Outside) or self.object is not getattr(
        sys.modules["scipy.stats"], name
    ):
        raise Unsupported(f"it freezes a {name} distribution that is not SciPy's own")
    law = (CONTINUOUS | DISCRETE)[name]
    count = len(law.shapes.split())
    shapes = _signature(name).bind(0, *args, **kwargs).args[1 : 1 + count]
    sample = function(host.world.pin(self).object, *[1] * count)
    parts = {"args": args, "kwds": kwargs, "dist": copy_of(host, sample.dist), "a": sample.a}
    parts["b"] = law.highest(*shapes) if law.highest else sample.b
    return Instance(host.attributes.class_value(type(sample)), parts)
