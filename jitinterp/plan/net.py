"""`Net`: ops over blobs, in an order that gives their dependencies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from jitinterp_ir import Graph

from ..errors import PlanError
from ..tracing.tracer import display_name
from .ops import NetOp, OpList
from .plan import Plan
from .workspace import Workspace, checked_names

TYPES = ("simple", "dag")


class Net(OpList):
    """`type="simple"` runs the ops in order, and `"dag"` runs independent ones side by side."""

    def __init__(self, name: str, type: str = "simple") -> None:
        if not isinstance(name, str) or not name:
            raise TypeError(f"a net needs a name, not {name!r}")
        if type not in TYPES:
            raise PlanError(f"net {name!r}: the type must be 'simple' or 'dag', not {type!r}")
        super().__init__(name, type)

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
        if not isinstance(name, str | None):
            raise TypeError(f"net {self.name!r}: an op's name must be a string, not {name!r}")
        name = name or (op.name if isinstance(op, Graph) else display_name(op))
        entry = NetOp(
            op, checked_names(inputs, "inputs"), checked_names(outputs, "outputs"), name, cancel
        )
        if problem := _problem(entry):
            raise PlanError(f"net {self.name!r}, op {name!r}: {problem}")
        self.ops += (entry,)
        return self

    def run(self, workspace: Workspace) -> None:
        """Run the ops once, as a plan of this net alone."""
        Plan(self).run(workspace)


def _problem(op: NetOp) -> str | None:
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
