"""`Code`: a graph, ready to run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from jitinterp_ir import Array, Graph, TensorType, Value
from jitinterp_ir.dims import evaluate, symbol, symbols_in

from ..bytecode.instructions import Bytecode, Instruction, Register
from ..bytecode.lists import ListPool
from ..bytecode.lowering import compile_graph
from ..bytecode.reference import ReferenceStage
from ..calls.binding import Binding, Output, Pack, Template
from ..calls.errstate import Watch
from ..calls.guards import Check, Guard, Read, run_guards
from ..graphs import parse, verify
from ..linker.dispatcher import Dispatcher, Outcome
from ..linker.link import Routine, link
from ..linker.sizes import TYPICAL_SIZE, Unlinkable
from ..machine.lock import LOCK
from ..vm import entry
from .inputs import check_inputs


class Code:
    """A graph, optimised and lowered to register bytecode. Immutable, so threads can share it.

    `code(*inputs)` runs the first stage, and returns its one output or a tuple of them.
    `fuse=False` keeps every op apart, with NumPy's exact results. `native=False` runs the
    reference loop, which compiles nothing.
    """

    __slots__ = ("__weakref__", "_bytecode", "_graph", "_options", "_stages")

    def __init__(self, graph: Graph, *, fuse: bool = True, native: bool = True) -> None:
        if not isinstance(graph, Graph):
            raise TypeError(f"Code takes a Graph, not a {type(graph).__name__}: see trace()")
        verify(graph)
        self._load(graph, compile_graph(graph, fuse=fuse), fuse, native)

    def _load(self, graph: Graph, bytecode: Bytecode, fuse: bool, native: bool) -> None:
        self._graph, self._bytecode, self._options = graph, bytecode, (fuse, native)
        self._stages = tuple(
            StageRunner(self._bytecode, number, native) for number in range(len(graph.stages))
        )

    @property
    def graph(self) -> Graph:
        """The graph that this was made from."""
        return self._graph

    @property
    def instructions(self) -> tuple[Instruction, ...]:
        """The instructions of all stages. Their handles index `registers` and `free_flags`."""
        return tuple(item for stage in self._bytecode.stages for item in stage.instructions)

    @property
    def registers(self) -> ListPool[Register]:
        return self._bytecode.registers

    @property
    def free_flags(self) -> ListPool[bool]:
        return self._bytecode.free_flags

    def disassemble(self) -> str:
        """The bytecode as text, which `str(code)` gives too."""
        return self._bytecode.disassemble()

    def __call__(self, *inputs: Any) -> Any:
        stage = self._stages[0]
        results = stage.run_unchecked(*inputs)
        if isinstance(results, Outcome):
            sizes: dict[str, int] = {}
            results = stage.run((), check_inputs(stage.parameters, inputs, sizes), sizes)
        return results[0] if stage.output_count == 1 else tuple(results[: stage.output_count])

    def __str__(self) -> str:
        return self.disassemble()

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (str(self._graph), *self._options)


def code_of(graph: Graph, bytecode: Bytecode, *, fuse: bool) -> Code:
    """A Code around bytecode that has been compiled already."""
    code = Code.__new__(Code)
    code._load(graph, bytecode, fuse, native=True)
    return code


def kernel_sources(code: Code) -> list[str]:
    """The kernels for inputs in C order, with a typical size for each symbol. Nothing is run."""
    sources: dict[str, None] = {}
    for stage in code._stages if entry.is_available() else ():
        routine = stage._routine
        sizes = dict.fromkeys(symbols_in(tuple(t.shape for t in routine.input_types)), TYPICAL_SIZE)
        arrays = [
            np.empty([evaluate(n, sizes) for n in t.shape], t.dtype) for t in routine.input_types
        ]
        with LOCK, suppress(Unlinkable), np.errstate(all="ignore"):
            program = link(routine, run_guards(routine.binding.guards, arrays, {}))
            sources |= dict.fromkeys(program.kernels)
    return list(sources)


def _rebuild(text: str, fuse: bool, native: bool) -> Code:
    return Code(parse(text), fuse=fuse, native=native)


class StageRunner:
    """Runs one stage in the native loop if it can. The reference loop reports any failure."""

    def __init__(self, bytecode: Bytecode, number: int, native: bool) -> None:
        stage, earlier = bytecode.stages[number], bytecode.stages[:number]
        self.parameters = stage.parameters
        self.output_count = len(stage.outputs.registers)
        self._reference = ReferenceStage(bytecode, number)
        self._dispatcher = Dispatcher() if native else None
        # The native loop reads sizes off arrays, so each earlier symbol arrives as an empty one.
        self._symbols = sorted(symbols_in(tuple(v.shape for s in earlier for v in s.parameters)))
        sizes = [Value(TensorType(np.dtype(bool), (symbol(name), 0))) for name in self._symbols]
        carried = earlier[-1].kept if earlier else {}
        types = [value.type for value in (*sizes, *carried.values(), *stage.parameters)]
        binding = _positional(len(types), self.output_count + len(stage.kept))
        self._routine = Routine(bytecode, number, tuple(types), binding)

    def run_unchecked(self, *arguments: Any) -> Sequence[Array] | Outcome:
        """The results, if a native program accepts these arguments as they are."""
        if self._dispatcher is None:
            return Outcome.REFUSED
        results: Sequence[Array] | Outcome = self._dispatcher.call(*arguments)
        return results

    def arguments(
        self, carried: Sequence[Array], inputs: Sequence[Array], sizes: Mapping[str, int]
    ) -> tuple[Array, ...]:
        return (*(np.empty((sizes[s], 0), bool) for s in self._symbols), *carried, *inputs)

    def run(
        self, carried: Sequence[Array], inputs: Sequence[Array], sizes: Mapping[str, int]
    ) -> Sequence[Array]:
        """The stage's outputs, followed by the values that later stages need."""
        if self._dispatcher is not None:
            arguments = self.arguments(carried, inputs, sizes)
            results = self.run_unchecked(*arguments)
            if results is Outcome.REFUSED:
                results = self._dispatcher.run(self._routine, arguments, {})
            if not isinstance(results, Outcome):
                return results
        return self._reference.run((*carried, *inputs), sizes)


def _positional(inputs: int, outputs: int) -> Binding:
    """Arrays in, a tuple of arrays out. Watched errors are left to the reference loop."""
    guards = [Guard(Check.CALL, 0, (inputs, ()), ""), Guard(Check.ERRSTATE, 0, Watch(0, None), "")]
    guards += [Guard(Read.ARGUMENT, 0, index, f"argument {index}") for index in range(inputs)]
    results: tuple[Template, ...] = tuple(map(Output, range(outputs)))
    return Binding(tuple(guards), tuple(range(2, len(guards))), Pack(results))
