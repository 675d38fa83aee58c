"""Compiled code that runs a launch, on the calling thread or shared out over the pool.

A launch is cut into a fixed number of parts, which threads claim one at a time. The caller works
too, and waits only for workers that have begun, so a worker that is slow to wake costs nothing.
"""

from . import capi
from .language import (
    SCRATCH_WORDS,
    Words,
    address_at,
    atomic_add,
    atomic_load,
    atomic_replace,
    atomic_swap,
    local,
)
from .opcodes import WORKER_WORDS, Launch, LoopCall, Mode, Opcode, Pool

# A worker's words, and its states.
STATE, ASLEEP, WAKE_LOCK = 0, 1, 2
IDLE, SUMMONED, WORKING = 0, 1, 2

# The state of a long loop: Python's thread state while the GIL is released, the last block from
# `reserve`, and for a loop in parts, the address of a flag that stops them all.
THREAD, BLOCKS, STOP, STATE_WORDS = 0, 1, 2, 3

SPINS = 100_000  # some tens of microseconds, which bridges the gap between two launches
NAP_MICROSECONDS = 20
NAPS_BETWEEN_POLLS = 64


def run_inner_loops(op: Words, call: Words, begin: int, end: int) -> bool:
    """Call NumPy's inner loop for each position of the outer loops."""
    count = op[Launch.COUNT]
    info = Words(address_at(call, count))
    rank, core_rank = info[LoopCall.RANK], info[LoopCall.CORE_RANK]
    sizes = Words(address_at(info, LoopCall.SIZES))
    strides = Words(address_at(sizes, rank + core_rank))
    pointers = local(int, SCRATCH_WORDS)
    inner_sizes = local(int, SCRATCH_WORDS)
    for axis in range(1 + core_rank):
        inner_sizes[axis] = sizes[rank - 1 + axis]
    if rank == 1:
        inner_sizes[0], end = end - begin, begin + 1
    between = 1
    for axis in range(1, rank - 1):
        between *= sizes[axis]
    for outer in range(begin, end):
        for position in range(between):
            for k in range(count):
                pointers[k] = call[k] + outer * strides[k]
            rest = position
            for axis in range(rank - 2, 0, -1):
                rest, index = rest // sizes[axis], rest % sizes[axis]
                for k in range(count):
                    pointers[k] += index * strides[axis * count + k]
            status = capi.call_inner_loop(
                op[Launch.FUNCTION],
                info[LoopCall.CONTEXT],
                address_at(pointers, 0),
                address_at(inner_sizes, 0),
                address_at(strides, (rank - 1) * count),
                info[LoopCall.AUXILIARY],
            )
            if status < 0:
                return False
    return True


def free_blocks(state: Words) -> None:
    while state[BLOCKS]:
        block = state[BLOCKS]
        state[BLOCKS] = Words(block)[0]
        capi.free(block)


def heed_signals(thread: int, stop: int) -> None:
    """On the calling thread, which has released the GIL. A handler that raises sets `stop`."""
    if thread and not atomic_load(stop):
        capi.take_gil(thread)
        if capi.check_signals() != 0:
            atomic_swap(stop, 1)
        capi.release_gil()


def run_passes(op: Words, call: int, begin: int, end: int, thread: int, stop: int) -> bool:
    """One part of a long loop."""
    if atomic_load(stop):
        return False
    state = local(int, STATE_WORDS)
    state[THREAD], state[BLOCKS], state[STOP] = thread, 0, stop
    status = capi.call_kernel(op[Launch.FUNCTION], call, address_at(state, 0), begin, end)
    free_blocks(state)
    return status == 0


def run_part(launch: int, part: int, thread: int, stop: int) -> bool:
    """`thread` is the caller's state, or 0 on a worker. `stop` is the flag of a failed launch."""
    op = Words(launch)
    begin, end, parts = 0, op[Launch.TOTAL], op[Launch.PARTS]
    if parts > 1:
        share, extra = end // parts, end % parts
        begin = part * share + min(part, extra)
        end = begin + share + (part < extra)
    call = address_at(op, Launch.OPERANDS + 2 * op[Launch.COUNT])
    if op[0] == Opcode.LOOP:
        return run_inner_loops(op, Words(call), begin, end)
    if op[Launch.MODE] == Mode.LONG_LOOP:
        return run_passes(op, call, begin, end, thread, stop)
    return capi.call_kernel(op[Launch.FUNCTION], call, part, begin, end) == 0


def claim_parts(pool: Words, thread: int) -> None:
    launch = atomic_load(address_at(pool, Pool.JOB))
    while True:
        part = atomic_add(address_at(pool, Pool.NEXT_PART), 1)
        if part >= Words(launch)[Launch.PARTS]:
            return
        if not run_part(launch, part, thread, address_at(pool, Pool.FAILED)):
            atomic_swap(address_at(pool, Pool.FAILED), 1)


def work(me: int) -> int:
    """A worker thread's whole life. It has no Python state, and never takes the GIL."""
    state, asleep = address_at(Words(me), STATE), address_at(Words(me), ASLEEP)
    spins = 0
    while spins >= 0:
        spins += 1
        if atomic_load(state) == SUMMONED and atomic_replace(state, SUMMONED, WORKING):
            pool = Words(capi.thread_pool())
            capi.set_float_mode(address_at(pool, Pool.FLOAT_MODE))
            claim_parts(pool, 0)
            atomic_swap(state, IDLE)
            spins = 0
        elif spins > SPINS:
            # Whoever clears ASLEEP decides: if it was a caller, that caller releases the lock.
            atomic_swap(asleep, 1)
            if atomic_load(state) != SUMMONED or atomic_swap(asleep, 0) == 0:
                capi.acquire_lock(Words(me)[WAKE_LOCK], 1)
            spins = 0
    return 0


def held_lock() -> int:
    lock = capi.new_lock()
    if lock:
        capi.acquire_lock(lock, 1)
    return lock


def worker_words(pool: Words, number: int) -> Words:
    return Words(address_at(pool, Pool.WORKERS + number * WORKER_WORDS))


def start_workers(pool: Words, wanted: int) -> int:
    """Returns how many of the wanted workers there are."""
    if not pool[Pool.NAP_LOCK]:
        pool[Pool.NAP_LOCK] = held_lock()
    while pool[Pool.STARTED] < wanted and pool[Pool.NAP_LOCK]:
        worker = worker_words(pool, pool[Pool.STARTED])
        if not worker[WAKE_LOCK]:
            worker[WAKE_LOCK] = held_lock()
        if not worker[WAKE_LOCK]:
            break
        if capi.start_thread(pool[Pool.WORKER_CODE], address_at(worker, 0)) == -1:
            break
        pool[Pool.STARTED] += 1
    return min(wanted, pool[Pool.STARTED])


def share_out(op: Words, pool: Words, helpers: int, thread: int) -> bool:
    """Returns whether every part succeeded."""
    pool[Pool.FAILED] = 0
    capi.get_float_mode(address_at(pool, Pool.FLOAT_MODE))  # such as flushing subnormals to zero
    atomic_swap(address_at(pool, Pool.JOB), address_at(op, 0))
    atomic_swap(address_at(pool, Pool.NEXT_PART), 0)
    for number in range(helpers):
        worker = worker_words(pool, number)
        atomic_swap(address_at(worker, STATE), SUMMONED)
        if atomic_swap(address_at(worker, ASLEEP), 0):
            capi.release_lock(worker[WAKE_LOCK])
    claim_parts(pool, thread)
    for number in range(helpers):
        state = address_at(worker_words(pool, number), STATE)
        atomic_replace(state, SUMMONED, IDLE)
        spins = 0
        while atomic_load(state) != IDLE:
            spins += 1
            if spins > 10 * SPINS:
                capi.acquire_lock_timed(pool[Pool.NAP_LOCK], NAP_MICROSECONDS, 0)
                if op[Launch.MODE] == Mode.LONG_LOOP and spins % NAPS_BETWEEN_POLLS == 0:
                    heed_signals(thread, address_at(pool, Pool.FAILED))
    return atomic_load(address_at(pool, Pool.FAILED)) == 0


def run_launch(op: Words, numbers: Words) -> bool:
    """Returns False if the launch failed. Only a long loop leaves an error set: a handler's."""
    count, mode, watch = op[Launch.COUNT], op[Launch.MODE], op[Launch.WATCH]
    places = Words(address_at(op, Launch.OPERANDS))
    for k in range(count):
        places[2 * count + k] = numbers[places[2 * k]] + places[2 * k + 1]
    pool = Words(capi.thread_pool())
    busy = address_at(pool, Pool.BUSY)
    helpers, thread = 0, 0
    # While another call has the pool, this one runs its parts itself.
    is_shared = mode == Mode.THREADS or mode == Mode.LONG_LOOP
    has_pool = is_shared and atomic_replace(busy, 0, 1)
    if has_pool:
        helpers = start_workers(pool, min(pool[Pool.WANTED], op[Launch.PARTS]) - 1)
    if mode == Mode.RELEASE_GIL or is_shared:
        thread = capi.release_gil()
    good = True
    if helpers:
        good = share_out(op, pool, helpers, thread)
    else:
        if watch:
            capi.clear_float_flags()
        stop = local(int, 1)
        stop[0] = 0
        for part in range(op[Launch.PARTS]):
            good &= run_part(address_at(op, 0), part, thread, address_at(stop, 0))
            stop[0] = 0 if good else 1
        if watch and capi.float_flags() & watch:
            good = False
    if has_pool:
        atomic_swap(busy, 0)
    if thread:
        capi.take_gil(thread)
    if op[0] == Opcode.LOOP and capi.current_error():
        capi.clear_error()
        return False
    return good
