"""`Net`: ops over blobs, in an order that gives their dependencies."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from jitinterp_ir import Graph, dot, svg
from jitinterp_ir.drawing import Box, Drawing

from ..errors import PlanError
from ..runtime.code import Code
from ..tracing.tracer import display_name
from .workspace import Workspace, check_name

TYPES = ("simple", "dag")


class Op:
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


class Net(Drawable):
    """`type="simple"` runs the ops in order, and `"dag"` runs independent ones side by side."""

    def __init__(self, name: str, type: str = "simple") -> None:
        if not isinstance(name, str) or not name:
            raise TypeError(f"a net needs a name, not {name!r}")
        if type not in TYPES:
            raise PlanError(f"net {name!r}: the type must be 'simple' or 'dag', not {type!r}")
        self.name, self.type = name, type
        self.ops: tuple[Op, ...] = ()

    def add(
        self,
        op: Callable[..., Any] | Graph,
        inputs: Sequence[str] = (),
        outputs: Sequence[str] = (),
        *,
        name: str | None = None,
        cancel: Callable[[], Any] | None = None,
    ) -> Net:
        """Append `outputs = op(*inputs)`, and return the net.

        `op` is a jitted function, a Graph or any callable, and may return a Future. `cancel`, by
        default the op's own attribute of that name, is called if the plan fails or is cancelled.
        """
        if not (callable(op) or isinstance(op, Graph)):
            raise TypeError(f"net {self.name!r}: an op must be a callable or a Graph, not {op!r}")
        cancel = getattr(op, "cancel", None) if cancel is None else cancel
        if cancel is not None and not callable(cancel):
            raise TypeError(f"net {self.name!r}: the cancel hook {cancel!r} is not callable")
        name = name or (op.name if isinstance(op, Graph) else display_name(op))
        entry = Op(op, _names(inputs, "inputs"), _names(outputs, "outputs"), name, cancel)
        if problem := _problem(entry):
            raise PlanError(f"net {self.name!r}, op {name!r}: {problem}")
        self.ops += (entry,)
        return self

    def run(self, workspace: Workspace) -> None:
        """Run the ops once, as a plan of this net alone."""
        entry_points["run"](self, workspace)

    def _drawing(self) -> Drawing:
        drawing = Drawing(self.name)
        draw_ops(drawing, self.ops, [])
        return drawing

    def __repr__(self) -> str:
        kind = " (dag)" * (self.type == "dag")
        return "\n  ".join([f"net {self.name}{kind}", *map(str, self.ops)])


entry_points: dict[str, Callable[..., None]] = {}  # `plan` fills this in, since it imports nets


def _names(names: Sequence[str], role: str) -> list[str]:
    if isinstance(names, str):
        raise TypeError(f"{role} must be a list of names: write [{names!r}]")
    names = list(names)
    for name in names:
        check_name(name)
    return names


def _problem(op: Op) -> str | None:
    if len(set(op.outputs)) < len(op.outputs):
        return f"the outputs {list(op.outputs)} repeat a name"
    if not isinstance(graph := op.source, Graph):
        return None
    if len(graph.stages) > 1:
        return f"its graph has {len(graph.stages)} stages, and an op runs one"
    if len(graph.inputs) != len(op.inputs):
        return f"its graph takes {len(graph.inputs)} inputs, not {len(op.inputs)}"
    if op.outputs and len(graph.outputs) != len(op.outputs):
        if graph.outputs or not op.is_in_place:
            return f"its graph gives {len(graph.outputs)} outputs, not {len(op.outputs)}"
    return None


def dependencies(ops: Sequence[Op], key: Callable[[str], Any] = str) -> list[set[int]]:
    """For each op, the earlier ones that it must follow. `key` tells which names are one blob."""
    writer: dict[Any, int] = {}
    readers: dict[Any, set[int]] = defaultdict(set)
    found = []
    for place, op in enumerate(ops):
        reads, writes = list(map(key, op.inputs)), list(map(key, op.outputs))
        found.append({writer[blob] for blob in reads + writes if blob in writer})
        for blob in reads:
            readers[blob].add(place)
        for blob in writes:
            found[-1] |= readers.pop(blob, set()) - {place}
            writer[blob] = place
    return found


def draw_ops(drawing: Drawing, ops: Sequence[Op], start: Sequence[int]) -> list[int]:
    """Adds the ops after the boxes in `start`, and returns those that nothing follows."""
    boxes: list[int] = []
    needs = dependencies(ops)
    for op, earlier in zip(ops, needs, strict=True):
        sources = [(boxes[k], ", ".join(ops[k].outputs)) for k in sorted(earlier)]
        box = Box((op.name, f"({', '.join(op.inputs)})"), tip=str(op))
        boxes.append(drawing.add(box, sources or [(number, "") for number in start]))
    followed = set[int]().union(*needs)
    return [box for k, box in enumerate(boxes) if k not in followed] if ops else list(start)
