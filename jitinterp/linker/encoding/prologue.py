"""Encodes the start of a program: the guards, and the checks that the inputs are as linked."""

from collections.abc import Collection, Sequence
from itertools import chain
from types import CellType, FunctionType
from typing import Any

import numpy as np

from jitinterp_ir import SymbolicDim, TensorType

from ...calls.binding import Binding
from ...calls.guards import MISSING, Check, Guard, Read
from ...vm import abi
from ...vm.opcodes import Opcode
from ..layout import View
from ..sizes import Sizes
from .assembler import Assembler

# Most reads are of a name that must be the very object it was. One instruction does both.
_READ_AND_CHECK = {
    Read.ITEM: Opcode.CHECK_ITEM,
    Read.CLASS_ATTRIBUTE: Opcode.CHECK_CLASS_ATTRIBUTE,
    Read.CODE: Opcode.CHECK_CODE,
}
_FIELDS: dict[tuple[Read, type], int] = {
    (Read.CODE, FunctionType): abi.FUNCTION_CODE,
    (Read.CELL, CellType): abi.CELL_CONTENTS,
}


def encode_guards(out: Assembler, binding: Binding) -> dict[int, int]:
    """Returns the object slot of each guard that reads."""
    guards, slots, inputs = binding.guards, dict[int, int](), set(binding.inputs)
    pinned = {
        guard.subject: guard.operand
        for guard in guards
        if guard.action is Check.IS and _can_pin(guards, guards[guard.subject])
    }
    known = {
        k: guard.operand for k, guard in enumerate(guards) if guard.action is Read.OBJECT
    } | pinned
    first_argument = None
    for index, guard in enumerate(guards):
        action, operand, subject = guard.action, guard.operand, slots.get(guard.subject, 0)
        if action is Read.OBJECT:
            slots[index] = out.constant(operand)
        elif action is Read.ARGUMENT:
            assert first_argument is not None, "the call is checked before its arguments are read"
            slots[index] = first_argument + operand
        elif isinstance(action, Read) and index in pinned:
            slots[index] = out.constant(pinned[index])
            _check_read(out, guard, subject, known.get(guard.subject), pinned[index])
        elif action is Read.NUMBERS:
            kinds = out.address(np.dtype(operand)), out.address(operand)
            slots[index] = out.make(Opcode.NUMBERS, subject, *kinds, note=guard.label)
        elif action is Read.CALL:
            function, others = out.address(operand[0]), [slots[other] for other in operand[1:]]
            slots[index] = out.make(Opcode.APPLY, function, subject, *others, note=guard.label)
        elif isinstance(action, Read):
            is_position = action in (Read.LIST_ITEM, Read.TUPLE_ITEM)
            key = operand if is_position else out.address(operand)
            slots[index] = out.make(Opcode[action.name], subject, key, note=guard.label)
        if isinstance(action, Read) or (action is Check.IS and guard.subject in pinned):
            continue
        op, operands = Opcode.CHECK_EQUAL, [subject, out.address(operand)]
        if action is Check.CALL:
            positional, keywords = operand
            count = positional + len(keywords or ())
            first_argument, names = out.borrowed(count), out.address(keywords) if keywords else 0
            op, operands = Opcode.CHECK_CALL, [positional, names, count, first_argument]
        elif action is Check.ERRSTATE:
            flags, filtered = operand
            expected = [0, 0] if filtered is None else [filtered, out.address(filtered)]
            setting = out.address(abi.errstate_setting())
            op, operands = Opcode.CHECK_ERRSTATE, [flags, setting, *expected, 0, 0]
        elif action is Check.SAME:
            op, operands = Opcode.CHECK_SAME, [subject, slots[operand[0]], operand[1]]
        elif action is Check.DISTINCT:
            places = [slots[other] for other in operand[1]]
            op, operands = Opcode.CHECK_DISTINCT, [operand[0], len(places), *places]
        elif action is Check.LENGTH:
            op, operands = Opcode.CHECK_LENGTH, [subject, operand]
        elif action is Check.EQUAL and type(operand) in (float, complex):
            op, operands = Opcode.CHECK_BITS, [*operands, 1 if type(operand) is float else 2]
        elif guard.subject in inputs and action in (Check.ARRAY, Check.TYPE):
            continue  # binding the input checks all this and more
        elif action is Check.TYPE and guard.subject in known:
            address = abi.word_address(known[guard.subject], abi.OBJECT_TYPE)
            op, operands = Opcode.CHECK_WORD, [address, out.address(operand)]
        elif action is Check.ARRAY:
            op, operands = (
                Opcode.CHECK_DTYPE,
                [subject, out.address(operand.dtype), operand.aligned],
            )
        else:
            op = Opcode[f"CHECK_{action.name}"]
        out.emit(op, *operands, note=guard.label)
    return slots


def _can_pin(guards: Sequence[Guard], read: Guard) -> bool:
    if read.action is Read.CELL:
        return guards[read.subject].action is Read.OBJECT
    return read.action in _READ_AND_CHECK


def _check_read(out: Assembler, guard: Guard, slot: int, subject: object, found: object) -> None:
    """`subject` is the object in `slot` if that is the same in every call, and otherwise None."""
    assert isinstance(guard.action, Read)
    expected, key = 0 if found is MISSING else out.address(found), out.address(guard.operand)
    is_name = guard.action is Read.ITEM and type(subject) is dict and type(guard.operand) is str
    if is_name and abi.HAS_DICT_VERSIONS:
        out.emit(Opcode.CHECK_NAME, out.address(subject), key, expected, 0, note=guard.label)
    elif (word := _FIELDS.get((guard.action, type(subject)))) is not None:
        out.emit(Opcode.CHECK_WORD, abi.word_address(subject, word), expected, note=guard.label)
    else:
        out.emit(_READ_AND_CHECK[guard.action], slot, key, expected, note=guard.label)


def encode_inputs(
    out: Assembler,
    inputs: Sequence[tuple[int, Any, TensorType, View]],
    sizes: Sizes,
    stored: Collection[View],
) -> list[int]:
    """Takes each input's slot, object, type and view. Returns the number slots of their data."""
    for slot, _, kind, _ in inputs:
        for axis, dim in enumerate(kind.shape):
            if isinstance(dim, SymbolicDim) and dim.name and dim.name not in out.symbols:
                out.emit(Opcode.READ_SIZE, out.new_symbol(dim.name), slot, axis, note=dim.name)
    for dim, relation in sizes.assumptions:
        out.emit(Opcode.CHECK_NUMBER, out.number(dim), relation, note=f"{dim} is {relation.name}")
    data = []
    for slot, item, _, view in inputs:
        data.append(out.new_number())
        if type(item) is np.ndarray:
            layout = (len(view.shape), *chain(*zip(view.shape, view.strides, strict=True)))
            note = f"{view.dtype} {view.shape}, strides {view.strides}"
            kinds = (out.address(view.dtype), abi.ALIGNED | abi.WRITEABLE * (view in stored))
            out.emit(Opcode.BIND_ARRAY, data[-1], slot, *kinds, *layout, note=note)
        elif type(item) is int:
            out.emit(Opcode.BIND_INT, data[-1], slot, 0)
        else:
            out.emit(Opcode.BIND_SCALAR, data[-1], slot, out.address(type(item)))
    return data
