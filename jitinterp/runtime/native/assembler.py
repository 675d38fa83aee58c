"""Writes a program's words. An operand may be a symbolic size, which is computed in the call."""

from typing import Any

import numpy as np

from jitinterp_ir import Array, Dim, SymbolicDim
from jitinterp_ir.dims import Factor

from .opcodes import FIRST_OPERAND, Header, Op

_PATCH_LENGTH = FIRST_OPERAND + 2


class Assembler:
    def __init__(self) -> None:
        self.words: list[int] = [0] * Header.CODE
        self.listing: list[tuple[Op, str]] = []
        self.referenced: list[Any] = []
        self.symbols: dict[str, int] = {}  # the number slot of each
        self._objects = 0
        self._numbers: list[int] = []
        self._computed: dict[Dim | tuple[Op, int, int], int] = {}

    def emit(self, op: Op, *operands: Dim, note: str = "") -> None:
        patches = [
            (k, self.number(x)) for k, x in enumerate(operands) if isinstance(x, SymbolicDim)
        ]
        first = len(self.words) + _PATCH_LENGTH * len(patches) + FIRST_OPERAND
        for k, slot in patches:
            self.emit(Op.PATCH, first + k, slot)
        self.words += [op, FIRST_OPERAND + len(operands)]
        self.words += [0 if isinstance(x, SymbolicDim) else x for x in operands]
        self.listing.append((op, note))

    def make(self, op: Op, *operands: Dim, note: str = "") -> int:
        """Emit an instruction that fills the next object slot, and return the slot."""
        self.emit(op, self._objects, *operands, note=note)
        self._objects += 1
        return self._objects - 1

    def address(self, item: Any) -> int:
        """The address of an object, which then lives as long as the program."""
        self.referenced.append(item)
        return id(item)

    def new_number(self, value: int = 0) -> int:
        self._numbers.append(value)
        return len(self._numbers) - 1

    def number(self, dim: Dim) -> int:
        """The slot that holds `dim` from here on."""
        if dim not in self._computed:
            self._computed[dim] = self.new_number(dim) if isinstance(dim, int) else self._sum(dim)
        return self._computed[dim]

    def finish(self) -> Array:
        self.words[Header.OBJECTS] = len(self.words)
        self.words[Header.NUMBERS] = len(self.words) + self._objects
        return np.array([*self.words, *[0] * self._objects, *self._numbers], np.int64)

    def _sum(self, dim: SymbolicDim) -> int:
        total = None
        for factors, scale in dim.terms:
            slots = [self._factor(factor) for factor in factors]
            slots += [self.number(scale)] if scale != 1 or not factors else []
            term = slots[0]
            for slot in slots[1:]:
                term = self._calculate(Op.MULTIPLY, term, slot)
            total = term if total is None else self._calculate(Op.ADD, total, term)
        assert total is not None
        return total

    def _factor(self, factor: Factor) -> int:
        if isinstance(factor, str):
            return self.symbols[factor]
        return self._calculate(Op.DIVIDE, self.number(factor.dividend), self.number(factor.divisor))

    def _calculate(self, op: Op, a: int, b: int) -> int:
        if (op, a, b) not in self._computed:
            self._computed[op, a, b] = self.new_number()
            self.emit(op, self._computed[op, a, b], a, b)
        return self._computed[op, a, b]
