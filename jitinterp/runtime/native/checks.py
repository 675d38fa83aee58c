"""The native loop's instructions that read and check objects. `x` points at their operands."""

from typing import Any

from ...machine.compiler import constants, native
from ...machine.memory import address_at, load_byte, scratch, words
from . import abi, capi, opcodes

Op = constants(opcodes.Op)
Relation = constants(opcodes.Relation)


@native
def look_up(code: int, subject: int, name: int) -> Any:
    if code == Op.CHECK_ITEM:
        return capi.dict_item(subject, name)
    return (
        capi.function_code(subject)
        if code == Op.CHECK_CODE
        else capi.class_attribute(subject, name)
    )


@native
def read(code: int, x: Any, objects: Any) -> Any:
    subject = objects[x[1]]
    if code == Op.ITEM:
        item = capi.owned(capi.dict_item(subject, x[2]))
    elif code == Op.CODE:
        item = capi.owned(capi.function_code(subject))
    elif code == Op.LIST_ITEM:
        item = capi.owned(capi.list_item(subject, x[2]))
    elif code == Op.TUPLE_ITEM:
        item = capi.owned(capi.tuple_item(subject, x[2]))
    elif code == Op.CLASS_ATTRIBUTE:
        item = capi.owned(capi.class_attribute(subject, x[2]))
    elif code == Op.RESULT:
        item = capi.vectorcall(subject, 0, 0, 0)
    elif code == Op.ATTRIBUTE:
        item = capi.attribute(subject, x[2])
    else:
        item = capi.cell_contents(subject)
    if item:
        return item
    capi.clear_error()
    return capi.owned(capi.missing())


@native
def check(code: int, x: Any, objects: Any, numbers: Any, count: int, keywords: int) -> Any:
    if code == Op.CHECK_CALL:
        return count == x[0] and capi.equal(keywords, x[1])
    if code == Op.CHECK_ERRSTATE:
        return watches(x[0], x[1])
    if code == Op.CHECK_TRUTH:
        return (load_byte(numbers[x[0]] + x[1]) != 0) == (x[2] != 0)
    if code == Op.CHECK_OVERLAP:
        return any_overlap(x[1], x[2], words(address_at(x, 3)), numbers) == (x[0] != 0)
    if code == Op.CHECK_NUMBER:
        number, relation = numbers[x[0]], x[1]
        if relation == Relation.NOT_NEGATIVE:
            return number >= 0
        return (number == 0) == (relation == Relation.ZERO)
    subject, expected = objects[x[0]], x[1]
    if code == Op.CHECK_IS:
        return subject == expected
    if code == Op.CHECK_TYPE:
        return capi.type_of(subject) == expected
    if code == Op.CHECK_SAME:
        return (subject == objects[x[1]]) == (x[2] != 0)
    if code == Op.CHECK_LENGTH:
        return words(subject)[abi.OBJECT_SIZE] == expected
    if code == Op.CHECK_DTYPE:
        return is_array(subject, expected, x[2])
    if code == Op.CHECK_KEYS:
        keys = capi.dict_keys(subject)
        if not keys:
            capi.clear_error()
        same = capi.equal(keys, expected)
        capi.decref(keys)
        return same
    if capi.type_of(subject) != capi.type_of(expected):
        return False
    if code == Op.CHECK_EQUAL:
        return capi.equal(subject, expected)
    same = True
    for word in range(abi.SCALAR_VALUE, abi.SCALAR_VALUE + x[2]):
        same &= words(subject)[word] == words(expected)[word]
    return same


@native
def any_overlap(written: int, count: int, spans: Any, numbers: Any) -> Any:
    for a in range(0, 3 * written, 3):
        for b in range(a + 3, 3 * count, 3):
            low = max(numbers[spans[a]] + spans[a + 1], numbers[spans[b]] + spans[b + 1])
            if low < min(numbers[spans[a]] + spans[a + 2], numbers[spans[b]] + spans[b + 2]):
                return True
    return False


@native
def watches(flags: int, known_setting: int) -> Any:
    """Whether np.errstate does more than warn for just these errors."""
    found = scratch()
    capi.context_get(capi.errstate_variable(), 0, address_at(found, 0))
    setting, watched = found[0], flags
    if setting != known_setting:
        state = capi.capsule_pointer(setting, capi.capsule_name(setting))
        modes, watched = words(state)[abi.ERRSTATE_MODES], 0
        for kind in range(4):
            mode = modes >> (kind * abi.MODE_BITS) & (1 << abi.MODE_BITS) - 1
            watched |= (mode > abi.MODE_WARN) << kind
    capi.decref(setting)
    return watched == flags


@native
def is_array(item: int, dtype: int, aligned: int) -> Any:
    if capi.type_of(item) != capi.ndarray_type():
        return False
    if capi.array_int(item, abi.ARRAY_FLAGS) & abi.ALIGNED != aligned * abi.ALIGNED:
        return False
    return capi.equal(words(item)[abi.ARRAY_DTYPE], dtype)


@native
def bind(code: int, x: Any, subject: int, numbers: Any) -> Any:
    if code == Op.BIND_ARRAY or code == Op.ADOPT:
        has_strides = code == Op.BIND_ARRAY
        flags = x[3] if has_strides else abi.C_CONTIGUOUS
        layout = words(address_at(x, 3 + has_strides))
        rank = layout[0]
        if not is_array(subject, x[2], 1) or capi.array_int(subject, abi.ARRAY_RANK) != rank:
            return False
        if capi.array_int(subject, abi.ARRAY_FLAGS) & flags != flags:
            return False
        shape = words(words(subject)[abi.ARRAY_SHAPE])
        strides = words(words(subject)[abi.ARRAY_STRIDES])
        for axis in range(rank):
            if shape[axis] != layout[1 + axis]:
                return False
            if has_strides and strides[axis] != layout[1 + rank + axis]:
                return False
        numbers[x[0]] = capi.array_data(subject)
        return True
    if code == Op.BIND_SCALAR:
        numbers[x[0]] = address_at(words(subject), abi.SCALAR_VALUE)
        return capi.type_of(subject) == x[2]
    if code == Op.READ_SIZE:
        if capi.type_of(subject) != capi.ndarray_type():
            return False
        if capi.array_int(subject, abi.ARRAY_RANK) <= x[2]:
            return False
        numbers[x[0]] = words(words(subject)[abi.ARRAY_SHAPE])[x[2]]
        return True
    if capi.type_of(subject) != capi.int_type():
        return False
    overflow = scratch()
    overflow[0] = 0
    x[2] = capi.int_value(subject, address_at(overflow, 0))
    numbers[x[0]] = address_at(x, 2)
    return overflow[0] == 0
