"""Runs the kernel of a whole loop, and serves what it calls. This is kernel IR, as in `loop`.

Such a kernel starts with the GIL held, so a short loop pays nothing for it. It gets the address of
some words of state as its `part`, and hands that to each function here. A loop whose passes are
independent may come in parts, which `workers` shares out. Those never call Python.
"""

from . import capi
from .language import Words, address_at, atomic_load, local
from .opcodes import ARENA_ALIGNMENT, Launch
from .workers import BLOCKS, STATE_WORDS, STOP, THREAD, free_blocks, heed_signals, run_launch

FUEL = 1 << 22  # passes or elements between two polls, which is some milliseconds


def run_long_loop(op: Words, numbers: Words) -> bool:
    """Returns False if the kernel failed. An error from a signal handler is then left set."""
    if op[Launch.PARTS] > 1:
        return run_launch(op, numbers)
    places, count = Words(address_at(op, Launch.OPERANDS)), op[Launch.COUNT]
    for k in range(count):
        places[2 * count + k] = numbers[places[2 * k]] + places[2 * k + 1]
    state = local(int, STATE_WORDS)
    state[THREAD], state[BLOCKS], state[STOP] = 0, 0, 0
    call = address_at(places, 2 * count)
    status = capi.call_kernel(op[Launch.FUNCTION], call, address_at(state, 0), 0, op[Launch.TOTAL])
    if state[THREAD]:
        capi.take_gil(state[THREAD])
    free_blocks(state)
    return status == 0


def poll(state: Words) -> int:
    """Let signal handlers run, and go on without the GIL. Returns new fuel, or -1 to stop."""
    if state[STOP]:
        heed_signals(state[THREAD], state[STOP])
        return -1 if atomic_load(state[STOP]) else FUEL
    if state[THREAD]:
        capi.take_gil(state[THREAD])
        state[THREAD] = 0
    if capi.check_signals() != 0:
        return -1
    state[THREAD] = capi.release_gil()
    return FUEL


def reserve(state: Words, size: int) -> int:
    """The address of memory that lasts until the kernel ends, or 0."""
    block = capi.allocate(size + ARENA_ALIGNMENT)
    if not block:
        return 0
    Words(block)[0] = state[BLOCKS]
    state[BLOCKS] = block
    return (block + ARENA_ALIGNMENT) & -ARENA_ALIGNMENT


def call_python(state: Words, function: int, address: int) -> int:
    """Returns whether `function(address)` succeeded. The GIL stays held until the next poll."""
    if state[THREAD]:
        capi.take_gil(state[THREAD])
        state[THREAD] = 0
    argument = local(int, 1)
    argument[0] = capi.new_int(address)
    result = capi.vectorcall(function, address_at(argument, 0), 1, 0) if argument[0] else 0
    capi.release(argument[0])
    capi.release(result)
    if not result:
        capi.clear_own_error()
    return result != 0
