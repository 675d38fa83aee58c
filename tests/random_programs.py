"""Generates Python programs from a seed, and compares them under `jit` with NumPy.

Every value is a whole number, and what is summed is first made small, so the order of a sum does
not matter and the comparison is exact. tools/run_programs.py makes a long run.
"""

import random
import traceback
import warnings
from collections import Counter
from types import SimpleNamespace

import numpy as np

from graph_helpers import reversed_, strided, transposed
from jitinterp import FallbackWarning, TraceError, jit
from oracle import assert_same

CALLS = 5
OWN_FAULT = "report this as a bug"  # such a fallback is a failure, though its answer is right
SHAPES = [("n",), ("n", "m"), ("m",), ("n",), ("m", "n"), ("n-1",), ("n-1", "m"), ()]
ARGUMENTS = {"a": ("n",), "b": ("n",), "c": ("n", "m"), "d": ("m",)}
OUTSIDE = {"G": ("n",), "box.w": ("n", "m"), "table['v']": ("m",)}
NUMBERS = ["1", "2", "-3", "k", "K", "box.count", "table['step']", "len(a)"]
VIEWS = [  # the shape of a view, the shape of its base, and its spelling
    *((shape, shape, "{}[::-1]") for shape in SHAPES if shape),
    (("n", "m"), ("m", "n"), "{}.T"),
    (("m", "n"), ("n", "m"), "{}.T"),
    (("n", "m"), ("n", "m"), "{}[:, ::-1]"),
    (("m", "n"), ("n", "m"), "{}.reshape(len(d), -1)"),
    (("n",), ("n",), "{}.ravel()"),
    (("n",), ("n", "m"), "{}[:, 0]"),
    (("n",), ("n", "m"), "{}[..., i]"),
    (("n",), ("m", "n"), "{}[-1]"),
    (("m",), ("n", "m"), "{}[i]"),
    (("m",), ("m", "n"), "{}[:, -1]"),
    *(((("n-1", *s[1:]), s, key)) for s in SHAPES[:2] for key in ("{}[1:]", "{}[:-1]")),
    ((), ("n",), "{}[0, ...]"),
]
MISTAKES = [
    "a[k + 3] = 1",
    "c[i] = c",
    "d[i] = c",
    "np.add(a[0], 1, out=b[0])",
    "a[:] = d",
    "a += c",
    "b[at + 2] = a[at]",
    "b[0] = 6 // k",
    "b[0] = 6 // t",
    "a[0] = a[a > 2].max()",
    "c[0] = table['missing']",
    "if a[0] > 2: raise ValueError('too large')",
]


class Writer:
    """Writes one function. It knows the shape of each name, so most programs run to their end."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.arrays = {**ARGUMENTS, **OUTSIDE}
        self.counters = []
        self.lines = ["def f(a, b, c, d, at, i, k, t, flag):"]

    def program(self):
        self.block(1, self.random.randint(2, 5))
        names = [name for name in self.arrays if name.startswith("v")][-2:]
        results = [*names, self.pick([self.value, self.view])(self.pick(SHAPES))]
        self.lines.append(f"    return {self.pick(['{}', '[{}]']).format(', '.join(results))}")
        return "\n".join(self.lines) + "\n"

    def chance(self, share):
        return self.random.random() < share

    def view(self, shape, depth=2):
        """A name, or a view of one."""
        names = [name for name, known in self.arrays.items() if known == shape]
        if names and (depth <= 0 or self.chance(0.6)):
            return self.pick(names + names[-1:] * 2)
        _, base, spelling = self.pick([view for view in VIEWS if view[0] == shape])
        return spelling.format(self.view(base, depth - 1))

    def number(self):
        return self.pick([*NUMBERS, *self.counters * 3, *["t"] * self.chance(0.5)])

    def operand(self, shape, depth):
        if self.chance(0.3):
            return self.number()
        return self.value(shape[self.chance(0.2) :], depth)

    def value(self, shape, depth=2):
        if depth <= 0 or self.chance(0.25):
            return self.view(shape)

        def x(shape=shape):
            return self.value(shape, depth - 1)

        def y():
            return self.operand(shape, depth - 1)

        forms = [
            lambda: f"({x()} {self.pick('+-*')} {y()})",
            lambda: f"({y()} {self.pick('+-')} {x()})",
            lambda: f"({x()} {self.pick(['%', '//'])} 3)",
            lambda: f"np.{self.pick(['maximum', 'minimum'])}({x()}, {y()})",
            lambda: f"np.where({x()} > {y()}, {y()}, {y()})",
            lambda: f"{self.pick(['abs', 'np.negative', 'np.copy', 'helper'])}({x()})",
            lambda: f"{x()}.astype({self.pick(['int', 'float'])}, copy={self.chance(0.5)})",
        ]
        if shape:
            forms += [
                lambda: f"np.{self.pick(['sort', 'cumsum'])}({x()}, axis=0)",
                lambda: f"np.roll({x()}, {self.number()}, axis=0)",
            ]
        if shape in (("n",), ("m",)):
            wide = ("m", "n") if shape == ("n",) else ("n", "m")
            forms += [
                lambda: f"({x(wide)} % 5).{self.pick(['sum', 'max'])}(axis=0)",
                lambda: f"(({x(wide[:1])} % 5) @ ({x(wide)} % 5))",
                lambda: f"np.concatenate([{x()}[1:], {x()}[:1]])",
            ]
        if shape == ("n", "m"):
            forms.append(lambda: f"({x(('n',))}[:, None] + {x(('m',))})")
        if not shape:
            forms += [
                lambda: f"({x(self.pick(SHAPES))} % 5).sum()",
                lambda: f"{x(('n',))}[{self.position()}]",
                lambda: f"({x(('n',))}[{self.view(('n',))} > 0] % 5).sum()",
                lambda: f"{x(('n',))}[at].min()",
            ] * 2
        return self.pick(forms)()

    def position(self):
        return self.pick(["0", "-1", "i", *self.counters * 2])

    def condition(self):
        if self.chance(0.5):
            return self.pick(["flag", "k > 1", "t > 0", "box.on", "K % 2", "len(a) > 3"])
        return f"{self.value((), 1)} > {self.number()}"

    def write(self):
        shape = self.pick(SHAPES)
        target, value = self.view(shape), self.operand(shape, 2)
        vector, scalar = self.view(("n",)), self.operand((), 1)
        sign = self.pick(["=", "=", "+=", "-="])
        return self.pick(
            [
                f"{target}[...] = {value}",
                f"{target}[...] {sign} {value}",
                f"np.{self.pick(['add', 'maximum'])}({self.view(shape)}, {value}, out={target})",
                f"{target}[{self.view(shape)} > {self.number()}] {sign} {scalar}",
                f"{vector}[{self.position()}] {sign} {scalar}",
                f"{vector}[{self.pick(['at', 'i:', ':k', '::2'])}] {sign} {scalar}",
                f"np.add.at({vector}, at, {scalar})",
                f"{vector}[0], a[-1] = a[-1], {vector}[0]",
                f"bump({target}, {value})",
            ]
        )

    def block(self, level, count):
        for _ in range(count):
            self.statement(level)

    def nested(self, level, header, counter=None, first=None):
        """The names that a block makes are not used after it, since it may not have run."""
        arrays, counters = dict(self.arrays), list(self.counters)
        self.lines += ["    " * level + header, *["    " * (level + 1) + str(first)] * bool(first)]
        self.counters += [counter] * bool(counter)
        self.block(level + 1, self.random.randint(1, 2))
        self.arrays, self.counters = arrays, counters

    def statement(self, level):
        def emit(line):
            self.lines.append("    " * level + line)

        kinds = {"write": 16, "name": 10, "rebind": 4, "mistake": 1}
        if level < 3:
            kinds |= {"if": 4, "for": 3, "while": 1, "rows": 1, "leave": level - 1}
        (kind,) = self.random.choices(list(kinds), list(kinds.values()))
        name = f"v{len(self.lines)}"
        if kind == "write":
            emit(self.write())
        elif kind == "name":
            shape = self.pick(SHAPES[:-1])
            emit(f"{name} = {self.pick([self.value, self.view])(shape)}")
            self.arrays[name] = shape
        elif kind == "rebind":
            name = self.pick([name for name in self.arrays if name not in OUTSIDE])
            emit(f"{name} {self.pick(['=', '+=', '-='])} {self.value(self.arrays[name])}")
        elif kind == "mistake":
            emit(self.pick(MISTAKES))
        elif kind == "leave":
            emit(f"if {self.condition()}: return {self.value(self.pick(SHAPES))}")
        elif kind == "if":
            self.nested(level, f"if {self.condition()}:")
            if self.chance(0.5):
                self.nested(level, "else:")
        elif kind == "for":
            jump = self.chance(0.3) and f"if {self.condition()}: {self.pick(['break', 'continue'])}"
            count = self.pick(["2", "k", "len(a) - 1"])
            self.nested(level, f"for j{level} in range({count}):", f"j{level}", jump)
        elif kind == "rows":
            header = f"for {name} in {self.view(('n', 'm'))}[:2]:"
            self.arrays[name] = ("m",)
            self.nested(level, header)
            del self.arrays[name]
        else:
            emit(f"j{level} = 0")
            header = f"while j{level} < 2 and {self.condition()}:"
            self.nested(level, header, f"j{level}", f"j{level} += 1")


HELPERS = {"twice": lambda x: x + x, "same": lambda x: x, "less": lambda x, by=1: x - by}


def bump(x, by):
    x += by


class World:
    """A program with its arguments and outside state. Two of one seed change in the same way."""

    def __init__(self, code, seed):
        self.random = np.random.default_rng(seed)
        self.sizes = {"n": 4, "m": 3}
        self.dtype = self.pick(["f8", "f8", "f8", "i8", "f4", "i4"])
        self.box, self.table = SimpleNamespace(count=2, on=True), {"step": 1}
        self.names = {"np": np, "box": self.box, "table": self.table, "K": 3, "bump": bump}
        self.names["helper"] = HELPERS["twice"]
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
        return result, [*arguments[:5], self.names["G"], self.box.w, self.table["v"]]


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


def check_program(seed, *, fuse):
    """Counts what became of each call. An AssertionError holds the program and the failing call.

    Odd seeds run with `strict=True`.
    """
    source, counts = Writer(seed).program(), Counter()
    code = compile(source, f"<program {seed}>", "exec")
    mine, theirs = World(code, seed), World(code, seed)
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
                f"program {seed}, fuse={fuse}, call {number}:\n{source}\n"
                f"{describe(code, seed, number)}\n{error}"
            ) from None
        fell_back = jitted.stats.fallbacks > fallbacks
        counts["raised" if raised else "fell back" if fell_back else "compiled"] += 1
    return counts


def describe(code, seed, number):
    """The arguments and the outside state of a call, as they were before it."""
    world, seen = World(code, seed), []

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
