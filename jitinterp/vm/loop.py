"""The native loop, which runs every program. `opcodes` gives the operands.

This is kernel IR in its text form, as `language` explains.
"""

from . import abi, capi
from .checks import (
    are_filters_as_before,
    bind,
    check,
    check_name,
    fits,
    look_up,
    read,
    watched_flags,
)
from .language import (
    Words,
    address_at,
    inlined,
    load_byte,
    local,
)
from .long_loops import run_long_loop
from .opcodes import (
    ARENA_ALIGNMENT,
    BORROWED_CALLS,
    FIRST_OPERAND,
    HAND_OVER_PERIOD,
    LARGE_ARENA,
    LAST_MAKER,
    MAX_APPLIED,
    MAX_BORROWING_ARGUMENTS,
    Counter,
    Header,
    Launch,
    Mode,
    Opcode,
    Table,
)
from .workers import run_launch

# What a program gives instead of an object. RAISED is C's NULL, with the Python error set.
RAISED, REFUSED, DROPPED, PLAIN = 0, -1, -2, -3
PASSES_BETWEEN_SIGNALS, PASSES_BETWEEN_PAUSES = 32, 4096
LARGEST_SIZE = 2.0**62


def entry(table: int, arguments: int, count: int, keywords: int) -> int:
    """Try each program of `table` on the call.

    It is a METH_FASTCALL | METH_KEYWORDS function, and also the vectorcall function of a
    `NativeCallable`, which has a table's items where a list has.
    """
    slots = capi.list_items(table)
    counters = Words(capi.array_data(slots[Table.COUNTERS]))
    counters[Counter.CALLS] += 1
    count &= abi.ARGUMENT_COUNT_MASK
    programs, given, positional = slots[Table.PROGRAMS], arguments, count
    longer = local(int, MAX_BORROWING_ARGUMENTS)
    if slots[Table.BORROWED] != capi.none() and counters[Counter.CALLS] <= BORROWED_CALLS:
        total = count + (Words(keywords)[abi.OBJECT_SIZE] if keywords else 0)
        if total < MAX_BORROWING_ARGUMENTS:
            loan = capi.list_items(slots[Table.BORROWED])
            programs, longer[0] = capi.list_items(loan[0])[Table.PROGRAMS], loan[1]
            for place in range(total):
                longer[1 + place] = Words(arguments)[place]
            given, positional = address_at(longer, 0), count + 1
    capi.owned(programs)  # the list is replaced, never changed
    result, handler, index = REFUSED, int(Table.ON_REFUSAL), 0
    while index < Words(programs)[abi.OBJECT_SIZE]:
        result = run(capi.list_items(programs)[index], slots, given, positional, keywords)
        if result == DROPPED:
            handler = int(Table.ON_DROP)
        elif result != REFUSED:
            break
        index += 1
    capi.decref(programs)
    if result >= RAISED:
        return result
    if result == PLAIN:
        counters[Counter.FALLBACKS] += 1
        handler = int(Table.PLAIN)
    return capi.vectorcall(slots[handler], arguments, count, keywords)


def bind_method(unused: int, arguments: int, count: int, keywords: int) -> int:
    """`__get__(function, instance, owner)`, as a function has it."""
    if count < 2:
        return capi.owned(capi.none())
    function, instance = Words(arguments)[0], Words(arguments)[1]
    return capi.owned(function) if instance == capi.none() else capi.new_method(function, instance)


def take(cell: Words) -> int:
    """Lease what idles in a list's slot, or 0. Holding the GIL makes this atomic."""
    item = cell[0]
    if item == capi.none():
        return 0
    cell[0] = capi.owned(capi.none())
    return item


@inlined
def give_back(cell: Words, item: int) -> None:
    if cell[0] == capi.none():
        cell[0] = item
        item = capi.none()
    capi.decref(item)


@inlined
def run(program: int, table: Words, arguments: int, count: int, keywords: int) -> int:
    """The instructions that most calls need are tested for equality, which makes a jump table."""
    idle_frame = Words(address_at(capi.list_items(program), 1))
    lease = take(idle_frame)
    if not lease:
        lease = capi.copy_array(capi.list_items(program)[0], 0)
        if not lease:
            return RAISED
    frame = Words(capi.array_data(lease))
    objects = Words(address_at(frame, frame[Header.OBJECTS]))
    numbers = Words(address_at(frame, frame[Header.NUMBERS]))
    op = Words(address_at(frame, Header.CODE))
    found = local(int, 1)
    callee = 0
    frame[Header.OUTCOME] = REFUSED
    while True:
        code, x = op[0], Words(address_at(op, FIRST_OPERAND))
        if code == Opcode.BIND_ARRAY:
            if not fits(objects[x[1]], x):
                break
            numbers[x[0]] = capi.array_data(objects[x[1]])
        elif code == Opcode.KERNEL:
            if not launch(op, frame, numbers):
                break
        elif code == Opcode.CHECK_NAME:
            if Words(x[0])[abi.DICT_VERSION] != x[3] and not check_name(x):
                break
        elif code == Opcode.CHECK_WORD:
            if Words(x[0])[0] != x[1]:
                break
        elif code == Opcode.CHECK_CALL:
            if count != x[0] or (keywords != x[1] and not capi.equal(keywords, x[1])):
                break
            borrowed, index = Words(address_at(objects, x[3])), x[2]
            while index:
                index -= 1
                borrowed[index] = Words(arguments)[index]
        elif code == Opcode.CHECK_ERRSTATE:
            capi.context_get(capi.errstate_variable(), 0, address_at(found, 0))
            capi.decref(found[0])  # the context, or else the variable, still holds it
            if found[0] != x[1] and watched_flags(found[0], x[2]) != x[0]:
                break
            if x[3] and not are_filters_as_before(x) and not check_filters(x, frame):
                break
        elif code == Opcode.BIND_SCALAR:
            if capi.type_of(objects[x[1]]) != x[2]:
                break
            numbers[x[0]] = address_at(Words(objects[x[1]]), abi.SCALAR_VALUE)
        elif code == Opcode.ADMIT:
            frame[Header.OUTCOME] = DROPPED
        elif code == Opcode.NEW_ARRAY:
            item = new_array(x[2], Words(address_at(x, 4)), x[3], 0, 0)
            if not fill(frame, objects, x[0], item):
                break
            numbers[x[1]] = capi.array_data(item)
        elif code == Opcode.BOX_WORD:
            item = capi.new_object(x[3])
            if not fill(frame, objects, x[0], item):
                break
            Words(item)[abi.SCALAR_VALUE] = Words(numbers[x[1]] + x[2])[0]
        elif code == Opcode.LEASE:
            if not lease_arena(x, frame, objects, numbers, capi.list_items(table[Table.ARENA])):
                break
        elif code == Opcode.PATCH:
            frame[x[0]] = numbers[x[1]]
        elif code == Opcode.RETURN:
            frame[Header.OUTCOME] = capi.owned(objects[x[0]])
            break
        elif code == Opcode.HAND_OVER:
            counters = Words(capi.array_data(table[Table.COUNTERS]))
            counters[Counter.FALLBACKS] += x[2]
            callee = capi.owned(x[0] if counters[Counter.CALLS] % HAND_OVER_PERIOD else x[1])
            break
        elif code == Opcode.JUMP:
            frame[Header.PASSES] += 1
            if frame[Header.PASSES] % PASSES_BETWEEN_SIGNALS == 0 and not pause(frame):
                break
            op = Words(address_at(frame, x[0]))
            continue
        elif code == Opcode.JUMP_UNLESS:
            if not load_byte(numbers[x[0]] + x[1]):
                op = Words(address_at(frame, x[2]))
                continue
        elif code == Opcode.UNDO:
            x[0] = frame[Header.LAST_UNDO]
            frame[Header.LAST_UNDO] = address_at(op, 0)
            op = Words(address_at(op, op[1]))  # so that the instruction after it is skipped
        elif not run_other(op, frame, objects, numbers):
            break
        op = Words(address_at(op, op[1]))
    result = frame[Header.OUTCOME]
    if frame[Header.LAST_UNDO] or frame[Header.LAST_HOLD]:
        result = unwind(result, frame, objects, numbers)
    if frame[Header.ARENA]:
        is_large = arena_size(frame[Header.ARENA]) > LARGE_ARENA
        home = capi.shared_arena() if is_large else table[Table.ARENA]
        give_back(capi.list_items(home), capi.owned(frame[Header.ARENA]))
        frame[Header.ARENA] = 0
    slot = 0
    while slot < frame[Header.FILLED]:
        if objects[slot]:
            capi.decref(objects[slot])
            objects[slot] = 0
        slot += 1
    frame[Header.FILLED] = 0
    give_back(idle_frame, lease)
    if callee:  # which may call this function again, or never return
        result = capi.vectorcall(callee, arguments, count, keywords)
        capi.decref(callee)
    return result


def run_other(op: Words, frame: Words, objects: Words, numbers: Words) -> bool:
    """Returns whether the program goes on."""
    code, x = op[0], Words(address_at(op, FIRST_OPERAND))
    if code <= LAST_MAKER:
        if code <= Opcode.CODE:
            item = read(code, x, objects)
        else:
            item = make(code, x, op[1] - FIRST_OPERAND, objects, numbers)
        return fill(frame, objects, x[0], item) and (code != Opcode.CALL or between_steps(frame))
    if code <= Opcode.CHECK_CODE:
        return look_up(code, objects[x[0]], x[1]) == x[2]
    if code <= Opcode.CHECK_TRUTH:
        return check(code, x, objects, numbers)
    if code <= Opcode.BIND_INT:
        return bind(code, x, objects[x[1]], numbers)
    if code <= Opcode.PUT:
        return calculate(code, x, numbers)
    if code == Opcode.LOOP:
        return launch_in_parts(op, frame, numbers)
    if code == Opcode.RELEASE:
        for index in range(op[1] - FIRST_OPERAND):
            item, objects[x[index]] = objects[x[index]], 0
            capi.release(item)
        return True
    if code == Opcode.HOLD:
        x[0], frame[Header.LAST_HOLD] = frame[Header.LAST_HOLD], address_at(x, 0)
        copy_held(x, objects, False)
        return True
    frame[Header.OUTCOME] = PLAIN
    return False


def check_filters(x: Words, frame: Words) -> bool:
    """Have Python read the warnings filters, for a CHECK_ERRSTATE."""
    flags = capi.vectorcall(capi.read_filters(), 0, 0, 0)
    if not flags:
        frame[Header.OUTCOME] = RAISED
    capi.release(flags)
    return flags == x[3]


@inlined
def fill(frame: Words, objects: Words, slot: int, item: int) -> bool:
    """Give a slot a new reference. If `item` is an outcome instead, the program ends with it."""
    if item <= RAISED:
        frame[Header.OUTCOME] = item
        return False
    if slot >= frame[Header.FILLED]:
        frame[Header.FILLED] = slot + 1
    else:  # it may be full, from an earlier pass of a loop
        capi.release(objects[slot])
    objects[slot] = item
    return True


@inlined
def launch(op: Words, frame: Words, numbers: Words) -> bool:
    if op[Launch.MODE] != Mode.DIRECT:
        return launch_in_parts(op, frame, numbers)
    places, k = Words(address_at(op, Launch.OPERANDS)), op[Launch.COUNT]
    call = Words(address_at(places, 2 * k))
    while k:
        k -= 1
        call[k] = numbers[places[2 * k]] + places[2 * k + 1]
    return capi.call_kernel(op[Launch.FUNCTION], address_at(call, 0), 0, 0, op[Launch.TOTAL]) == 0


@inlined
def launch_in_parts(op: Words, frame: Words, numbers: Words) -> bool:
    """Only a short launch holds the GIL. Signals are handled after any other."""
    if op[Launch.MODE] == Mode.LONG_LOOP:
        if run_long_loop(op, numbers):
            return True
        if capi.current_error():
            frame[Header.OUTCOME] = RAISED
        return False
    if not run_launch(op, numbers):
        return False
    return op[Launch.MODE] == Mode.HOLD_GIL or between_steps(frame)


def between_steps(frame: Words) -> bool:
    """With writes pending, only a loop stops for a signal: the last steps have no undo."""
    return frame[Header.IS_ATOMIC] != 0 or handle_signals(frame)


def pause(frame: Words) -> bool:
    """Let signal handlers run, and less often other threads."""
    if frame[Header.PASSES] % PASSES_BETWEEN_PAUSES == 0:
        capi.take_gil(capi.release_gil())
    return handle_signals(frame)


def handle_signals(frame: Words) -> bool:
    """If a handler raises, the program ends with that error, and its writes so far remain."""
    if capi.check_signals() == 0:
        return True
    frame[Header.OUTCOME] = RAISED
    return False


def undo(last: int, objects: Words, numbers: Words) -> bool:
    while last:
        marker = Words(last)
        op = Words(address_at(marker, marker[1]))
        if op[0] == Opcode.CALL:
            item = capi.call(op[FIRST_OPERAND + 1], objects[op[FIRST_OPERAND + 2]], 0)
            if not item:
                return False
            capi.release(item)
        else:
            run_launch(op, numbers)
        last = marker[FIRST_OPERAND]
    return True


def copy_held(x: Words, objects: Words, is_back: bool) -> None:
    saved = Words(address_at(x, 9))
    for part in range(3, 9, 3):
        own = Words(address_at(Words(objects[x[part]]), x[part + 1]))
        for word in range(x[part + 2]):
            if is_back:
                own[word] = saved[word]
            else:
                saved[word] = own[word]
        saved = Words(address_at(saved, x[part + 2]))


def unwind(result: int, frame: Words, objects: Words, numbers: Words) -> int:
    """Undo a run that must leave no trace, and release its locks."""
    goes_back = result == DROPPED or (result == RAISED and frame[Header.IS_ATOMIC] != 0)
    error = local(int, 3)
    if result == RAISED:
        capi.fetch_error(address_at(error, 0), address_at(error, 1), address_at(error, 2))
    has_failed = goes_back and not undo(frame[Header.LAST_UNDO], objects, numbers)
    if has_failed and result != RAISED:
        capi.fetch_error(address_at(error, 0), address_at(error, 1), address_at(error, 2))
        result = RAISED
    frame[Header.LAST_UNDO] = 0
    while frame[Header.LAST_HOLD]:
        x = Words(frame[Header.LAST_HOLD])
        if goes_back:
            copy_held(x, objects, True)
        capi.release(capi.vectorcall(x[2], address_at(objects, x[1]), 1, 0))
        frame[Header.LAST_HOLD] = x[0]
    if result == RAISED:
        capi.restore_error(error[0], error[1], error[2])
    return result


def call_with(setting: int, function: int, arguments: int) -> int:
    """Call under another np.errstate."""
    token = capi.context_set(capi.errstate_variable(), setting)
    if not token:
        return RAISED
    item = capi.call(function, arguments, 0)
    error = local(int, 3)
    capi.fetch_error(address_at(error, 0), address_at(error, 1), address_at(error, 2))
    capi.context_reset(capi.errstate_variable(), token)
    capi.release(token)
    capi.restore_error(error[0], error[1], error[2])
    return item


@inlined
def new_array(dtype: int, layout: Words, c_order: int, data: int, flags: int) -> int:
    """`layout` is the rank, the shape and the strides."""
    rank, shape = layout[0], address_at(layout, 1)
    strides = 0 if c_order else address_at(layout, 1 + rank)
    return capi.new_array(
        capi.ndarray_type(), capi.owned(dtype), rank, shape, strides, data, flags, 0
    )


def make(code: int, x: Words, length: int, objects: Words, numbers: Words) -> int:
    if code == Opcode.VIEW:
        base, data, dtype, may_write = objects[x[1]], numbers[x[2]] + x[3], x[4], x[5]
        flags = capi.array_int(base, abi.ARRAY_FLAGS) & abi.WRITEABLE * may_write
        item = new_array(dtype, Words(address_at(x, 6)), 0, data, flags)
        if item and capi.set_base(item, capi.owned(base)) < 0:
            capi.release(item)
            item = RAISED
    elif code == Opcode.BOX:
        item = capi.new_scalar(numbers[x[1]] + x[2], x[3], 0)
    elif code == Opcode.NUMBERS:
        item = numbers_of(objects[x[1]], x[2], x[3])
    elif code == Opcode.REBASE:
        item = rebased(objects[x[1]], objects[x[2]], objects[x[3]])
    elif code == Opcode.BOX_INT:
        item = capi.new_int(Words(numbers[x[1]] + x[2])[0])
    elif code == Opcode.APPLY:
        given = local(int, MAX_APPLIED)
        for index in range(length - 2):
            given[index] = objects[x[2 + index]]
        item = capi.vectorcall(x[1], address_at(given, 0), length - 2, 0)
    elif code == Opcode.TUPLE:
        item = capi.new_tuple(length - 1)
        for index in range(length - 1 if item else 0):
            capi.set_tuple_item(item, index, capi.owned(objects[x[1 + index]]))
    else:
        function, arguments, only_drops = x[1], objects[x[2]], x[3]
        item = call_with(x[4], function, arguments) if x[4] else capi.call(function, arguments, 0)
        if not item and only_drops and capi.clear_own_error():
            item = DROPPED
    return item


@inlined
def lease_arena(x: Words, frame: Words, objects: Words, numbers: Words, idle: Words) -> bool:
    size = x[2] + ARENA_ALIGNMENT
    if size > LARGE_ARENA:
        idle = capi.list_items(capi.shared_arena())
        idle = Words(address_at(idle, 1)) if idle[0] == capi.none() else idle
    arena = take(idle)
    if not arena or arena_size(arena) < size:
        capi.release(arena)
        layout = local(int, 2)
        layout[0], layout[1] = 1, size
        arena = new_array(capi.byte_dtype(), layout, 1, 0, 0)
    if arena:
        frame[Header.ARENA] = arena
        numbers[x[1]] = (capi.array_data(arena) + ARENA_ALIGNMENT - 1) & -ARENA_ALIGNMENT
    return fill(frame, objects, x[0], arena)


def arena_size(arena: int) -> int:
    return Words(Words(arena)[abi.ARRAY_SHAPE])[0]


def rebased(now: int, old: int, new: int) -> int:
    """As `binding.rebased`."""
    if now == old or (
        capi.type_of(now) != capi.type_of(old) and capi.type_of(now) != capi.type_of(new)
    ):
        return capi.owned(new)
    change = capi.subtract(new, old)
    total = capi.add(now, change) if change else RAISED
    capi.release(change)
    return total


def numbers_of(items: int, dtype: int, kind: int) -> int:
    layout = local(int, 2)
    layout[0], layout[1] = 1, Words(items)[abi.OBJECT_SIZE]
    array = new_array(dtype, layout, 1, 0, 0)
    if not array:
        return RAISED
    words = Words(capi.array_data(array))
    overflow = local(int, 1)
    overflow[0] = 0 if layout[1] == Words(items)[abi.OBJECT_SIZE] else 1
    for index in range(0 if overflow[0] else layout[1]):
        item = capi.list_items(items)[index]
        if capi.type_of(item) != kind:
            overflow[0] = 1
        elif kind == capi.int_type():
            words[index] = capi.int_value(item, address_at(overflow, 0))
        else:
            words[index] = Words(item)[abi.SCALAR_VALUE]
        if overflow[0]:
            break
    if overflow[0]:
        capi.release(array)
        return capi.owned(capi.none())
    return array


def calculate(code: int, x: Words, numbers: Words) -> bool:
    if code == Opcode.DEFINE:
        numbers[x[0]] = Words(numbers[x[1]] + x[2])[0] * x[3]
        return numbers[x[0]] >= 0 and float(numbers[x[0]]) < LARGEST_SIZE
    if code == Opcode.PUT:
        Words(numbers[x[0]] + x[1])[0] = x[2]
        return True
    a, b = numbers[x[1]], numbers[x[2]]
    if code == Opcode.DIVIDE:
        numbers[x[0]] = a // b
        return True
    if code == Opcode.ADD:
        numbers[x[0]] = a + b
        return abs(float(a) + float(b)) < LARGEST_SIZE
    numbers[x[0]] = a * b
    return abs(float(a) * float(b)) < LARGEST_SIZE
