"""The native instruction set, and the memory that the loop shares with Python.

A program is an array of 64-bit words: a header, the instructions, the objects and the numbers.
Each running call has its own copy, its frame. An instruction is its opcode, its length in words,
and its operands. Below, `o` is an object slot, which owns a reference unless it is negative; `n` is
a number slot; `at` is two words, a number slot and an offset, that add up to an address; and a
capital name is an object's address, kept alive by the program. A SETTING is an np.errstate.

A check that fails ends the program with no effect, once the undo instructions that it has
passed have run, last first.
"""

from enum import IntEnum, auto


class Opcode(IntEnum):
    # Reads. Each fills an object slot.
    ITEM = auto()  # o, dict, KEY
    LIST_ITEM = auto()  # o, list, index
    TUPLE_ITEM = auto()  # o, tuple, index
    ATTRIBUTE = auto()  # o, owner, NAME
    CLASS_ATTRIBUTE = auto()  # o, class, NAME
    CELL = auto()  # o, cell
    RESULT = auto()  # o, function
    CODE = auto()  # o, function
    # Makers. Each fills an object slot too.
    NEW_ARRAY = auto()  # o, n (gets the data), DTYPE, C order?, rank, shape..., strides...
    VIEW = auto()  # o, base, at, DTYPE, may write?, rank, shape..., strides...
    NUMBERS = auto()  # o, list, DTYPE, the TYPE of every item: them as an array, or else None
    BOX = auto()  # o, at, DTYPE: a NumPy scalar
    BOX_WORD = auto()  # o, at, TYPE: a float, or a NumPy scalar whose value is one word
    BOX_INT = auto()  # o, at: a Python int
    REBASE = auto()  # o, now, old, new: `binding.rebased`
    TUPLE = auto()  # o, items...
    APPLY = auto()  # o, FUNCTION, up to MAX_APPLIED arguments...
    CALL = auto()  # o, FUNCTION, arguments tuple, does an exception only drop?, SETTING or 0
    LEASE = auto()  # o, n (gets the data), bytes: take the idle arena, or make one
    # Checks.
    CHECK_ITEM = auto()  # dict, KEY, OBJECT or 0 for none
    CHECK_CLASS_ATTRIBUTE = auto()  # class, NAME, OBJECT or 0
    CHECK_CODE = auto()  # function, unused, CODE
    CHECK_NAME = auto()  # DICT, KEY, OBJECT or 0, the dict's version when this last held
    CHECK_WORD = auto()  # address, OBJECT or 0: a known function's code, or a known cell's contents
    CHECK_CALL = auto()  # positional count, KEYWORDS or 0, count, the first o to borrow them into
    # Watched flags, a SETTING known to have them, the filters' flags, the same as an OBJECT or 0 if
    # filters are not heeded, and then the version of `vars(warnings)` and its list as last read.
    CHECK_ERRSTATE = auto()
    CHECK_IS = auto()  # o, OBJECT
    CHECK_SAME = auto()  # o, o, expected
    CHECK_DISTINCT = auto()  # written count, count, then each object's o
    CHECK_SAME_ITEMS = auto()  # o, o: two tuples
    CHECK_TYPE = auto()  # o, TYPE
    CHECK_EQUAL = auto()  # o, OBJECT
    CHECK_BITS = auto()  # o, NUMBER, words
    CHECK_LENGTH = auto()  # o, length
    CHECK_KEYS = auto()  # o, KEYS
    CHECK_DTYPE = auto()  # o, DTYPE, aligned?
    CHECK_NUMBER = auto()  # n, Relation
    CHECK_OVERLAP = auto()  # expected, written count, count, then each array's n, low and high
    CHECK_TRUTH = auto()  # at, expected: a guard inside the graph
    # Inputs. Each checks an object, and puts something in a number slot.
    READ_SIZE = auto()  # n, o, axis
    BIND_ARRAY = auto()  # n, o, DTYPE, flags, rank, each axis's size and stride
    ADOPT = auto()  # n, o, DTYPE, flags, rank, shape...: an array with those flags, from a call
    BIND_SCALAR = auto()  # n, o, TYPE: a float or a NumPy scalar, read where it lies
    BIND_INT = auto()  # n, o, a word to hold the value
    # Symbolic sizes.
    ADD = auto()  # n, n, n
    MULTIPLY = auto()  # n, n, n; overflow fails
    DIVIDE = auto()  # n, n, n; floors
    PATCH = auto()  # word, n: set an operand of a later instruction
    DEFINE = auto()  # n, at, sign: a data-dependent symbol; a negative one fails
    PUT = auto()  # at, value
    # Work. Both have the layout of `Launch`. A kernel fails by returning anything but 0.
    KERNEL = auto()
    LOOP = auto()
    # Control.
    JUMP = auto()  # word
    JUMP_UNLESS = auto()  # at, word
    UNDO = auto()  # the previous UNDO, set in the run: the next LOOP or CALL undoes an effect
    # The previous HOLD, set in the run; the o of a lock that is held; RELEASE; twice an o, a first
    # word and a count; and room for those words. They are put back if the run is dropped.
    HOLD = auto()
    RELEASE = auto()  # each o that is to be emptied
    ADMIT = auto()  # the program fits this call: a failure from here on is a dropped run
    RETURN = auto()  # o
    RUN_PLAIN = auto()  # have the original function called
    HAND_OVER = auto()  # FUNCTION, FUNCTION, a fallback?: call the first, or rarely the second


LAST_MAKER = int(Opcode.LEASE)
FIRST_OPERAND = 2
MAX_APPLIED = 8
BORROWED_CALLS, MAX_BORROWING_ARGUMENTS = 2000, 16
HAND_OVER_PERIOD = 61  # calls. It is a prime, so that it keeps step with no cycle of the caller's


class Relation(IntEnum):
    ZERO = auto()
    NOT_ZERO = auto()
    NOT_NEGATIVE = auto()


class Header(IntEnum):
    OBJECTS = 0  # the word at which the object slots start
    NUMBERS = 1
    # The state of a run is kept here, which leaves the processor's registers to the dispatch.
    OUTCOME = 2  # what the program gives if it ends now
    FILLED = 3  # the object slots from this one on are empty
    ARENA = 4  # the one that is leased, or 0
    LAST_UNDO = 5  # the last UNDO that was passed, or 0
    PASSES = 6  # jumps taken
    LAST_HOLD = 7  # the last HOLD that was passed, or 0
    IS_ATOMIC = 8  # writes are pending, so an interrupted run must leave nothing of itself
    CODE = 9


class Launch(IntEnum):
    """The words of a KERNEL or a LOOP. Each operand's `at` follows, and then the call block.

    A call block starts with a word for each operand's address. A kernel's goes on as
    `kernels.spec` says. A LOOP's goes on with `LoopCall`, the sizes of its loops and then of its
    core axes, and each operand's strides, loop by loop and then along its core axes.
    """

    FUNCTION = 2
    TOTAL = 3  # the size of the outermost loop
    PARTS = 4  # the shares that it is cut into, however many threads there are
    MODE = 5
    WATCH = 6  # the floating-point flags that drop the run
    COUNT = 7  # of operands
    OPERANDS = 8


class LoopCall(IntEnum):
    CONTEXT = 0
    AUXILIARY = 1
    RANK = 2
    CORE_RANK = 3
    SIZES = 4


class Mode(IntEnum):
    HOLD_GIL = auto()
    RELEASE_GIL = auto()
    THREADS = auto()
    DIRECT = auto()  # a kernel in one part that holds the GIL: the loop calls it itself
    LONG_LOOP = auto()  # the kernel of a whole loop: see `long_loops`


class Table(IntEnum):
    """The items of the list that the entry point is bound to."""

    PROGRAMS = 0  # a list of [words, idle frame or None, what they point to]
    COUNTERS = 1
    ARENA = 2  # [idle small arena or None]
    PLAIN = 3
    ON_REFUSAL = 4  # called if no program fits the call
    ON_DROP = 5  # called if some did, and all of those dropped their run
    BORROWED = 6  # None, or [another table, what its programs take before the call's arguments]


class Counter(IntEnum):
    CALLS = 0
    FALLBACKS = 1


class Pool(IntEnum):
    """The words of the thread pool. Each worker has WORKER_WORDS more, from WORKERS on."""

    WANTED = 0  # threads, the caller among them
    WORKER_CODE = 1
    BUSY = 2
    STARTED = 3
    NAP_LOCK = 4
    JOB = 5
    FAILED = 6  # whether a part of the job has
    FLOAT_MODE = 8  # eight words for the caller's `fenv_t`
    NEXT_PART = 16
    WORKERS = 32


WORKER_WORDS = 16  # two cache lines, so that workers do not share one
MAX_THREADS = 64
ARENA_ALIGNMENT = 64
LARGE_ARENA = 1 << 20  # bytes. A larger one is shared by all functions
