"""Decides where a zero wins over an infinity or a NaN in the chain rule's product.

It wins where it is structural: an element that no result uses, a choice that was not taken, or a
square under a root at the origin. Any other zero may have come from an overflow or an underflow,
and the product must then be NaN.

Where every element is used, that is ordinary multiplication. Elsewhere the cotangent's zeros win,
since they cannot be told apart. So there a slope that vanishes just after an infinite one is made
NaN, before it can zero the cotangent.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import reduce

from jitinterp_ir import Node, Value
from jitinterp_ir.dims import product

from ..ops import OPS, Kind
from .roots import POWERS, squares_under
from .terms import Emitter, Term, Zeros

MAX_DEPTH = 5  # from an infinite slope to the zero one that would hide it

_CHOICES = ("where", "maximum", "minimum", "fmax", "fmin", "clip", "heaviside", "chain")
_OVERFLOWING = ("exp", "exp2", "expm1", "cosh", "sinh", "ufunc")
_VIEWS = ("index", "reshape", "transpose", "broadcast")
_USE_ALL = (*_VIEWS, "sum", "matmul", "concatenate", "stack", "split", "part")
# The operand at which each op's slope is infinite, or its size if the sign does not matter.
_POLES = dict.fromkeys(["sqrt", "cbrt", "log", "log2", "log10", *POWERS], 0)
_POLES |= {"log1p": -1, "arccosh": 1}
_POLES_AT_ONE = ("arcsin", "arccos", "arctanh")


class ZeroRules:
    """For one backward walk, which tells it of each node in turn."""

    def __init__(self, emitter: Emitter, active: Collection[Value]) -> None:
        self.emitter, self.active = emitter, active
        self.all_used: set[Value] = set()
        self._under_roots: set[Value] = set()
        self._readers = defaultdict[Value, list[Node]](list)

    def prepare(self, node: Node, gs: Sequence[Term | None], y: Term, xs: Sequence[Term]) -> None:
        """Annotate what the node's rule is about to get."""
        is_used = all(value in self.all_used for value in node.outputs)
        is_spared = node.op in _OVERFLOWING and self._is_only_a_divisor(node)
        zeros = Zeros.NONE_WIN if is_used and not is_spared else Zeros.OWN_WIN
        zeros = Zeros.BOTH_WIN if node.outputs[0] in self._under_roots else zeros
        squares, y.is_norm = squares_under(self.emitter, node, self.active)
        if not self.emitter.zeros_win:  # going forwards, the squares come first and give a zero
            zeros = Zeros.BOTH_WIN if y.is_norm else Zeros.NONE_WIN
        for g in filter(None, gs):
            g.zeros = zeros
        self._under_roots.update(square.outputs[0] for square in squares)
        for value in node.inputs:
            self._readers[value].append(node)
        if is_used and self._uses_all(node):
            self.all_used.update(node.inputs)
        if zeros is Zeros.OWN_WIN and OPS[node.op].kind is Kind.POINTWISE:
            for x in xs if node.op not in (*_CHOICES, "add", "subtract") else ():
                x.is_singular = self._singular(x.value, MAX_DEPTH)

    def _uses_all(self, node: Node) -> bool:
        if node.op == "index":
            return product(node.inputs[0].shape) == product(node.outputs[0].shape)
        if node.op == "fft":  # unless it cuts its operand short
            points, length = node.attrs["points"], node.inputs[0].shape[node.attrs["axis"]]
            return bool(length == (points // 2 + 1 if node.attrs["kind"] == "irfft" else points))
        if node.op == "multiply":  # but not by a mask
            makers = filter(None, map(self.emitter.makers.get, node.inputs))
            return not any(m.op == "cast" and m.inputs[0].dtype == bool for m in makers)
        is_pointwise = OPS[node.op].kind is Kind.POINTWISE and node.op not in _CHOICES
        return is_pointwise or node.op in _USE_ALL

    def _is_only_a_divisor(self, node: Node) -> bool:
        """Where the `exp` of `1 / (1 + exp(z))` overflows, the true slope does round to zero."""
        readers = self._readers[node.outputs[0]]
        if len(readers) == 1 and readers[0].op == "add":
            node, readers = readers[0], self._readers[readers[0].outputs[0]]
        return bool(readers) and all(
            reader.op == "reciprocal"
            or (reader.op == "divide" and reader.inputs[0] not in node.outputs)
            for reader in readers
        )

    def _singular(self, value: Value, depth: int) -> Term | None:
        """Where the slope of `value` is infinite, or None if no op just before it could say so."""
        node = self.emitter.makers.get(value)
        if node is None or value not in self.active or not depth or node.op in _CHOICES:
            return None
        x = self.emitter.term(node.inputs[0])
        if x.dtype.kind != "f":
            return None
        if node.op in _POLES and _may_have_a_pole(self.emitter, node):
            return x.equals(_POLES[node.op])
        if node.op in _POLES_AT_ONE:
            return x.op("absolute").equals(1)
        if node.op == "ufunc" and len(node.inputs) > 1:  # such as `xlogy`
            return self.emitter.term(value).op("isinf")
        if OPS[node.op].kind is not Kind.POINTWISE and node.op not in (*_VIEWS, "sum"):
            return None
        found = [flags for v in node.inputs if (flags := self._singular(v, depth - 1))]
        if not found or OPS[node.op].kind is Kind.POINTWISE:
            return reduce(Term.__or__, found) if found else None
        flags = found[0].broadcast(x.shape)
        if node.op == "sum":
            return flags.op("any", axes=node.attrs["axes"])
        return flags.op(node.op, **node.attrs)


def _may_have_a_pole(emitter: Emitter, node: Node) -> bool:
    exponent = emitter.term(node.inputs[1]).number if node.op in POWERS else 0.5
    return exponent is not None and 0 < exponent < 1
