"""The native loop: compiled once by numba, it runs every program. `opcodes` gives the operands."""

from typing import Any

from ...machine.compiler import constants, native
from ...machine.memory import address_at, load_byte, scratch, words
from . import abi, capi, opcodes
from .checks import bind, check, look_up, read
from .opcodes import ARENA_ALIGNMENT, FIRST_OPERAND, LAST_MAKER

Counter = constants(opcodes.Counter)
Header = constants(opcodes.Header)
Op = constants(opcodes.Op)
Table = constants(opcodes.Table)

# What a program gives instead of an object. RAISED is C's NULL, with the Python error set.
RAISED, REFUSED, DROPPED, PLAIN = 0, -1, -2, -3
PASSES_BETWEEN_PAUSES = 4096
LARGEST_SIZE = 2.0**62


def entry(table: int, arguments: int, count: int, keywords: int) -> Any:
    """A METH_FASTCALL | METH_KEYWORDS function: try each program of `table` on the call."""
    slots = capi.list_items(table)
    counters = words(capi.array_data(slots[Table.COUNTERS]))
    counters[Counter.CALLS] += 1
    programs = capi.owned(slots[Table.PROGRAMS])  # the list is replaced, never changed
    result, handler = REFUSED, int(Table.ON_REFUSAL)
    for index in range(words(programs)[abi.OBJECT_SIZE]):
        program = capi.list_items(programs)[index]
        result = run(program, slots[Table.ARENA], arguments, count, keywords)
        if result == DROPPED:
            handler = int(Table.ON_DROP)
        elif result != REFUSED:
            break
    capi.decref(programs)
    if result >= RAISED:
        return result
    if result == PLAIN:
        counters[Counter.FALLBACKS] += 1
        handler = int(Table.PLAIN)
    return capi.vectorcall(slots[handler], arguments, count, keywords)


def bind_method(unused: int, arguments: int, count: int, keywords: int) -> Any:
    """`__get__(function, instance, owner)`, as a function has it."""
    if count < 2:
        return capi.owned(capi.none())
    function, instance = words(arguments)[0], words(arguments)[1]
    return capi.owned(function) if instance == capi.none() else capi.new_method(function, instance)


@native
def take(cell: Any) -> Any:
    """Lease what idles in a list's slot, or 0. Holding the GIL makes this atomic."""
    item = cell[0]
    if item == capi.none():
        return 0
    cell[0] = capi.owned(capi.none())
    return item


@native
def give_back(cell: Any, item: int) -> None:
    if cell[0] == capi.none():
        cell[0], item = item, capi.none()
    capi.decref(item)


@native
def run(program: int, arena_list: int, arguments: int, count: int, keywords: int) -> Any:
    idle_frame = words(address_at(capi.list_items(program), 1))
    lease = take(idle_frame) or capi.copy_array(capi.list_items(program)[0], 0)
    if not lease:
        return RAISED
    frame = words(capi.array_data(lease))
    objects = words(address_at(frame, frame[Header.OBJECTS]))
    numbers = words(address_at(frame, frame[Header.NUMBERS]))
    op = words(address_at(frame, Header.CODE))
    filled, arena, deferred, passes, result = 0, 0, 0, 0, REFUSED
    while True:
        code, x = op[0], words(address_at(op, FIRST_OPERAND))
        if code <= LAST_MAKER:
            if code == Op.ARGUMENT:
                item = capi.owned(words(arguments)[x[1]])
            elif code <= Op.CODE:
                item = read(code, x, objects)
            elif code == Op.LEASE:
                item = arena = lease_arena(x, numbers, capi.list_items(arena_list))
            else:
                item = make(code, x, op[1] - FIRST_OPERAND, objects, numbers)
            if item <= RAISED:
                result = item
                break
            if objects[x[0]]:  # from an earlier pass of a loop
                capi.decref(objects[x[0]])
            objects[x[0]], filled = item, max(filled, x[0] + 1)
        elif code <= Op.CHECK_CODE:
            if look_up(code, objects[x[0]], x[1]) != x[2]:
                break
        elif code <= Op.CHECK_TRUTH:
            if not check(code, x, objects, numbers, count, keywords):
                break
        elif code <= Op.BIND_INT:
            if not bind(code, x, objects[x[1]], numbers):
                break
        elif code <= Op.PUT:
            if not calculate(code, x, frame, numbers):
                break
        elif code <= Op.LOOP:
            if not capi.run_launch(address_at(op, 0), address_at(numbers, 0)):
                break
        elif code == Op.JUMP:
            passes += 1
            if passes % PASSES_BETWEEN_PAUSES == 0 and not pause():
                result = RAISED
                break
            op = words(address_at(frame, x[0]))
            continue
        elif code == Op.JUMP_UNLESS:
            if not load_byte(numbers[x[0]] + x[1]):
                op = words(address_at(frame, x[2]))
                continue
        elif code == Op.DEFER:
            x[0], deferred = deferred, address_at(op, 0)
            op = words(address_at(op, op[1]))  # so that the instruction after it is skipped
        elif code == Op.ADMIT:
            result = DROPPED
        else:
            result = capi.owned(objects[x[0]]) if code == Op.RETURN else PLAIN
            break
        op = words(address_at(op, op[1]))
    if result == DROPPED and deferred and not undo(deferred, objects, numbers):
        result = RAISED
    if arena:
        give_back(capi.list_items(arena_list), capi.owned(arena))
    for slot in range(filled):
        capi.decref(objects[slot])
        objects[slot] = 0
    give_back(idle_frame, lease)
    return result


@native
def pause() -> Any:
    """Let other threads and signal handlers run. Returns False if a handler has raised."""
    capi.take_gil(capi.release_gil())
    return capi.check_signals() == 0


@native
def undo(deferred: int, objects: Any, numbers: Any) -> Any:
    while deferred:
        marker = words(deferred)
        op = words(address_at(marker, marker[1]))
        if op[0] == Op.CALL:
            item = capi.call(op[FIRST_OPERAND + 1], objects[op[FIRST_OPERAND + 2]], 0)
            if not item:
                return False
            capi.decref(item)
        else:
            capi.run_launch(address_at(op, 0), address_at(numbers, 0))
        deferred = marker[FIRST_OPERAND]
    return True


@native
def call_with(setting: int, function: int, arguments: int) -> Any:
    """Call under another np.errstate."""
    token = capi.context_set(capi.errstate_variable(), setting)
    if not token:
        return RAISED
    item, error = capi.call(function, arguments, 0), scratch()
    capi.fetch_error(address_at(error, 0), address_at(error, 1), address_at(error, 2))
    capi.context_reset(capi.errstate_variable(), token)
    capi.decref(token)
    capi.restore_error(error[0], error[1], error[2])
    return item


@native
def new_array(dtype: int, layout: Any, c_order: int, data: int, flags: int) -> Any:
    """`layout` is the rank, the shape and the strides."""
    rank, shape = layout[0], address_at(layout, 1)
    strides = 0 if c_order else address_at(layout, 1 + rank)
    return capi.new_array(
        capi.ndarray_type(), capi.owned(dtype), rank, shape, strides, data, flags, 0
    )


@native
def make(code: int, x: Any, length: int, objects: Any, numbers: Any) -> Any:
    if code == Op.NEW_ARRAY:
        item = new_array(x[2], words(address_at(x, 4)), x[3], 0, 0)
        if item:
            numbers[x[1]] = capi.array_data(item)
    elif code == Op.VIEW:
        base, data, dtype, may_write = objects[x[1]], numbers[x[2]] + x[3], x[4], x[5]
        flags = capi.array_int(base, abi.ARRAY_FLAGS) & abi.WRITEABLE * may_write
        item = new_array(dtype, words(address_at(x, 6)), 0, data, flags)
        if item and capi.set_base(item, capi.owned(base)) < 0:
            capi.decref(item)
            item = RAISED
    elif code == Op.BOX:
        item = capi.new_scalar(numbers[x[1]] + x[2], x[3], 0)
    elif code == Op.TUPLE:
        item = capi.new_tuple(length - 1)
        for index in range(length - 1 if item else 0):
            capi.set_tuple_item(item, index, capi.owned(objects[x[1 + index]]))
    else:
        function, arguments, only_drops = x[1], objects[x[2]], x[3]
        item = call_with(x[4], function, arguments) if x[4] else capi.call(function, arguments, 0)
        if not item and only_drops and capi.error_matches(capi.exception_type()):
            capi.clear_error()
            item = DROPPED
    return item


@native
def lease_arena(x: Any, numbers: Any, idle: Any) -> Any:
    layout = scratch()
    layout[0], layout[1] = 1, x[2] + ARENA_ALIGNMENT
    arena = take(idle)
    if not arena or words(words(arena)[abi.ARRAY_SHAPE])[0] < layout[1]:
        capi.decref(arena)
        arena = new_array(capi.byte_dtype(), layout, 1, 0, 0)
    if arena:
        numbers[x[1]] = (capi.array_data(arena) + ARENA_ALIGNMENT - 1) & -ARENA_ALIGNMENT
    return arena


@native
def calculate(code: int, x: Any, frame: Any, numbers: Any) -> Any:
    if code == Op.PATCH:
        frame[x[0]] = numbers[x[1]]
        return True
    if code == Op.DEFINE:
        numbers[x[0]] = words(numbers[x[1]] + x[2])[0] * x[3]
        return 0 <= numbers[x[0]] < LARGEST_SIZE
    if code == Op.PUT:
        words(numbers[x[0]] + x[1])[0] = x[2]
        return True
    a, b = numbers[x[1]], numbers[x[2]]
    if code == Op.DIVIDE:
        numbers[x[0]] = a // b
        return True
    if code == Op.ADD:
        numbers[x[0]] = a + b
        return abs(float(a) + float(b)) < LARGEST_SIZE
    numbers[x[0]] = a * b
    return abs(float(a) * float(b)) < LARGEST_SIZE
