"""What the rules for SciPy share: how they are registered, and the tests that they record."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ops.listed import find_special
from ...tracing.python.host import Host
from ...tracing.python.standard import heed_special_errors
from ...tracing.recording.recorder import current
from ...tracing.recording.rules import F, Rule, by_name
from ...tracing.recording.traced import Form, Traced
from ...tracing.stops import Unsupported
from ..core import as_scalar, asarray, call, convert, op, ufunc

# The rules follow SciPy's handling of arguments and domains, which changes between releases.
VERSIONS = ("1.16", "1.17", "1.18")


def release() -> str:
    return ".".join(sys.modules["scipy"].__version__.split(".")[:2])


def check_version() -> None:
    if release() not in VERSIONS:
        version = sys.modules["scipy"].__version__
        remedy = f"Install SciPy {VERSIONS[-1]}"
        raise Unsupported(f"it calls SciPy {version}, for which there are no rules", remedy)


def apply(
    host: Host,
    function: Callable[..., Any],
    record: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Record a call, and hold it to the real `function`, as is done with NumPy's."""
    check_version()
    builder = host.recorder.builder
    start = builder.count
    result = host.apply_rule(Rule(function, record), *args, **kwargs)
    for node in builder.nodes[start:]:
        if node.op == "ufunc":
            special = node.attrs["function"]
            heed_special_errors(host, host.world.fixed(special.object, special.label))
    return result


def scipy_rule(module: str, name: str) -> Callable[[F], F]:
    """Like `rule`, for a function of SciPy's. It is checked with no leave to overwrite."""

    def register(record: F) -> F:
        @by_name(module, name)
        def handler(host: Host, function: Any, _: Any, /, *args: Any, **kwargs: Any) -> Any:
            kwargs = {key: item for key, item in kwargs.items() if key not in _leaves(function)}
            return apply(host, function, record, *args, **kwargs)

        return record

    return register


def _leaves(function: Any) -> list[str]:
    code = getattr(function, "__wrapped__", function).__code__
    return [name for name in code.co_varnames[: code.co_argcount] if name.startswith("overwrite_")]


def special(name: str, *operands: Any) -> Any:
    """A ufunc of scipy.special."""
    function = find_special(sys.modules["scipy.special"], name)
    assert function is not None
    return ufunc(function, *operands)


def real_array(item: Any) -> Traced:
    """As `np.asarray`, so a Python number is no longer weak."""
    x = asarray(item)
    if x.dtype.kind == "c":
        raise Unsupported("it passes complex numbers to a function of SciPy's that has no rule")
    return x if x.form is Form.ARRAY else x.in_form(Form.ARRAY)


def test(name: str, x: Traced, *others: Any) -> Traced:
    """A comparison that no last bit can upset, so that what comes before it may still fuse."""
    return as_scalar(op(name, x, *(convert(y, x.dtype) for y in others), decides=False))


def fixed(x: Traced) -> Traced:
    """`x` as a constant of any derivative."""
    return op("stop_gradient", x).in_form(x.form) if current().tapes else x


def require_finite(*arrays: Traced) -> None:
    for x in arrays:
        current().require(call(np.all, test("isfinite", x)), "the array is finite")
