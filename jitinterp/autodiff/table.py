"""The table of derivative rules. The folder `rules` fills it.

A rule is `rule(g, y, *inputs, **attrs)`: from the cotangent and the value of a node's output to a
contribution for each input. For an op with several outputs `g` and `y` are lists, and a `g` that
is zero is None. A contribution may still have the broadcast shape. What no one needs is dropped,
so a rule may compute them all.
"""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias, TypeVar

from jitinterp_ir import Node

from ..ops.views import Key
from .terms import Term

F = TypeVar("F", bound=Callable[..., Any])


class Slice(NamedTuple):
    """A contribution to `x[key]` alone."""

    key: Key
    term: Term


class Scatter(NamedTuple):
    """A contribution to `x[indices]` alone, where an element may come more than once."""

    indices: Sequence[Term]
    term: Term


class Unknown(Enum):
    NO_RULE = auto()  # for an input that the op cannot be differentiated by


NO_RULE = Unknown.NO_RULE
Contribution: TypeAlias = Term | Slice | Scatter | list[Slice] | Unknown | None
RULES: dict[str, Callable[..., Sequence[Contribution]]] = {}
ON_COMPLEXES: set[str] = set()  # the ops whose rules hold for complex operands too


class MissingDerivative(Exception):
    def __init__(self, node: Node, cause: str = "has no derivative") -> None:
        function = node.attrs.get("function")
        name = function.label if function else node.attrs.get("label", node.op)
        super().__init__(f"{name} {cause}")
        self.node = node


def derivative(*ops: str) -> Callable[[F], F]:
    def register(rule: F) -> F:
        RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register
