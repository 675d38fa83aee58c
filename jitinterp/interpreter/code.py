"""`Code`: a graph, ready to run."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from jitinterp_ir import Array, Graph
from jitinterp_ir.dims import evaluate, symbols_in

from ..bytecode.instructions import Bytecode, Instruction, Register
from ..bytecode.lists import ListPool
from ..bytecode.lowering import compile_graph
from ..calls.guards import run_guards
from ..errors import RunError
from ..graphs import parse, verify
from ..linker.dispatcher import Outcome
from ..linker.link import link
from ..linker.sizes import TYPICAL_SIZE, Unlinkable
from ..machine.lock import LOCK
from ..vm import entry
from .runner import StageRunner


class Code:
    """A graph, optimised and lowered to register bytecode. Immutable, so threads can share it.

    `code(*inputs)` runs the first stage, and returns its one output or a tuple of them.
    `fuse=False` keeps every op apart, with NumPy's exact results. `native=False` runs the
    reference loop, which compiles nothing. `device="cuda"` runs the graph on a GPU.
    """

    __slots__ = ("__weakref__", "_bytecode", "_graph", "_options", "_stages")

    def __init__(
        self, graph: Graph, *, fuse: bool = True, native: bool = True, device: str = "cpu"
    ) -> None:
        if not isinstance(graph, Graph):
            raise TypeError(f"Code takes a Graph, not a {type(graph).__name__}: see trace()")
        if device not in ("cpu", "cuda"):
            raise ValueError(f'the device must be "cpu" or "cuda", not {device!r}')
        if device == "cuda" and not native:
            raise ValueError(
                "the reference loop, which native=False asks for, runs only on the CPU"
            )
        verify(graph)
        if device == "cpu":
            self._load(graph, compile_graph(graph, fuse=fuse), (fuse, native, device), StageRunner)
        else:
            from .on_device import DeviceRunner, compile_for_device

            bytecode = compile_for_device(graph, fuses=fuse)
            self._load(graph, bytecode, (fuse, native, device), DeviceRunner)

    def _load(
        self,
        graph: Graph,
        bytecode: Bytecode,
        options: tuple[bool, bool, str],
        runner: type[StageRunner],
    ) -> None:
        self._graph, self._bytecode, self._options = graph, bytecode, options
        self._stages = tuple(runner(bytecode, k, options[1]) for k in range(len(graph.stages)))

    @property
    def device(self) -> str:
        """Where it runs: "cpu" or "cuda"."""
        return self._options[2]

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
            results, _ = stage.advance((), inputs, {})
        return results[0] if stage.output_count == 1 else tuple(results[: stage.output_count])

    def __str__(self) -> str:
        return self.disassemble()

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (str(self._graph), *self._options)


def code_of(graph: Graph, bytecode: Bytecode, *, fuse: bool) -> Code:
    """A Code around bytecode that has been compiled already."""
    code = Code.__new__(Code)
    code._load(graph, bytecode, (fuse, True, "cpu"), StageRunner)
    return code


def try_to_run(code: Code, inputs: Sequence[Array]) -> list[Array] | None:
    """None if it fails. The reference loop could take minutes to find out where."""
    stage = code._stages[0]
    if (results := stage.run_natively(inputs)) is Outcome.DROPPED:
        return None
    with suppress(RunError):
        return stage.advance((), inputs, {})[0] if isinstance(results, Outcome) else list(results)
    return None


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


def _rebuild(text: str, fuse: bool, native: bool, device: str = "cpu") -> Code:
    return Code(parse(text), fuse=fuse, native=native, device=device)
