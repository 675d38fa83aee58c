"""One subgraph while its code is written: what each value is, and which memory may be written."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeAlias

from jitinterp_ir import Graph, Node, Value

from .. import layout
from ..layout import Buffer, View
from .kernel import Item, Lazy, LoopKernel, reads_of

Check: TypeAlias = tuple[Node, int]  # the index along an axis of a gather or a write, or a guard
GUARD = -1


class Scope:
    """`writable` are the buffers that nothing outside the subgraph will read again."""

    def __init__(
        self, kernel: LoopKernel, graph: Graph, operands: Sequence[Item], writable: Iterable[Buffer]
    ) -> None:
        self.kernel, self.graph, self.writable = kernel, graph, set(writable)
        self.uses = Counter(value for node in graph.nodes for value in node.inputs)
        self.uses.update(graph.outputs)
        self.live = {
            v: item for v, item in zip(graph.inputs, operands, strict=True) if self.uses[v]
        }
        self.depth = 0  # of the loops around it
        self.is_a_walk = False  # it is in a loop whose index moves along an array by itself
        self.proven: Collection[Check] = ()  # the checks that cannot fail here

    def inner(self, graph: Graph, operands: Sequence[Item], writable: Iterable[Buffer]) -> "Scope":
        scope = type(self)(self.kernel, graph, operands, writable)
        scope.depth, scope.is_a_walk = self.depth, self.is_a_walk
        return scope

    def run(self) -> list[Item]:
        """Write the code of each node, and return the graph's outputs."""
        for node in self.graph.nodes:
            operands = [self.live[value] for value in node.inputs]
            for value in node.inputs:
                self.uses[value] -= 1
                if not self.uses[value]:
                    del self.live[value]
            for value, item in zip(
                node.outputs, FORMS.get(node.op, FORMS[""])(self, node, operands), strict=True
            ):
                item = self._settled(value, item)
                if self.uses[value]:
                    self.live[value] = item
        return [self.live[value] for value in self.graph.outputs]

    def _settled(self, value: Value, item: Item) -> Item:
        """A scalar is read at once, before a write can change it. Only one reader can be lazy."""
        if isinstance(item, View | Lazy) and not value.shape:
            return self.kernel.element(item, ())
        is_shared = isinstance(item, Lazy) and not item.is_free and self.uses[value] != 1
        return self.copy(item, value) if is_shared else item

    def copy(self, item: Item, value: Value) -> View:
        view = self.kernel.copy(item, value.dtype)
        self.writable.add(view.buffer)
        return view

    def new(self, value: Value) -> View:
        view = self.kernel.allocate(value.dtype, value.shape)
        self.writable.add(view.buffer)
        return view

    def view(self, item: Item, value: Value) -> View:
        return item if isinstance(item, View) else self.copy(item, value)

    def is_read_later(self, buffer: Buffer) -> bool:
        return any(
            read.view.buffer is buffer for item in self.live.values() for read in reads_of(item)
        )

    def clear(self, region: View) -> None:
        """Move aside each value that is still needed, and that a write to `region` could change."""
        for value, item in self.live.items():
            views = (read.view for read in reads_of(item) if read.view.buffer is region.buffer)
            if any(layout.may_overlap(view, region, self.kernel.sizes) for view in views):
                self.live[value] = self.copy(item, value)


Form: TypeAlias = Callable[[Scope, Node, list[Item]], Sequence[Item]]
FORMS: dict[str, Form] = {}  # by op. That of "" takes every other op


def form(*ops: str) -> Callable[[Form], Form]:
    def register(function: Form) -> Form:
        FORMS.update(dict.fromkeys(ops, function))
        return function

    return register
