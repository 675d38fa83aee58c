"""The native loop's instructions that read and check objects. `x` points at their operands."""

from . import abi, capi
from .language import (
    Words,
    address_at,
    inlined,
    load_byte,
    local,
)
from .opcodes import Opcode, Relation


def look_up(code: int, subject: int, name: int) -> int:
    if code == Opcode.CHECK_ITEM:
        return capi.dict_item(subject, name)
    return (
        capi.function_code(subject)
        if code == Opcode.CHECK_CODE
        else capi.class_attribute(subject, name)
    )


def read(code: int, x: Words, objects: Words) -> int:
    subject = objects[x[1]]
    if code == Opcode.RESULT or code == Opcode.ATTRIBUTE or code == Opcode.CELL:  # new references
        if code == Opcode.RESULT:
            item = capi.vectorcall(subject, 0, 0, 0)
        elif code == Opcode.ATTRIBUTE:
            item = capi.attribute(subject, x[2])
        else:
            item = capi.cell_contents(subject)
        if item or (code == Opcode.RESULT and not capi.clear_own_error()):
            return item
    elif code == Opcode.ITEM:
        item = capi.dict_item(subject, x[2])
    elif code == Opcode.CODE:
        item = capi.function_code(subject)
    elif code == Opcode.LIST_ITEM:
        item = capi.list_item(subject, x[2] + (Words(subject)[abi.OBJECT_SIZE] if x[2] < 0 else 0))
    elif code == Opcode.TUPLE_ITEM:
        item = capi.tuple_item(subject, x[2])
    else:
        item = capi.class_attribute(subject, x[2])
    if not item:
        capi.clear_error()
        item = capi.missing()
    return capi.owned(item)


def check_name(x: Words) -> bool:
    """Look a name up, and note the dict's version if that will vouch for it next time."""
    names = Words(x[0])
    version = 0 if names[abi.DICT_SPLIT_VALUES] else names[abi.DICT_VERSION]
    if capi.dict_item(x[0], x[1]) != x[2]:
        return False
    x[3] = version
    return True


def check(code: int, x: Words, objects: Words, numbers: Words) -> bool:
    if code == Opcode.CHECK_TRUTH:
        return (load_byte(numbers[x[0]] + x[1]) != 0) == (x[2] != 0)
    if code == Opcode.CHECK_OVERLAP:
        return any_overlap(x[1], x[2], Words(address_at(x, 3)), numbers) == (x[0] != 0)
    if code == Opcode.CHECK_DISTINCT:
        return are_distinct(x[0], x[1], Words(address_at(x, 2)), objects)
    if code == Opcode.CHECK_NUMBER:
        number, relation = numbers[x[0]], x[1]
        if relation == Relation.NOT_NEGATIVE:
            return number >= 0
        return (number == 0) == (relation == Relation.ZERO)
    subject, expected = objects[x[0]], x[1]
    if code == Opcode.CHECK_IS:
        return subject == expected
    if code == Opcode.CHECK_TYPE:
        return capi.type_of(subject) == expected
    if code == Opcode.CHECK_SAME:
        return (subject == objects[x[1]]) == (x[2] != 0)
    if code == Opcode.CHECK_SAME_ITEMS:
        return have_same_items(subject, objects[x[1]])
    if code == Opcode.CHECK_LENGTH:
        return Words(subject)[abi.OBJECT_SIZE] == expected
    if code == Opcode.CHECK_DTYPE:
        return is_array(subject, expected, x[2])
    if code == Opcode.CHECK_KEYS:
        keys = capi.dict_keys(subject)
        if not keys:
            capi.clear_error()
        same = keys != 0 and have_same_types(keys, expected) and capi.equal(keys, expected)
        capi.release(keys)
        return same
    if capi.type_of(subject) != capi.type_of(expected):
        return False
    if code == Opcode.CHECK_EQUAL:
        return capi.equal(subject, expected)
    same = True
    for word in range(abi.SCALAR_VALUE, abi.SCALAR_VALUE + x[2]):
        same &= Words(subject)[word] == Words(expected)[word]
    return same


def have_same_types(items: int, others: int) -> bool:
    """Whether two lists are equally long, with items of the same type in each place."""
    count = Words(items)[abi.OBJECT_SIZE]
    if count != Words(others)[abi.OBJECT_SIZE]:
        return False
    for index in range(count):
        item, other = capi.list_items(items)[index], capi.list_items(others)[index]
        if capi.type_of(item) != capi.type_of(other):
            return False
    return True


def have_same_items(a: int, b: int) -> bool:
    count = Words(a)[abi.OBJECT_SIZE]
    same = count == Words(b)[abi.OBJECT_SIZE]
    for index in range(count if same else 0):
        same &= capi.tuple_item(a, index) == capi.tuple_item(b, index)
    return same


def are_distinct(written: int, count: int, slots: Words, objects: Words) -> bool:
    for a in range(written):
        for b in range(a + 1, count):
            if objects[slots[a]] == objects[slots[b]]:
                return False
    return True


def any_overlap(written: int, count: int, spans: Words, numbers: Words) -> bool:
    for a in range(0, 3 * written, 3):
        for b in range(a + 3, 3 * count, 3):
            low = max(numbers[spans[a]] + spans[a + 1], numbers[spans[b]] + spans[b + 1])
            if low < min(numbers[spans[a]] + spans[a + 2], numbers[spans[b]] + spans[b + 2]):
                return True
    return False


def watched_flags(setting: int, filtered: int) -> int:
    """As `errstate.watched`, for this np.errstate."""
    state = capi.capsule_pointer(setting, capi.capsule_name(setting))
    modes, watched = Words(state)[abi.ERRSTATE_MODES], 0
    for kind in range(4):
        mode = modes >> (kind * abi.MODE_BITS) & (1 << abi.MODE_BITS) - 1
        if mode > abi.MODE_WARN or (mode == abi.MODE_WARN and filtered >> kind & 1 != 0):
            watched |= 1 << kind
    return watched


@inlined
def are_filters_as_before(x: Words) -> bool:
    """Whether the warnings filters are those of `filters.LAST_SEEN`, and have the expected flags.

    `warnings` adds each filter as a new tuple at one end of the list, so the ends show any change.
    """
    names = Words(capi.warnings_names())
    if not abi.HAS_DICT_VERSIONS or names[abi.DICT_VERSION] != x[4]:
        x[4] = names[abi.DICT_VERSION]
        x[5] = capi.dict_item(capi.warnings_names(), capi.filters_key())
    now, seen = x[5], capi.list_items(capi.last_filters())
    if not now or capi.type_of(now) != capi.type_of(seen[0]) or seen[1] != x[3]:
        return False
    count = Words(now)[abi.OBJECT_SIZE]
    if count != Words(seen[0])[abi.OBJECT_SIZE]:
        return False
    items, before = capi.list_items(now), capi.list_items(seen[0])
    return count == 0 or (items[0] == before[0] and items[count - 1] == before[count - 1])


def is_array(item: int, dtype: int, aligned: int) -> bool:
    if capi.type_of(item) != capi.ndarray_type():
        return False
    if capi.array_int(item, abi.ARRAY_FLAGS) & abi.ALIGNED != aligned * abi.ALIGNED:
        return False
    return capi.equal(Words(item)[abi.ARRAY_DTYPE], dtype)


@inlined
def fits(item: int, x: Words) -> bool:
    """Whether `item` is the array that a BIND_ARRAY asks for."""
    dtype, flags, rank, layout = x[2], x[3], x[4], Words(address_at(x, 5))
    if capi.type_of(item) != capi.ndarray_type() or capi.array_int(item, abi.ARRAY_RANK) != rank:
        return False
    if ~capi.array_int(item, abi.ARRAY_FLAGS) & flags:
        return False
    shape, strides = Words(Words(item)[abi.ARRAY_SHAPE]), Words(Words(item)[abi.ARRAY_STRIDES])
    axis = 0
    while axis < rank:
        if shape[axis] != layout[2 * axis] or strides[axis] != layout[2 * axis + 1]:
            return False
        axis += 1
    return Words(item)[abi.ARRAY_DTYPE] == dtype or capi.equal(Words(item)[abi.ARRAY_DTYPE], dtype)


def bind(code: int, x: Words, subject: int, numbers: Words) -> bool:
    if code == Opcode.ADOPT:
        if not is_array(subject, x[2], 1) or capi.array_int(subject, abi.ARRAY_RANK) != x[4]:
            return False
        for axis in range(x[4]):
            if Words(Words(subject)[abi.ARRAY_SHAPE])[axis] != x[5 + axis]:
                return False
        numbers[x[0]] = capi.array_data(subject)
        return ~capi.array_int(subject, abi.ARRAY_FLAGS) & x[3] == 0
    if code == Opcode.READ_SIZE:
        if capi.type_of(subject) != capi.ndarray_type():
            return False
        if capi.array_int(subject, abi.ARRAY_RANK) <= x[2]:
            return False
        numbers[x[0]] = Words(Words(subject)[abi.ARRAY_SHAPE])[x[2]]
        return True
    if capi.type_of(subject) != capi.int_type():
        return False
    overflow = local(int, 1)
    overflow[0] = 0
    x[2] = capi.int_value(subject, address_at(overflow, 0))
    numbers[x[0]] = address_at(x, 2)
    return overflow[0] == 0
