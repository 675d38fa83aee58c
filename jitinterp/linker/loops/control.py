"""Branches and loops inside a loop's kernel. An array that they write stays where it is."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from jitinterp_ir import Graph, Node, TensorType, Value

from ...kernels.ir import INT64, Break, Const, Expr, If, Name, apply
from ...passes.subgraphs import has_op
from .. import layout
from ..layout import Buffer, View
from .hoisting import hoistable, holds_throughout
from .kernel import Complex, Element, Item, Lazy, LoopKernel, component, reads_of
from .scope import Check, Scope, form

CHUNK = 1 << 20  # passes of an outermost loop between two polls
TYPICAL_WALK = 256  # passes, to count for a loop that does not count its own


def _in_memory(scope: Scope, node: Node, operands: list[Item]) -> list[Item]:
    """A lazy value could be computed many times, or never, or after a write to what it reads."""
    buffers = {read.view.buffer for item in operands for read in reads_of(item)}
    for value, item in scope.live.items():
        if isinstance(item, Lazy) and any(read.view.buffer in buffers for read in item.reads):
            scope.live[value] = scope.copy(item, value)
    pairs = zip(operands, node.inputs, strict=True)
    return [scope.copy(x, v) if isinstance(x, Lazy) and not x.is_free else x for x, v in pairs]


def _can_be_a_home(kernel: LoopKernel, item: Item, buffers: set[Buffer]) -> bool:
    """Whether a result of a branch or a loop, which is in C order, may lie there."""
    if not (isinstance(item, View) and item.buffer in buffers and item.writeable):
        return False
    return layout.kept_order(item, kernel.sizes) == list(range(len(item.shape)))


def _spare(scope: Scope, operands: Sequence[Item]) -> set[Buffer]:
    buffers = {x.buffer for x in operands if isinstance(x, View)} & scope.writable
    return {buffer for buffer in buffers if not scope.is_read_later(buffer)}


def _move(kernel: LoopKernel, homes: Sequence[Item], results: Sequence[Item]) -> None:
    """Give each home its result, all at once."""
    pairs = list(zip(homes, results, strict=True))
    pending = [(home, x) for home, x in pairs if isinstance(home, View)]
    pending = [
        (home, x) for home, x in pending if not (isinstance(x, View) and layout.is_same(home, x))
    ]
    while pending:
        for place, (home, _) in enumerate(pending):
            others = (x for k, (_, x) in enumerate(pending) if k != place)
            if all(read.view.buffer is not home.buffer for x in others for read in reads_of(x)):
                kernel.assign(*pending.pop(place))
                break
        else:  # they form a cycle, as in a swap
            home, item = pending.pop(0)
            pending.append((home, kernel.copy(item, home.dtype)))
    for variable, value in pairs:
        if not isinstance(variable, View | Lazy):
            kernel.set(variable, value)


def _new_variable(kernel: LoopKernel, value: Value) -> Element:
    names = [kernel.out.fresh("v", component(value.dtype)) for _ in range(2)]
    return Complex(*names) if value.dtype.kind == "c" else names[0]


@form("cond")
def _cond(scope: Scope, node: Node, operands: list[Item]) -> list[Item]:
    kernel, (flag, *operands) = scope.kernel, _in_memory(scope, node, operands)
    assert isinstance(flag, Expr)
    spare, branch, results = _spare(scope, operands), If(flag, [], []), []
    for name, block in (("then", branch.then), ("otherwise", branch.otherwise)):
        with kernel.out.inside(block):
            results.append(scope.inner(node.attrs[name], operands, spare).run())
    homes: list[Item] = []
    for value, *candidates in zip(node.outputs, *results, strict=True):
        given = [x for x in operands if isinstance(x, View) and _can_be_a_home(kernel, x, spare)]
        views = [x for x in candidates if isinstance(x, View)]
        kept = (x for x in given for view in views if layout.is_same(x, view))
        if not value.shape:
            homes.append(_new_variable(kernel, value))
        elif home := next(kept, None):
            homes.append(home)
            spare.remove(home.buffer)
        else:
            homes.append(scope.new(value))
    for block, items in zip((branch.then, branch.otherwise), results, strict=True):
        with kernel.out.inside(block):
            _move(kernel, homes, items)
    kernel.out.add(branch)
    return homes


class Counter(NamedTuple):
    """The first of the carry counts up by one, and the loop ends when it reaches `limit`."""

    limit: Value  # of the test
    other: Value | None  # a further condition for going on


def _step(node: Node, place: int, fixed: Sequence[Item]) -> int:
    """The constant that each pass adds to an integer of the carry, or else 0."""
    body = node.attrs["body"]
    makers = {value: each for each in body.nodes for value in each.outputs}
    step = makers.get(body.outputs[place])
    if not step or step.op not in ("add", "subtract") or step.inputs[0] is not body.inputs[place]:
        return 0
    if step.outputs[0].type != TensorType(np.dtype(np.int64), ()):
        return 0
    given = dict(zip(body.inputs[len(node.outputs) :], fixed, strict=True)).get(step.inputs[1])
    maker = makers.get(step.inputs[1])
    by = given.value if isinstance(given, Const) else maker.attrs.get("value", 0) if maker else 0
    return int(by) if step.op == "add" else -int(by)


def _walks_an_array(node: Node, fixed: Sequence[Item]) -> bool:
    """Whether each pass indexes by an integer that moves one way. Such a loop must soon end."""
    body = node.attrs["body"]
    keys = {key for n in body.nodes if n.op == "gather" for key in n.inputs[1:]}
    places = (place for place in range(len(node.outputs)) if body.inputs[place] in keys)
    return any(_step(node, place, fixed) for place in places)


def counter_of(node: Node, fixed: Sequence[Item]) -> Counter | None:
    test = node.attrs["test"]
    makers = {value: each for each in test.nodes for value in each.outputs}
    if not node.outputs or _step(node, 0, fixed) != 1:
        return None
    goes_on, other = makers.get(test.outputs[0]), None
    if goes_on and goes_on.op == "logical_and":
        other, last = goes_on.inputs
        goes_on = makers.get(last)
    if not goes_on or goes_on.op != "less" or goes_on.inputs[0] is not test.inputs[0]:
        return None
    changing = set(test.inputs[: len(node.outputs)])
    for each in test.nodes:
        changing.update(each.outputs if not changing.isdisjoint(each.inputs) else ())
    is_pure = not any(each.op in ("python", "draw") for each in test.nodes)
    return (
        Counter(goes_on.inputs[1], other) if is_pure and goes_on.inputs[1] not in changing else None
    )


@form("while")
def _while(scope: Scope, node: Node, operands: list[Item]) -> list[Item]:
    kernel, carried = scope.kernel, len(node.outputs)
    operands = _in_memory(scope, node, operands)
    spare, homes = _spare(scope, operands), list[Item]()
    for place, (item, value) in enumerate(zip(operands, node.outputs, strict=False)):
        later = (x.buffer for x in operands[place + 1 :] if isinstance(x, View))
        if not isinstance(item, View | Lazy):
            homes.append(kernel.variable("v", item))
        else:
            homes.append(
                item
                if _can_be_a_home(kernel, item, spare - set(later))
                else scope.copy(item, value)
            )
    write_loop(scope, node, homes, operands[carried:])
    return [home if isinstance(home, View | Lazy) else kernel.variable("t", home) for home in homes]


def write_loop(
    scope: Scope, node: Node, homes: list[Item], fixed: list[Item], parts: int = 1
) -> None:
    """`homes` have the carry: a variable for each scalar, and memory of its own for each array.

    Of a counted loop in `parts`, the kernel runs those from its `begin` to its `end`.
    """
    kernel, out = scope.kernel, scope.kernel.out
    test, body = node.attrs["test"], node.attrs["body"]
    buffers = [home.buffer for home in homes if isinstance(home, View)]

    def now() -> list[Item]:
        return [x if isinstance(x, View | Lazy) else kernel.variable("c", x) for x in homes] + fixed

    def tested(output: Value) -> Expr:
        stage = test.stages[0]
        graph = Graph(test.name, (type(stage)(stage.inputs, stage.nodes, (output,)),))
        (result,) = scope.inner(graph, now(), ()).run()
        assert isinstance(result, Expr)
        return result

    def run_pass(index: Name | None = None, proven: Collection[Check] = ()) -> None:
        inner = scope.inner(body, [index, *now()[1:]] if index is not None else now(), buffers)
        inner.depth, inner.proven = inner.depth + 1, proven
        inner.is_a_walk = index is None and _walks_an_array(node, fixed)
        _move(kernel, homes, inner.run())

    is_innermost = not has_op(body.nodes, "while") and not any(
        v.shape for n in body.nodes for v in n.outputs if n.op not in ("write", "cond")
    )
    if (counter := counter_of(node, fixed)) is None:
        polls = not (is_innermost and scope.depth and _walks_an_array(node, fixed))
        with out.repeat(True):
            with out.when(~tested(test.outputs[0])):
                out.add(Break())
            if polls:
                kernel.spend(1)
            run_pass()
        out.assign(kernel.fuel, kernel.fuel - (0 if polls else TYPICAL_WALK))
        return
    assert isinstance(homes[0], Expr)
    start, limit = out.let("start", homes[0]), out.let("limit", end := tested(counter.limit))
    if parts > 1:  # the last part has a pass if any has, and so leaves the last pass's scalars
        count = out.let("count", apply("max", limit, 0))
        share = out.let("share", count // parts)
        for bound, part in zip((start, limit), out.function.parameters[1:3], strict=True):
            out.assign(bound, share * part + (count - share * parts) * part // parts)
        kernel.set(homes[0], start)
    is_bounded = isinstance(end, Const) and end.value <= CHUNK
    is_bounded |= has_op(body.nodes, "gather") or has_op(body.nodes, "write")

    def loop(
        first: Expr, last: Expr, polls: bool, proven: Collection[Check], *, compact: bool
    ) -> None:
        with out.loop(out.fresh("i", INT64).name, first, last, compact=compact) as index:
            if counter.other is not None:
                with out.when(~tested(counter.other)):
                    out.add(Break())
            if polls:
                kernel.spend(1)
            run_pass(index, proven)

    def passes(first: Expr, last: Expr, *, polls: bool) -> None:
        if polls or (hoisted := hoistable(body, len(homes))) is None:
            return loop(first, last, polls, (), compact=False)
        with out.when(first < last):
            with out.when(holds_throughout(scope, hoisted, (first, last - 1), now()[1:])):
                loop(first, last, polls, hoisted.checks, compact=False)
            with out.otherwise():
                loop(first, last, polls, (), compact=True)

    # A poll in each pass would keep a tight loop from vectorising. One that indexes is not endless.
    if not (is_innermost and is_bounded) or (counter.other is not None and not scope.depth):
        passes(start, limit, polls=True)
    elif scope.depth:
        passes(start, limit, polls=False)
        out.assign(kernel.fuel, kernel.fuel - apply("min", homes[0] - start, CHUNK * CHUNK))
    else:
        with out.repeat(homes[0] < limit):
            first = out.let("first", homes[0])
            count = out.let(
                "count",
                apply("min", apply("max", apply("wrapping_subtract", limit, first), 1), CHUNK),
            )
            kernel.spend(count)
            passes(first, first + count, polls=False)
