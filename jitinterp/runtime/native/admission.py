"""Encodes the start of a program: the guards, and the checks that the inputs are as linked."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from jitinterp_ir import SymbolicDim, TensorType

from ...calls.binding import Binding
from ...calls.guards import MISSING, Check, Read
from . import abi
from .assembler import Assembler
from .layout import View
from .opcodes import Op
from .sizes import Sizes

# Most reads are of a name that must be the very object it was. One instruction does both.
_READ_AND_CHECK = {
    Read.ITEM: Op.CHECK_ITEM,
    Read.CLASS_ATTRIBUTE: Op.CHECK_CLASS_ATTRIBUTE,
    Read.CODE: Op.CHECK_CODE,
}


def encode_guards(out: Assembler, binding: Binding) -> dict[int, int]:
    """Returns the object slot of each row that reads."""
    rows, slots, inputs = binding.rows, dict[int, int](), set(binding.inputs)
    pinned = {
        row.subject: row.operand
        for row in rows
        if row.action is Check.IS and rows[row.subject].action in _READ_AND_CHECK
    }
    for index, row in enumerate(rows):
        action, operand, subject = row.action, row.operand, slots.get(row.subject, 0)
        if action is Read.OBJECT:
            slots[index] = out.constant(operand)
        elif isinstance(action, Read) and index in pinned:
            slots[index], found = out.constant(pinned[index]), pinned[index]
            expected = 0 if found is MISSING else out.address(found)
            op = _READ_AND_CHECK[action]
            out.emit(op, subject, out.address(operand), expected, note=row.label)
        elif isinstance(action, Read):
            is_position = action in (Read.ARGUMENT, Read.LIST_ITEM, Read.TUPLE_ITEM)
            operands = [] if action is Read.ARGUMENT else [subject]
            operands.append(operand if is_position else out.address(operand))
            slots[index] = out.make(Op[action.name], *operands, note=row.label)
        if isinstance(action, Read) or (action is Check.IS and row.subject in pinned):
            continue
        op, operands = Op.CHECK_EQUAL, [subject, out.address(operand)]
        if action is Check.CALL:
            op, operands = Op.CHECK_CALL, [operand[0], out.address(operand[1]) if operand[1] else 0]
        elif action is Check.ERRSTATE:
            op, operands = Op.CHECK_ERRSTATE, [operand, out.address(abi.errstate_setting())]
        elif action is Check.SAME:
            op, operands = Op.CHECK_SAME, [subject, slots[operand[0]], operand[1]]
        elif action is Check.LENGTH:
            op, operands = Op.CHECK_LENGTH, [subject, operand]
        elif action is Check.EQUAL and type(operand) in (float, complex):
            op, operands = Op.CHECK_BITS, [*operands, 1 if type(operand) is float else 2]
        elif row.subject in inputs and action in (Check.ARRAY, Check.TYPE):
            continue  # binding the input checks all this and more
        elif action is Check.ARRAY:
            op, operands = Op.CHECK_DTYPE, [subject, out.address(operand.dtype), operand.aligned]
        else:
            op = Op[f"CHECK_{action.name}"]
        out.emit(op, *operands, note=row.label)
    return slots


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
                out.emit(Op.READ_SIZE, out.new_symbol(dim.name), slot, axis, note=dim.name)
    for dim, relation in sizes.assumptions:
        out.emit(Op.CHECK_NUMBER, out.number(dim), relation, note=f"{dim} is {relation.name}")
    data = []
    for slot, item, _, view in inputs:
        data.append(out.new_number())
        if type(item) is np.ndarray:
            layout = (len(view.shape), *view.shape, *view.strides)
            note = f"{view.dtype} {view.shape}, strides {view.strides}"
            kinds = (out.address(view.dtype), abi.ALIGNED | abi.WRITEABLE * (view in stored))
            out.emit(Op.BIND_ARRAY, data[-1], slot, *kinds, *layout, note=note)
        elif type(item) is int:
            out.emit(Op.BIND_INT, data[-1], slot, 0)
        else:
            out.emit(Op.BIND_SCALAR, data[-1], slot, out.address(type(item)))
    return data
