"""Makes the kinks on one value choose the same side.

People write smooth functions with `abs`, `maximum` and `where`, and start their fits on the kink.
The midpoint of each op by itself is then wrong. So the gradient is the mean of two one-sided
gradients of the whole: the ops are copied for each side, and a tie goes the way that its operands
move when the variables move in one fixed direction, or in the opposite one. A lone kink keeps its
midpoint. A comparison that is tied has chosen a side already, and the kinks follow it.

A first derivative needs the copies only from one kink to the next. One that will be differentiated
again needs them to the end, with their own forward values, so that each side stays on its side.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from jitinterp_ir import Node, Value

from ..ops import OPS, Kind
from .table import RULES, MissingDerivative
from .terms import Emitter, Term

_EXTREMES = {"maximum": 1, "fmax": 1, "minimum": -1, "fmin": -1}
_KINKS = ("absolute", "fabs", "copysign", "clip", *_EXTREMES)
# The side of `a - b` that a tie is counted with.
_ORDERINGS = {"less": 1, "greater_equal": 1, "greater": -1, "less_equal": -1}
_CONTINUOUS = 1e-6  # two branches this close, relatively, meet at their boundary


def with_sides(
    emitter: Emitter, forward: Sequence[Node], active: Collection[Value], results: Iterable[Value]
) -> tuple[Sequence[Node], dict[Value, Value]]:
    """The nodes to differentiate, and for each copied value an original that rules may read."""
    ops = [node.op for node in forward if node.outputs and node.outputs[0] in active]
    if ops.count("where") < 2 and not any(op in _KINKS or op == "sign" for op in ops):
        return forward, {}
    switches = _Switches(emitter, _relevant(forward, results), active)
    if not switches.locked:
        return forward, {}
    return _Sides(switches).rewrite(forward)


def _relevant(forward: Sequence[Node], results: Iterable[Value]) -> list[Node]:
    live, nodes = set(results), []
    for node in reversed(forward):
        if node.op == "guard" or not live.isdisjoint(node.outputs):
            live.update(node.inputs)
            nodes.append(node)
    return nodes[::-1]


def _is_pointwise(node: Node) -> bool:
    """Complex numbers have no sides, so what comes of them counts as a source."""
    if any(value.dtype.kind == "c" for value in (*node.inputs, *node.outputs)):
        return False
    return OPS[node.op].kind is Kind.POINTWISE and len(node.outputs) == 1 and node.op in RULES


class _Switches:
    """Finds the kinks that cannot take their midpoints, because something else is tied with them.

    A *source* is a value that no pointwise op makes. Two switches can be tied together only if they
    have sources in common. A set of sources is held as the bits of an int.
    """

    def __init__(self, emitter: Emitter, nodes: Sequence[Node], active: Collection[Value]) -> None:
        self.emitter, self.nodes, self.active = emitter, nodes, active
        self.numbers = _value_numbers(nodes)
        self.made: dict[Value, int] = {}  # the sources of what pointwise ops make
        self.orderings: list[Node] = []
        kinks: dict[Node, int] = {}
        in_series, after = set[int](), defaultdict[Value, frozenset[int]](frozenset)
        for node in nodes:
            is_ordering = node.op in _ORDERINGS and node.inputs[0].dtype.kind != "c"
            if is_ordering and self.sources(node.inputs):
                self.orderings.append(node)
            if _is_pointwise(node) and node.outputs[0] in active:
                self.made[node.outputs[0]] = self.sources(node.inputs)
                earlier = frozenset[int]().union(*(after[value] for value in node.inputs))
                if switch := self._switch(node):
                    kinks[node] = sources = self.sources(switch)
                    in_series |= {sources} if sources in earlier or self.sign_in(node) else set()
                    earlier |= {sources}
                after[node.outputs[0]] = earlier
        in_series |= {sources for node, sources in kinks.items() if self.voters(node)}
        self.locked = {n for n, s in kinks.items() if emitter.is_nested or s in in_series}
        self.locked.update(self._contradicting_wheres())

    def number(self, value: Value) -> int:
        return self.numbers.setdefault(value, len(self.numbers))

    def sources(self, values: Iterable[Value]) -> int:
        found = (self.made.get(v) or 1 << self.number(v) for v in values if v in self.active)
        return reduce(int.__or__, found, 0)

    def _switch(self, node: Node) -> Sequence[Value]:
        """The values that decide the side of a kink."""
        if node.inputs[0].dtype.kind != "f":
            return ()
        return node.inputs if node.op in _KINKS else (self.sign_in(node) or ())[:1]

    def sign_in(self, node: Node) -> tuple[Value, Value] | None:
        """The z and the w of `sign(z) * w` or `copysign(w, z)`, which may be smooth at z = 0."""
        pairs = [(node.inputs[1], node.inputs[0])] if node.op == "copysign" else []
        for sign, w in (node.inputs, node.inputs[::-1]) if node.op == "multiply" else ():
            if (maker := self.emitter.makers.get(sign)) and maker.op == "sign":
                pairs.append((maker.inputs[0], w))
        return next(((z, w) for z, w in pairs if self.sources([z]) & self.sources([w])), None)

    def ordering_of(self, where: Node) -> Node | None:
        maker = self.emitter.makers.get(where.inputs[0])
        return maker if maker in self.orderings else None

    def voters(self, node: Node) -> list[Node]:
        """The comparisons that can be tied on the same value as a kink or a `where`."""
        own = self.ordering_of(node) if node.op == "where" else node
        assert own is not None
        mine = self.sources(own.inputs)
        return [
            other
            for other in self.orderings
            if other.outputs[0].shape == own.outputs[0].shape
            and mine | (theirs := self.sources(other.inputs)) in (mine, theirs)
        ]

    def _contradicting_wheres(self) -> list[Node]:
        """As in `where(x > 0, x, 0) + where(x < 0, x, 0)`, where 0 is on both sides."""
        groups = defaultdict[frozenset[int], dict[Node, int]](dict)
        for node in self.nodes:
            if node.op == "where" and node.outputs[0] in self.active and _is_pointwise(node):
                if ordering := self.ordering_of(node):
                    a, b = map(self.number, ordering.inputs)
                    groups[frozenset([a, b])][node] = _ORDERINGS[ordering.op] * (1 if a < b else -1)
        return [node for group in groups.values() if len({*group.values()}) > 1 for node in group]


def _value_numbers(nodes: Sequence[Node]) -> dict[Value, int]:
    """Equal for values that are computed in the same way."""
    numbers: dict[Value, int] = {}
    known: dict[Hashable, int] = {}
    for node in nodes:
        inputs = tuple(numbers.setdefault(value, len(numbers)) for value in node.inputs)
        attrs = tuple((name, _hashable(item)) for name, item in node.attrs.items())
        for place, value in enumerate(node.outputs):
            numbers[value] = known.setdefault((node.op, inputs, attrs, place), len(numbers))
    return numbers


def _hashable(item: Any) -> Any:
    if isinstance(item, np.ndarray):
        return (item.dtype, item.item()) if item.ndim == 0 else id(item)
    return item


class _Sides:
    """Makes the two copies."""

    def __init__(self, switches: _Switches) -> None:
        self.switches, self.emitter, self.active = switches, switches.emitter, switches.active
        # How fast each value moves along the direction. Side 0 has every kink at its midpoint.
        self.rates: dict[int, dict[Value, Term]] = {0: {}, 1: {}, -1: {}}
        self.copies: dict[int, dict[Value, Value]] = {1: {}, -1: {}}
        self.walk: list[Node] = []

    def rewrite(self, forward: Sequence[Node]) -> tuple[list[Node], dict[Value, Value]]:
        emitter, locked = self.emitter, self.switches.locked
        leading = self._pointwise_before([*locked, *self.switches.orderings])
        for node in self.switches.nodes:
            if node in leading:
                self._move(node, 0)
        relevant, location = set(self.switches.nodes), emitter.location
        for node in forward:
            follows = not self.copies[1].keys().isdisjoint(node.inputs) and node in relevant
            is_wanted = _can_be_copied(node) if emitter.is_nested else node in leading
            if node in locked or (follows and is_wanted and node.outputs[0] in self.active):
                emitter.location = node.location
                self._copy(node, moves=node in leading)
            else:
                self.walk.append(node)
        emitter.location = location
        pairs = () if emitter.is_nested else (p for c in self.copies.values() for p in c.items())
        return self.walk, {copy: original for original, copy in pairs}

    def _pointwise_before(self, ends: Sequence[Node]) -> set[Node]:
        found, live = set[Node](), {value for node in ends for value in node.inputs}
        for node in reversed(self.switches.nodes):
            if node.outputs and node.outputs[0] in live and node.outputs[0] in self.switches.made:
                found.add(node)
                live.update(node.inputs)
        return found

    # Rates.

    def rate_of(self, value: Value, side: int) -> Term:
        if value not in self.active:
            return self.emitter.constant(0, float)
        found = self.rates[side].get(value) or self.rates[0].get(value)
        return found or self.emitter.constant(
            math.sqrt(math.pi + self.switches.number(value)), float
        )

    def _move(self, node: Node, side: int) -> None:
        """Find the rate of a node's result from its rule."""
        y, xs = self.fixed_value(node.outputs[0]), list(map(self.fixed_value, node.inputs))
        one = self.emitter.constant(1, y.dtype)
        is_list = OPS[node.op].multiple
        try:
            parts = RULES[node.op](*(([one], [y]) if is_list else (one, y)), *xs, **node.attrs)
        except (MissingDerivative, KeyError):
            return  # it counts as a source, and the backward walk reports it if it matters
        terms = [
            part.cast(float).times(self.rate_of(value, side))
            for value, part in zip(node.inputs, parts, strict=False)
            if value in self.active and isinstance(part, Term)
        ]
        total = reduce(Term.__add__, terms) if terms else self.emitter.constant(0, float)
        self.rates[side][node.outputs[0]] = total

    def fixed_value(self, value: Value) -> Term:
        """The value for deciding sides, which the next derivative must not look into."""
        x = self.emitter.term(value)
        return x.op("stop_gradient") if self.emitter.is_nested and value in self.active else x

    def direction_of(self, node: Node, side: int) -> Term:
        """Positive to go along the direction, and negative to go against it."""
        total = self.emitter.constant(side / 2, float)
        for voter in self.switches.voters(node):
            a, b = voter.inputs
            vote = (self.rate_of(a, 0) - self.rate_of(b, 0)).op("sign") * _ORDERINGS[voter.op]
            total += self.fixed_value(a).equals(self.fixed_value(b)).where(vote, 0)
        return total

    # Copies.

    def _copy(self, node: Node, *, moves: bool) -> None:
        for side, copies in self.copies.items():
            if node in self.switches.locked:
                copies[node.outputs[0]] = _Lock(self, node, side).result()
                continue
            outputs = tuple(Value(value.type) for value in node.outputs)
            inputs = tuple(copies.get(value, value) for value in node.inputs)
            self.add(replace(node, inputs=inputs, outputs=outputs))
            copies.update(zip(node.outputs, outputs, strict=True))
            if moves:
                self._move(node, side)
        for y in node.outputs:
            total, half = Value(y.type), self.emitter.constant(0.5, y.dtype).value
            self.add(Node("add", (self.copies[1][y], self.copies[-1][y]), (total,)))
            self.walk.append(Node("multiply", (total, half), (y,), {}, node.location))

    def add(self, node: Node, **for_the_rule: Any) -> None:
        self.emitter.append(node)
        self.walk.append(replace(node, attrs=for_the_rule) if for_the_rule else node)


def _can_be_copied(node: Node) -> bool:
    kind = OPS[node.op].kind
    return kind is not Kind.OTHER or node.op in ("matmul", "fft")


class _Operand(NamedTuple):
    """A value as the original has it, as one side's copy has it, and its rate on that side."""

    fixed: Term
    copy: Value
    rate: Term


class _Lock:
    """One side's copy of one kink: a choice or a change of sign, with no tie left."""

    def __init__(self, sides: _Sides, node: Node, side: int) -> None:
        self.sides, self.node, self.side = sides, node, side
        self.direction = sides.direction_of(node, side)

    def result(self) -> Value:
        node = self.node
        if node.op == "where":
            found = self._where()
        elif node.op == "clip":
            x, low, high = map(self._operand, node.inputs)
            found = self._extreme("minimum", self._extreme("maximum", x, low), high)
        elif node.op in _EXTREMES:
            found = self._extreme(node.op, *map(self._operand, node.inputs))
        else:
            found = self._signed()
        self.sides.rates[self.side][node.outputs[0]] = found.rate
        return found.copy

    def _operand(self, value: Value) -> _Operand:
        sides = self.sides
        copy = sides.copies[self.side].get(value, value)
        return _Operand(sides.fixed_value(value), copy, sides.rate_of(value, self.side))

    def _rises(self, rate: Term) -> Term:
        """What does not move at all rises on one side, and so still gets its midpoint."""
        change = self.direction * rate
        return ~(change < 0) if self.side > 0 else change > 0

    def _choose(self, mask: Term, a: _Operand, b: _Operand, **for_the_rule: Any) -> _Operand:
        fixed = mask.where(a.fixed, b.fixed)
        copy = Value(fixed.value.type)
        self.sides.add(Node("where", (mask.value, a.copy, b.copy), (copy,)), **for_the_rule)
        return _Operand(fixed, copy, mask.where(a.rate, b.rate))

    def _extreme(self, op: str, a: _Operand, b: _Operand) -> _Operand:
        wins = a.fixed > b.fixed if _EXTREMES[op] > 0 else a.fixed < b.fixed
        wins |= (b if op.startswith("f") else a).fixed.op("isnan")
        gains = self._rises((a.rate - b.rate) * _EXTREMES[op])
        return self._choose(wins | (a.fixed.equals(b.fixed) & gains), a, b, keeps_nans=True)

    def _where(self) -> _Operand:
        """Where its branches meet, a tie may take either."""
        ordering = self.sides.switches.ordering_of(self.node)
        assert ordering is not None
        a, b, yes, no = map(self._operand, (*ordering.inputs, *self.node.inputs[1:]))
        gap, size = ((yes.fixed - no.fixed).op("absolute"), yes.fixed.op("absolute"))
        is_free = a.fixed.equals(b.fixed) & gap.op("less_equal", _CONTINUOUS * size)
        rises = self._rises(a.rate - b.rate)
        holds = rises if ordering.op.startswith("greater") else ~rises
        return self._choose(is_free.where(holds, a.fixed.op(ordering.op, b.fixed)), yes, no)

    def _signed(self) -> _Operand:
        """`abs(w)`, `sign(z) * w` or `copysign(w, z)`, as `w` times a sign that is never zero."""
        node, pair = self.node, self.sides.switches.sign_in(self.node)
        w = self._operand(pair[1] if pair else node.inputs[0])
        one, is_zero = w.fixed.emitter.constant(1, w.fixed.dtype), w.fixed.equals(0)
        sign = one
        if node.op != "multiply":
            sign = is_zero.where(self._rises(w.rate).where(one, -1), w.fixed.op("sign"))
        if node.op in ("multiply", "copysign"):
            z = self._operand(pair[0] if pair else node.inputs[1])
            other = z.fixed.op("sign") if node.op == "multiply" else one.op("copysign", z.fixed)
            if pair:
                other = (is_zero & z.fixed.equals(0)).where(
                    self._rises(z.rate).where(one, -1), other
                )
            sign = sign * other
        copy = Value(node.outputs[0].type)
        self.sides.add(Node("multiply", (w.copy, sign.broadcast(copy.shape).value), (copy,)))
        return _Operand(w.fixed * sign, copy, w.rate * sign.cast(float))
