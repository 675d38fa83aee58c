"""Ufuncs. Each row gives the partial derivatives, from the result and the operands."""

from collections.abc import Callable, Sequence

from ..table import Contribution, derivative
from ..terms import Term

Partials = Callable[..., Sequence[Term | float]]

PARTIALS: dict[str, Partials] = {
    "add": lambda y, a, b: [1, 1],
    "subtract": lambda y, a, b: [1, -1],
    "multiply": lambda y, a, b: [b, a],
    "chain": lambda y, a, b: [b, a],
    "negative": lambda y, x: [-1],
    "square": lambda y, x: [2 * x],
    "sqrt": lambda y, x: [0.5 / y],
    "exp": lambda y, x: [y],
    "log": lambda y, x: [1 / x],
    "sin": lambda y, x: [x.op("cos")],
    "cos": lambda y, x: [-x.op("sin")],
    "tanh": lambda y, x: [1 - y * y],
    "reciprocal": lambda y, x: [-(y * y)],
}


def _define(name: str, partials: Partials) -> None:
    @derivative(name)
    def rule(g: Term, y: Term, *operands: Term) -> list[Contribution]:
        return [g.times(partial) for partial in partials(y, *operands)]


for _name, _partials in PARTIALS.items():
    _define(_name, _partials)


@derivative("divide")
def _divide(g: Term, y: Term, a: Term, b: Term) -> list[Term]:
    scaled = g.times(1 / b)
    return [scaled, -scaled.times(y)]
