"""One kept trace of a jitted function, compiled and ready to run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from ..bytecode.lowering import compile_graph
from ..bytecode.reference import ReferenceStage
from ..calls import errstate, generators
from ..calls.binding import DECLINED, Changed, Commit, Fixed, Output, Pack, build
from ..calls.guards import run_guards, written_inputs_overlap
from ..interpreter.code import code_of
from ..linker.dispatcher import Dispatcher, Outcome
from ..linker.link import Routine
from ..tracing.tracer import Recording

_BRANCHES = ("guard", "assume", "dimension", "python", "draw")  # another trace may fare better


class Specialisation:
    def __init__(self, recording: Recording, *, fuse: bool) -> None:
        self._recording, self._fuse = recording, fuse
        self.guards, self.stop = recording.binding.guards, recording.stop
        self.has_branches = any(node.op in _BRANCHES for node in recording.graph.nodes)
        self.has_structure = recording.has_structure
        self.has_branches |= self.has_structure
        self.routine = self._compile(aliased=False)

    @property
    def has_effects(self) -> bool:
        return isinstance(self._recording.binding.result, Commit)

    @property
    def is_compiled(self) -> bool:
        """Or else it only tells which calls are left to Python."""
        return self.stop is None and self._recording.binding.result is not DECLINED

    def routines(self) -> list[Routine]:
        return [self.routine, *([self._aliased] if "_aliased" in vars(self) else [])]

    def routine_for(self, objects: Sequence[Any]) -> Routine:
        inputs = [objects[guard] for guard in self.routine.binding.inputs]
        return (
            self._aliased if written_inputs_overlap(inputs, self.routine.stored) else self.routine
        )

    def run(
        self, dispatcher: Dispatcher | None, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        """The call's result, or an Outcome. Without a dispatcher, only the reference loop runs."""
        objects = run_guards(self.guards, args, kwargs)
        if len(objects) < len(self.guards):
            return Outcome.REFUSED
        routine = self.routine_for(objects)
        if routine.aliased and not self._recording.allows_overlap:
            return Outcome.REFUSED
        outcome = dispatcher.run(routine, args, kwargs) if dispatcher else Outcome.REFUSED
        if outcome is not Outcome.REFUSED or routine.aliased:
            return outcome
        return self._run_in_python(objects)

    def _compile(self, *, aliased: bool) -> Routine:
        # Kernels and passes would hide errors and reorder reads. Without them every op runs in
        # NumPy's own loop, in the order of the program.
        graph, watched = self._recording.graph, self._recording.watched
        keep_all, is_final = aliased or bool(watched), self._recording.is_final
        bytecode = compile_graph(graph, fuse=self._fuse, keep_all=keep_all, is_final=is_final)
        first, binding = bytecode.stages[0], self._recording.binding
        if len(graph.stages) > 1 and binding.result is not None:
            # The caller goes on to the next stage, so it gets the Code and the registers as well.
            count, code = len(first.outputs.registers), code_of(graph, bytecode, fuse=self._fuse)
            kept = Pack(tuple(Output(count + k) for k in range(len(first.kept))))
            binding = replace(binding, result=Pack((binding.result, Fixed(code), kept)))
        types = tuple(value.type for value in first.parameters)
        return Routine(bytecode, 0, types, binding, watched, aliased)

    @cached_property
    def _aliased(self) -> Routine:
        return self._compile(aliased=True)

    def has_path_of(self, recording: Recording) -> bool:
        return _path(self._recording) == _path(recording)

    def has_lost_its_draws(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """Whether another thread has taken the numbers that the trace was made with."""
        objects, streams = run_guards(self.guards, args, kwargs), self._recording.streams
        is_whole = len(objects) == len(self.guards)
        return is_whole and any(generators.position(objects[guard]) != at for guard, at in streams)

    def first_failure(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        """Why this trace does not serve a call."""
        passed = len(run_guards(self.guards, args, kwargs))
        if passed < len(self.guards):
            return f"the call broke the guard: {self.guards[passed].describe()}"
        return "the call took another path"

    @cached_property
    def _reference(self) -> ReferenceStage:
        return ReferenceStage(self.routine.bytecode, 0)

    def _run_in_python(self, objects: Sequence[Any]) -> Any:
        binding = self.routine.binding
        if (found := self.routine.read_inputs(objects)) is None:
            return Outcome.REFUSED
        inputs, sizes = found
        draws = (node for node in self._recording.graph.nodes if node.op == "draw")
        guards = {node.attrs["sources"][0] for node in draws}
        outputs, leases = None, list[generators.Lease]()
        try:
            with suppress(Exception), errstate.raising(self.routine.watched):
                leases += (generators.Lease(objects[guard]) for guard in guards)
                outputs = self._reference.run(inputs, sizes, objects)
            while leases and (outputs is None or binding.result is None):
                leases.pop().restore()
        finally:
            leases.clear()  # a traceback must not keep the locks
        if outputs is None:
            return Outcome.DROPPED
        try:
            return build(binding.result, objects, outputs) if binding.result else Outcome.PLAIN
        except Changed:
            return Outcome.DROPPED


def _path(recording: Recording) -> list[object]:
    nodes = recording.graph.nodes
    return [
        (node.op, node.location, node.attrs.get("reason"), [x.type for x in node.outputs])
        for node in nodes
    ]
