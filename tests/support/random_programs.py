"""Compares generated programs under `jit` with NumPy. tools/run_programs.py makes a long run."""

import traceback
import warnings
from collections import Counter
from types import SimpleNamespace

import numpy as np

from graph_helpers import reversed_, strided, transposed
from jitinterp import FallbackWarning, TraceError, cond, jit, python_op, scan, while_loop
from oracle import assert_same
from program_writer import ARGUMENTS, OUTSIDE, Writer

CALLS = 5
OWN_FAULT = "report this as a bug"  # such a fallback is a failure, though its answer is right


HELPERS = {"twice": lambda x: x + x, "same": lambda x: x, "less": lambda x, by=1: x - by}


def bump(x, by):
    x += by


def counted(passes):
    """The test and the body of a `while_loop`."""
    return lambda carry: carry[0] < passes, lambda carry: (carry[0] + 1, carry[1] + 1)


NAMES = {"np": np, "cond": cond, "scan": scan, "while_loop": while_loop, "counted": counted}
NAMES |= {"bump": bump, "foreign": python_op(lambda x: x + 1)}
# From 16,384 elements tracing puts off its examples, more passes apply, and then threads start.
LARGE_SIZES = [(190, 180), (131, 257), (600, 70), (9000, 3), (3, 7000), (17000, 4), (520, 510)]


class World:
    """A program with its arguments and outside state. Two of one seed change in the same way."""

    def __init__(self, code, seed, large):
        self.random, self.large = np.random.default_rng(seed), large
        self.sizes = dict(zip("nm", self.pick(LARGE_SIZES) if large else (4, 3), strict=True))
        self.dtype = self.pick(["f8", "f8", "f8", "i8", "f4", "i4"])
        self.box, self.table = SimpleNamespace(count=2, on=True), {"step": 1}
        self.names = {**NAMES, "box": self.box, "table": self.table, "K": 3}
        self.names |= {"helper": HELPERS["twice"], "rng": np.random.default_rng(seed)}
        self.numbers = {"i": 1, "k": 2, "t": 2.0, "flag": True}
        self.layouts = dict.fromkeys(ARGUMENTS, np.asarray)
        self.renew()
        exec(code, self.names)

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def array(self, shape):
        return self.random.integers(-4, 6, [self.sizes[dim] for dim in shape]).astype(self.dtype)

    def renew(self):
        self.names["G"], self.box.w, self.table["v"] = map(self.array, OUTSIDE.values())

    def change(self):
        kind = self.pick(["values", "number", "argument", "size", "layout", "other"])
        if kind == "values":
            self.renew() if self.pick([0, 1]) else self.box.w.fill(self.pick([1, 2]))
        elif kind == "number":
            places = [(self.names, "K"), (vars(self.box), "count"), (self.table, "step")]
            place, key = self.pick(places)
            place[key] = self.pick([0, 1, -2, 4, 5.0])
        elif kind == "argument":
            self.numbers["i"], self.numbers["k"] = self.pick([0, -1, 2]), self.pick([0, 1, 2, 3])
            self.numbers["t"], self.numbers["flag"] = self.pick([(0.0, True), (-3.0, False)])
        elif kind == "size" and self.large:
            self.sizes = dict(zip("nm", self.pick([*LARGE_SIZES, (4, 3)]), strict=True))
            self.renew()
        elif kind == "size":
            self.sizes[self.pick("nm")] = self.pick([3, 4, 5, 9, 17, 2, 1, 0])
            self.renew()
        elif kind == "layout":
            self.layouts[self.pick("abcd")] = self.pick([transposed, reversed_, strided])
        else:
            self.box.on, self.names["helper"] = not self.box.on, self.pick([*HELPERS.values()])

    def call(self, function):
        """The result or the exception, and every array that the function could reach."""
        a, b, c, d = (self.layouts[name](self.array(shape)) for name, shape in ARGUMENTS.items())
        b = self.pick([b] * 21 + [a, a[::-1], self.names["G"]])
        arguments = a, b, c, d, self.random.integers(-2, 3, 3), *self.numbers.values()
        try:
            result = function(*arguments)
        except Exception as error:
            result = error
        drawn = self.names["rng"].integers(1000, size=2)
        return result, [*arguments[:5], self.names["G"], self.box.w, self.table["v"], drawn]


def sharing(result, reachable):
    """Which arrays each result is, and which it overlaps."""
    results = result if isinstance(result, list | tuple) else [result]
    arrays = [x for x in results if isinstance(x, np.ndarray)]
    return [[(x is y, np.shares_memory(x, y)) for y in arrays + reachable] for x in arrays]


def compare(got, got_arrays, want, want_arrays):
    if isinstance(want, Exception) or isinstance(got, Exception):
        assert (type(got), str(got)) == (type(want), str(want)), f"{got!r} for {want!r}"
    else:
        assert_same(got, want, exact=True)
        assert sharing(got, got_arrays) == sharing(want, want_arrays), "the views differ"
    for mine, theirs in zip(got_arrays, want_arrays, strict=True):
        assert mine.tobytes() == theirs.tobytes() or np.array_equal(mine, theirs, equal_nan=True), (
            f"an array was left as {mine!r}, not {theirs!r}"
        )


def is_raised_where_refused(error, refusal):
    """If not, `strict=True` is right to refuse: the function has gone on past that line."""
    frames = traceback.extract_tb(error.__traceback__) if isinstance(error, Exception) else []
    return any(str(refusal).startswith(f"{frame.filename}:{frame.lineno}:") for frame in frames)


def check_program(seed, *, fuse, large=False):
    """Counts what became of each call. An AssertionError holds the program and the failing call.

    Odd seeds run with `strict=True`.
    """
    source, counts = Writer(seed).program(), Counter()
    code = compile(source, f"<program {seed}>", "exec")
    mine, theirs = World(code, seed, large), World(code, seed, large)
    jitted = jit(mine.names["f"], fuse=fuse, strict=seed % 2 == 1)
    for number in range(CALLS):
        if number:
            mine.change(), theirs.change()
        fallbacks = jitted.stats.fallbacks
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore", FallbackWarning)
            warnings.filterwarnings("error", f"(?s).*{OWN_FAULT}", FallbackWarning)
            got, want = mine.call(jitted), theirs.call(theirs.names["f"])
        raised = isinstance(want[0], Exception)
        is_refused = isinstance(got[0], TraceError) and OWN_FAULT not in str(got[0])
        if is_refused and not is_raised_where_refused(want[0], got[0]):
            counts["refused"] += 1
            break
        try:
            compare(*got, *want)
        except AssertionError as error:
            raise AssertionError(
                f"program {seed}, fuse={fuse}, large={large}, call {number}:\n{source}\n"
                f"{describe(World(code, seed, large), number)}\n{error}"
            ) from None
        fell_back = jitted.stats.fallbacks > fallbacks
        counts["raised" if raised else "fell back" if fell_back else "compiled"] += 1
    return counts


def describe(world, number):
    """The arguments and the outside state of a call, as they were before it."""
    seen = []

    def record(*arguments):
        outside = {name: world.names[name] for name in ("G", "K", "box", "table")}
        seen.append(f"f{arguments!r}\nwith {outside!r}")
        with np.errstate(all="ignore"):
            return world.names["f"](*arguments)

    world.call(record)
    for _ in range(number):
        world.change()
        world.call(record)
    return seen[-1]
