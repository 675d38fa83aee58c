"""Ops over blobs, and the lists of them that steps run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from jitinterp_ir import Graph, dot, svg
from jitinterp_ir.drawing import Box, Drawing

from ..interpreter.code import Code
from .ordering import must_follow


class NetOp:
    """One entry of a net. `source` is what the user gave."""

    def __init__(
        self,
        source: Callable[..., Any] | Graph,
        inputs: Sequence[str],
        outputs: Sequence[str],
        name: str,
        cancel: Callable[[], Any] | None,
    ) -> None:
        self.source, self.name, self.cancel = source, name, cancel
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        # An op that only writes into its inputs' arrays need not return them.
        self.is_in_place = set(outputs) <= set(inputs)

    @cached_property
    def function(self) -> Callable[..., Any]:
        return Code(self.source) if isinstance(self.source, Graph) else self.source

    def __str__(self) -> str:
        call = f"{self.name}({', '.join(self.inputs)})"
        return f"{', '.join(self.outputs)} = {call}" if self.outputs else call


class Drawable:
    """Gives the pictures of whatever `_drawing` describes."""

    def _drawing(self) -> Drawing:
        raise NotImplementedError

    def to_dot(self) -> str:
        """The ops and what orders them, in Graphviz's DOT language."""
        return dot.to_dot(self._drawing())

    def to_svg(self) -> str:
        return svg.to_svg(self._drawing())

    _repr_svg_ = to_svg


class OpList(Drawable):
    """What steps and runs know of a `Net`, which itself builds on plans, to run alone."""

    def __init__(self, name: str, type: str) -> None:
        self.name, self.type = name, type
        self.ops: tuple[NetOp, ...] = ()

    def _drawing(self) -> Drawing:
        drawing = Drawing(self.name)
        draw_ops(drawing, self.ops, [])
        return drawing

    def __repr__(self) -> str:
        kind = " (dag)" * (self.type == "dag")
        return "\n  ".join([f"net {self.name}{kind}", *map(str, self.ops)])


def dependencies(ops: Sequence[NetOp], key: Callable[[str], Any] = str) -> list[set[int]]:
    """For each op, the earlier ones that it must follow. `key` tells which names are one blob."""
    return must_follow((list(map(key, op.inputs)), list(map(key, op.outputs))) for op in ops)


def draw_ops(drawing: Drawing, ops: Sequence[NetOp], start: Sequence[int]) -> list[int]:
    """Adds the ops after the boxes in `start`, and returns those that nothing follows."""
    boxes: list[int] = []
    needs = dependencies(ops)
    for op, earlier in zip(ops, needs, strict=True):
        sources = [(boxes[k], ", ".join(ops[k].outputs)) for k in sorted(earlier)]
        box = Box((op.name, f"({', '.join(op.inputs)})"), tip=str(op))
        boxes.append(drawing.add(box, sources or [(number, "") for number in start]))
    followed = set[int]().union(*needs)
    return [box for k, box in enumerate(boxes) if k not in followed] if ops else list(start)
