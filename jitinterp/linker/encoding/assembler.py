"""Writes a program's words. An operand may be a symbolic size, which is computed in the call."""

from collections import ChainMap
from typing import Any

import numpy as np

from jitinterp_ir import Array, Dim, SymbolicDim
from jitinterp_ir.dims import Factor

from ...vm.opcodes import FIRST_OPERAND, Header, Opcode

_PATCH_LENGTH = FIRST_OPERAND + 2
_UNDO_LENGTH = FIRST_OPERAND + 1


class Assembler:
    def __init__(self) -> None:
        self.words: list[int] = [0] * Header.CODE
        self.listing: list[tuple[Opcode | None, str]] = []
        self.referenced: list[Any] = []
        self._scoped: list[ChainMap[Any, Any]] = []
        self.symbols: ChainMap[str, int] = self.scoped()  # the number slot of each
        self._computed: ChainMap[Dim | tuple[Opcode, int, int], int] = self.scoped()
        self._objects = 0
        self._unowned: list[int] = []  # what the negative slots start with, from -1 down
        self._constants: dict[int, int] = {}
        self._numbers: list[int] = []
        self._labels: dict[int, int] = {}
        self._jumps: dict[int, int] = {}  # from an operand's word to its label

    @property
    def object_count(self) -> int:
        return self._objects

    def scoped(self) -> ChainMap[Any, Any]:
        """A table that forgets, at the end of a branch or a loop's body, what was added there."""
        self._scoped.append(ChainMap())
        return self._scoped[-1]

    def open_scope(self) -> None:
        for table in self._scoped:
            table.maps.insert(0, {})

    def close_scope(self) -> None:
        for table in self._scoped:
            del table.maps[0]

    def label(self, name: int) -> None:
        self._labels[name] = len(self.words)
        self.listing.append((None, f"{name}:"))

    def jump(self, op: Opcode, label: int, *operands: Dim) -> None:
        self.emit(op, *operands, 0, note=f"to {label}")
        self._jumps[len(self.words) - 1] = label

    def new_symbol(self, name: str) -> int:
        self.symbols[name] = self.new_number()
        return self.symbols[name]

    def emit(self, op: Opcode, *operands: Dim, note: str = "", is_undo: bool = False) -> None:
        """An undo instruction runs only if the run is dropped later."""
        patches = [
            (k, self.number(x)) for k, x in enumerate(operands) if isinstance(x, SymbolicDim)
        ]
        first = len(self.words) + _PATCH_LENGTH * len(patches) + FIRST_OPERAND
        for k, slot in patches:
            self.emit(Opcode.PATCH, first + _UNDO_LENGTH * is_undo + k, slot)
        if is_undo:
            self.emit(Opcode.UNDO, 0)
        self.words += [op, FIRST_OPERAND + len(operands)]
        self.words += [0 if isinstance(x, SymbolicDim) else x for x in operands]
        self.listing.append((op, note))

    def make(self, op: Opcode, *operands: Dim, note: str = "", is_undo: bool = False) -> int:
        """Emit an instruction that fills the next object slot, and return the slot."""
        self.emit(op, self._objects, *operands, note=note, is_undo=is_undo)
        self._objects += 1
        return self._objects - 1

    def address(self, item: Any) -> int:
        """The address of an object, which then lives as long as the program."""
        self.referenced.append(item)
        return id(item)

    def constant(self, item: Any) -> int:
        """A slot that holds `item` in every call. These count backwards, and own no reference."""
        if id(item) not in self._constants:
            self._unowned.append(self.address(item))
            self._constants[id(item)] = -len(self._unowned)
        return self._constants[id(item)]

    def borrowed(self, count: int) -> int:
        """The first of `count` slots for objects that the caller keeps alive."""
        self._unowned += [0] * count
        return -len(self._unowned)

    def new_number(self, value: int = 0) -> int:
        self._numbers.append(value)
        return len(self._numbers) - 1

    def number(self, dim: Dim) -> int:
        """The slot that holds `dim` from here on."""
        if dim not in self._computed:
            self._computed[dim] = self.new_number(dim) if isinstance(dim, int) else self._sum(dim)
        return self._computed[dim]

    def finish(self) -> Array:
        for word, label in self._jumps.items():
            self.words[word] = self._labels[label]
        self.words += reversed(self._unowned)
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
                term = self._calculate(Opcode.MULTIPLY, term, slot)
            total = term if total is None else self._calculate(Opcode.ADD, total, term)
        assert total is not None
        return total

    def _factor(self, factor: Factor) -> int:
        if isinstance(factor, str):
            return self.symbols[factor]
        return self._calculate(
            Opcode.DIVIDE, self.number(factor.dividend), self.number(factor.divisor)
        )

    def _calculate(self, op: Opcode, a: int, b: int) -> int:
        if (op, a, b) not in self._computed:
            self._computed[op, a, b] = self.new_number()
            self.emit(op, self._computed[op, a, b], a, b)
        return self._computed[op, a, b]
