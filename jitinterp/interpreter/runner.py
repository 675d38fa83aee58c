"""Runs one stage of a `Code` on the CPU."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jitinterp_ir import Array, TensorType, Value
from jitinterp_ir.dims import symbol, symbols_in

from ..bytecode.instructions import Bytecode
from ..bytecode.reference import ReferenceStage
from ..calls.binding import Binding, Output, Pack, Template
from ..calls.errstate import Watch
from ..calls.guards import Check, Guard, Read
from ..linker.dispatcher import Dispatcher, Outcome
from ..linker.link import Routine
from .inputs import check_inputs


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

    def advance(
        self, carried: tuple[Any, ...], inputs: Sequence[Any], sizes: dict[str, int]
    ) -> tuple[list[Array], tuple[Any, ...]]:
        """Check the inputs and run. Gives the outputs, and the next stage's `carried`."""
        results = self.run(carried, check_inputs(self.parameters, inputs, sizes), sizes)
        # Views, so that a caller who reshapes an array in place cannot change a register's type.
        kept = tuple(array.view() for array in results[self.output_count :])
        return list(results[: self.output_count]), kept

    def arguments(
        self, carried: Sequence[Array], inputs: Sequence[Array], sizes: Mapping[str, int]
    ) -> tuple[Array, ...]:
        return (*(np.empty((sizes[s], 0), bool) for s in self._symbols), *carried, *inputs)

    def run(
        self, carried: Sequence[Array], inputs: Sequence[Array], sizes: Mapping[str, int]
    ) -> Sequence[Array]:
        """The stage's outputs, followed by the values that later stages need."""
        if self._dispatcher is not None:
            results = self.run_natively(self.arguments(carried, inputs, sizes))
            if not isinstance(results, Outcome):
                return results
        return self._reference.run((*carried, *inputs), sizes)

    def run_natively(self, arguments: Sequence[Array]) -> Sequence[Array] | Outcome:
        results = self.run_unchecked(*arguments)
        if results is Outcome.REFUSED and self._dispatcher is not None:
            results = self._dispatcher.run(self._routine, arguments, {})
        return results


def _positional(inputs: int, outputs: int) -> Binding:
    """Arrays in, a tuple of arrays out. Watched errors are left to the reference loop."""
    guards = [Guard(Check.CALL, 0, (inputs, ()), ""), Guard(Check.ERRSTATE, 0, Watch(0, None), "")]
    guards += [Guard(Read.ARGUMENT, 0, index, f"argument {index}") for index in range(inputs)]
    results: tuple[Template, ...] = tuple(map(Output, range(outputs)))
    return Binding(tuple(guards), tuple(range(2, len(guards))), Pack(results))
