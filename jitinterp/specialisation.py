"""One kept trace of a jitted function, compiled and ready to run."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .calls import errstate
from .calls.binding import build
from .calls.guards import bind_shape, run_guards
from .errors import RunError
from .runtime.lowering import compile_graph
from .runtime.native.dispatcher import Dispatcher, Outcome
from .runtime.native.link import Routine
from .runtime.reference import ReferenceStage
from .tracing.tracer import Recording


class Specialisation:
    def __init__(self, recording: Recording, *, fuse: bool) -> None:
        graph, self.rows = recording.graph, recording.binding.rows
        self.stop = recording.stop
        self.has_branches = any(node.op == "guard" for node in graph.nodes)
        # Kernels and passes would hide errors, so with any watched every op runs in NumPy's loop.
        bytecode = compile_graph(graph, fuse=fuse, keep_all=bool(recording.watched))
        types = tuple(value.type for value in graph.inputs)
        self.routine = Routine(bytecode, 0, types, recording.binding, recording.watched)

    def run(
        self, dispatcher: Dispatcher | None, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        """The call's result, or an Outcome. Without a dispatcher, only the reference loop runs."""
        objects = run_guards(self.rows, args, kwargs)
        if len(objects) < len(self.rows):
            return Outcome.REFUSED
        outcome = dispatcher.run(self.routine, args, kwargs) if dispatcher else Outcome.REFUSED
        return self._run_in_python(objects) if outcome is Outcome.REFUSED else outcome

    def first_failure(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        """Why this trace does not serve a call."""
        passed = len(run_guards(self.rows, args, kwargs))
        if passed < len(self.rows):
            return f"the call broke the guard: {self.rows[passed].describe()}"
        return "the call took another path"

    @cached_property
    def _reference(self) -> ReferenceStage:
        return ReferenceStage(self.routine.bytecode, 0)

    def _run_in_python(self, objects: Sequence[Any]) -> Any:
        binding = self.routine.binding
        inputs = [np.asarray(objects[row]) for row in binding.inputs]
        sizes: dict[str, int] = {}
        for kind, array in zip(self.routine.input_types, inputs, strict=True):
            bind_shape(kind.shape, array.shape, sizes)
        if any(
            array.dtype != kind.dtype
            for kind, array in zip(self.routine.input_types, inputs, strict=True)
        ):
            return Outcome.REFUSED  # an int of more than 64 bits
        try:
            with errstate.raising(self.routine.watched):
                outputs = self._reference.run(inputs, sizes)
        except RunError:
            return Outcome.DROPPED
        return Outcome.PLAIN if binding.result is None else build(binding.result, objects, outputs)
