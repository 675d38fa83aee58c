"""PythonOps that call a listed function, and so carry a spelling of their arguments.

A rule is `rule(gs, ys, *args, **kwargs)`, with the function's own parameters. An argument is a
Term, a plain value, or a list of those. The rule gives `(argument, gradient)` pairs. Where the
sizes vary, `gs` and `ys` have symbols of their own, so a rule first gives them the shapes it knows.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from jitinterp_ir import Opaque, Shape

from ...ops import named
from ...ops.derivatives import DIFFERENTIABLE_CALLS
from ..table import NO_RULE, Contribution, MissingDerivative, derivative
from ..terms import Emitter, Term

Pairs = list[tuple[Any, Term]]
F = TypeVar("F", bound=Callable[..., Pairs])

CALLS: dict[str, Callable[..., Pairs]] = {}


class NoRule(Exception):
    """The rule does not cover this call. The argument ends "has no derivative ..."."""


def call_rule(*names: str) -> Callable[[F], F]:
    def register(rule: F) -> F:
        CALLS.update(dict.fromkeys(names, rule))
        DIFFERENTIABLE_CALLS.update(names)
        return rule

    return register


def require_default(**options: Any) -> None:
    for name, option in options.items():
        if option is not None and option is not False:
            raise NoRule(f"with `{name}`")


def require_fixed(**options: Any) -> None:
    for name, option in options.items():
        if any(isinstance(x, Term) for x in (option if type(option) is list else [option])):
            raise NoRule(f"while its `{name}` changes between calls")


def as_array(emitter: Emitter, argument: Any, dtype: Any) -> Term:
    if isinstance(argument, Term):
        return argument.cast(dtype)
    if type(argument) is list:
        return emitter.op("stack", *(as_array(emitter, x, dtype) for x in argument), axis=0)
    return emitter.constant(argument, dtype)


def call(name: str, x: Term, shapes: Sequence[Shape], **options: Any) -> list[Term]:
    """A new PythonOp, whose results have the dtype of `x` and these shapes."""
    result = ("tuple", *[("output",)] * len(shapes)) if len(shapes) > 1 else ("output",)
    function = named.resolve((name, (("array", 0),), tuple(options.items()), result))
    return x.emitter.node("python", x, function=function, types=tuple((x.dtype, s) for s in shapes))


@derivative("python")
def _python(
    gs: list[Term | None], ys: list[Term], *xs: Term, function: Opaque, **attrs: Any
) -> list[Contribution]:
    node = ys[0].emitter.makers[ys[0].value]
    if not function.spelling or function.spelling[0] not in CALLS:
        raise MissingDerivative(node)
    name, arguments, keywords, result = function.spelling
    # A result in another layout leaves the node as its transpose.
    turns = [np.argsort(order).tolist() for order in named.orders_of(result)]
    given = [
        [x and x.transpose(turn or range(x.ndim)) for x, turn in zip(terms, turns, strict=True)]
        for terms in (gs, ys)
    ]
    for g, turned, turn in zip(gs, given[0], turns, strict=True):
        if g and turned and g.support:
            turned.support = partial(_turned, g.support, turn or range(g.ndim))
    args = [*given, *(_argument(term, xs) for term in arguments)]
    kwargs = {key: _argument(term, xs) for key, term in keywords}
    try:
        if any(x.dtype.kind == "c" for x in (*xs, *ys)):
            raise NoRule("on complex numbers")
        try:
            inspect.signature(CALLS[name]).bind(*args, **kwargs)
        except TypeError:
            raise NoRule("with these arguments") from None
        pairs = CALLS[name](*args, **kwargs)
    except NoRule as reason:
        raise MissingDerivative(node, f"has no derivative {reason}") from None
    found = dict(part for pair in pairs for part in _unstacked(*pair))
    return [found.get(x, NO_RULE) for x in xs]


def _turned(support: Callable[[], Term | None], axes: Sequence[int]) -> Term | None:
    return (used := support()) and used.transpose(axes)


def _argument(term: Any, xs: Sequence[Term]) -> Any:
    if type(term) is not tuple:
        return term
    tag, *parts = term
    if tag == "constant":
        return parts[0].item()
    if tag in ("array", "scalar", "number"):
        return xs[parts[0]]
    items = [_argument(part, xs) for part in parts]
    return list(range(*items)) if tag == "range" else items


def _unstacked(argument: Any, g: Term) -> Iterator[tuple[Term, Term]]:
    if type(argument) is list:
        for position, item in enumerate(argument):
            yield from _unstacked(item, g.along(0, position))
    elif isinstance(argument, Term) and argument.is_active:
        yield argument, g.cast(argument.dtype)
