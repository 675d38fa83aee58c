"""Writes a Python function from a seed, with views, writes, branches, loops and mistakes.

Every value is a whole number, and what is summed is first made small, so the order of a sum does
not matter and results can be compared exactly.
"""

import random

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
    (("n", "m"), ("n", "m"), "{}.reshape(-1).reshape(-1, len(d))"),
    (("n", "m"), ("n", "m"), "np.ascontiguousarray({})"),
    (("n", "m"), ("n", "m"), "np.flip({})"),
    (("n",), ("n", "m"), "{}.ravel()[: len(a)]"),
    (("n",), ("n",), "{}[:, None][:, 0]"),
    # The length of a PythonOp's result is known only in the run.
    (("m", "n"), ("n", "m"), "{}.reshape(len(foreign(d)), -1)"),
    (("n",), ("n",), "{}[: len(foreign(a))].reshape(-1, 1)[:, 0]"),
]
REINDEXINGS = ["at[...] = at[::-1]", "at //= 2", "own -= 1", "own[0] = 1", "mask[1:] ^= mask[:-1]"]
PADDINGS = ["", ", 'edge'", ", 'wrap'"]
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
        self.lines = ["def f(a, b, c, d, at, i, k, t, flag):", "    own, mask = at % 3, b > 0"]

    def program(self):
        self.block(1, self.random.randint(2, 5))
        if self.chance(0.4):  # a run that takes the other path must undo every write
            self.lines.append(f"    if {self.pick(['a[0]', 'c[0, 0]', 'G[-1]'])} > 0: d += 1")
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
            lambda: self.pick(
                [
                    lambda: f"np.clip({x()}, -2, {y()})",
                    lambda: f"({x()} * (({x()} > 0) {self.pick('&|^')} ({y()} < 2)))",
                    lambda: f"np.full_like({x()}, {self.number()})",
                    lambda: f"sum(z * {self.number()} for z in ({x()}, {y()}))",
                    lambda: f"foreign({x()})",
                    lambda: f"({x()} + rng.integers(3))",
                    lambda: f"cond({self.condition()}, helper, np.negative, {x()})",
                    lambda: f"while_loop(*counted({self.pick(['2', 'k'])}), (0, {x()}))[1]",
                ]
            )(),
        ]
        if shape:
            forms += [
                lambda: f"np.{self.pick(['sort', 'cumsum'])}({x()}, axis=0)",
                lambda: f"np.roll({x()}, {self.number()}, axis={self.pick([0, -1])})",
                lambda: self.pick(
                    [
                        lambda: f"np.pad({x()}, 1{self.pick(PADDINGS)})[{'2:, ' * len(shape)}]",
                        lambda: f"np.diff({x()}, axis=0, prepend=1)",
                        lambda: f"np.stack([{x()}, {x()}], {self.pick(['0)[1]', '-1)[..., 0]'])}",
                        lambda: f"(lambda z: z - {self.reduced('z', '-1, keepdims=True')})({x()})",
                        lambda: f"(lambda z: z[np.arange(len(z)) // 2 - 1])({x()})",
                        lambda: f"scan(lambda s, z: (s + 1, z + s), 0, {x()})[1]",
                    ]
                )(),
            ]
        if shape in (("n",), ("m",)):
            wide = ("m", "n") if shape == ("n",) else ("n", "m")
            forms += [
                lambda: self.reduced(x(wide), "0"),
                lambda: self.reduced(x(wide[::-1]), "1"),
                lambda: f"(({x(wide[:1])} % 5) @ ({x(wide)} % 5))",
                lambda: f"np.concatenate([{x()}[1:], {x()}[:1]])",
            ]
        if shape == ("n", "m"):
            forms.append(lambda: f"({x(('n',))}[:, None] + {x(('m',))})")
        if not shape:
            forms += [
                lambda: self.reduced(x(self.pick(SHAPES)), "None"),
                lambda: f"{x(('n',))}[{self.position()}]",
                lambda: f"({x(('n',))}[{self.view(('n',))} > 0] % 5).sum()",
                lambda: f"{x(('n',))}[at].min()",
            ] * 2
        return self.pick(forms)()

    def reduced(self, value, axis):
        method = self.pick(["sum", "sum", "max", "min", "argmax"])
        return f"({value} % 5).{method}(axis={axis})"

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
        sign, reindexing = self.pick(["=", "=", "+=", "-="]), self.pick(REINDEXINGS)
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
                f"{vector}[{self.pick(['at', 'own', 'mask'])}] {sign} {scalar}; {reindexing}",
                f"np.add.at({vector}, own, {vector}[at]); {reindexing}",
                f"{vector}[:2] = {self.operand((), 0)}, {vector}[0]",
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

        kinds = {"write": 16, "name": 10, "rebind": 4, "twins": 2, "mistake": 1}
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
        elif kind == "twins":  # equal expressions, which must not become one array
            shape = self.pick(SHAPES[:-1])
            value = self.value(shape)
            emit(f"{name}, {name}b = {value}, {value}")
            emit(f"{name}b[{self.pick(['0', '-1', '1:'])}] {self.pick(['=', '+='])} 1")
            self.arrays |= {name: shape, f"{name}b": shape}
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
            count = self.pick(["2", "k", "min(len(a), 5) - 1"])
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
