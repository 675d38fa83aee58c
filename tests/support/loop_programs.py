"""Seeded programs of Python loops and branches, and the check of one against plain Python.

They have wrong indices, empty ranges, overflow and variables whose types change. Sums are taken
only of quarters, so every result must be equal to the last bit.

    python tests/support/loop_programs.py FIRST COUNT
"""

import copy
import math
import random
import sys
import warnings
from collections import Counter

import numpy as np

import jitinterp

HEAD = """\
def helper(p, q):
    if p > q:
        return p - q
    for m in range(2):
        if p * m == q:
            return m
    return q * 0.5

def f(a, b, c, g, n, h, rng):
    s, t, k, z = {s}, {t}, {k}, 0j
    u, v, items = np.zeros(len(a)), b * 2, {items}
"""
RESULTS = ["s", "t", "k", "u", "v", "items", "z", "np.array(items)", "len(items)", "b"]
STARTS = ["0", "0.0", "1.5", "a[0]", "h", "np.float32(2)", "True", "c[0]"]


class Writer:
    def __init__(self, seed):
        self.random, self.lines, self.counters = random.Random(seed), [], []
        self.loops = self.names = 0
        self.budget = self.random.randint(2, 7)

    def pick(self, *options):
        """An option is a text, or a function that makes one."""
        option = self.random.choice(options)
        return option() if callable(option) else option

    def is_rare(self, chance=0.06):
        return self.random.random() < chance

    def index(self):
        i = self.pick(*self.counters) if self.counters else self.pick("0", "1", "-1")
        if self.is_rare():
            return self.pick(f"{i} + 1", f"{i} * 2", "k", f"-{i} - 2", f"c[{i}]")
        return self.pick(i, i, i, f"{i} - 1", f"-{i}", f"{i} // 2", "k % 5", f"c[{i}] % 4", "2")

    def cut(self):
        i, j = self.index(), self.index()
        return self.pick(f"{i}:", f":{i}", f"{i}:{j}", f"{i}:{i} + 3", f"{i}::2", f"{i}::-1")

    def whole(self, depth=2):
        if depth <= 0:
            return self.pick("k", "n", "3", "-2", self.index, lambda: f"c[{self.index()}]")

        def x():
            return self.whole(depth - 1)

        return self.pick(
            lambda: self.whole(0),
            lambda: f"({x()} {self.pick('+', '-', '+', '&', '^', '|')} {x()})",
            lambda: f"({x()} {self.pick('//', '%')} {self.pick('3', '-4', '7', x)})",
            lambda: f"({x()} * {x()} % 1000003)",
            lambda: (
                f"({x()} {self.pick('* 3', '<< 1', '>> 1') if self.is_rare(0.9) else '* 2**40'})"
            ),
            lambda: f"{self.pick('min', 'max')}({x()}, {x()})",
            lambda: f"{self.pick('abs', 'int', '-')}({x()})",
            lambda: f"int(a[{self.index()}])",
            lambda: f"({x()} if {self.test(depth - 1)} else {x()})",
            lambda: f"len(a[{self.cut()}])",
            lambda: f"(1, 4, 2, 8, 5)[{x()} % 5]",
            "len(items)",
        )

    def number(self, depth=2):
        if depth <= 0:
            return self.pick(
                *("s", "t", "s", "h", "0.5", "2", lambda: self.whole(0)),
                lambda: f"{self.pick('a', 'a', 'b', 'u', 'v')}[{self.index()}]",
                lambda: f"g[{self.index()}, {self.pick('0', '-1', 'k % 3')}]",
            )

        def x():
            return self.number(depth - 1)

        return self.pick(
            *[lambda: self.number(0), lambda: f"({x()} {self.pick('+', '-', '+', '*')} {x()})"] * 3,
            lambda: f"({x()} / {self.pick('4', '3.0', x)})",
            lambda: f"{self.pick('min', 'max')}({x()}, {x()})",
            lambda: f"{self.pick('abs', 'float', '-', 'math.sin', 'np.floor')}({x()})",
            lambda: f"math.sqrt({self.pick('abs', 'abs', '')}({x()}))",
            lambda: f"(a[{self.index()}] / 3) ** {self.pick('2', '3', '4')}",
            lambda: f"({x()} if {self.test(depth - 1)} else {x()})",
            lambda: f"({x()} {self.pick('or', 'and')} {x()})",
            lambda: f"helper({x()}, {x()})",
            lambda: f"a[{self.cut()}].{self.pick('sum', 'sum', 'sum', 'max')}()",
            lambda: f"(a[:{self.index()}] @ a[:{self.pick(*self.counters, '2')}])",
            lambda: f"g[{self.index()}][1]",
            lambda: f"{self.pick('sum', 'max')}(a[m] for m in range({self.whole(0)} % 20 + 1))",
            lambda: f"(items[{self.pick('-1', '0')}] if items else 0)",
            lambda: self.pick("rng.random()", "rng.normal(1, 2)", "rng.integers(5)", "z.real"),
            lambda: self.whole(depth - 1),
        )

    def test(self, depth=1):
        def x():
            return self.number(depth - 1)

        def relation():
            return f"{x()} {self.pick('<', '>', '<=', '>=', '==', '!=')} {x()}"

        if depth <= 0:
            return relation()
        return self.pick(
            *[relation] * 4,
            lambda: f"{x()} < {x()} <= {x()}",
            lambda: f"({self.test(depth - 1)} {self.pick('and', 'or')} {self.test(depth - 1)})",
            lambda: f"not {x()}",
            lambda: f"{self.whole(0)} % 3",
            lambda: f"{self.whole(0)} in (1, 4)",
            lambda: f"any(a[m] > {x()} for m in range(n))",
            "isinstance(s, int)",
            "type(t) is float",
        )

    def simple(self):
        array, name, i = self.pick("u", "v", "b", "u"), self.pick("s", "t"), self.index()
        return self.pick(
            *[lambda: f"{name} {self.pick('=', '+=', '+=', '-=')} {self.number()}"] * 4,
            *[lambda: f"k {self.pick('=', '+=')} {self.whole()}"] * 2,
            *[lambda: f"{array}[{i}] {self.pick('=', '+=')} {self.number()}"] * 3,
            lambda: f"c[{i}] = {self.whole()}",
            lambda: f"g[{i}, 1] = {self.number(1)}",
            lambda: f"g[{i}] {self.pick('=', '+=', '-=')} g[{self.index()}] * 0.5",
            lambda: f"{array}[{self.cut()}] {self.pick('=', '+=')} {self.number(1)}",
            lambda: f"{array}[{(cut := self.cut())}] += {self.pick('a', 'u', 'v')}[{cut}]",
            lambda: f"{array}[{i}], {array}[{(j := self.index())}] = {array}[{j}], {array}[{i}]",
            f"{array}[1:] = {self.pick('u', 'v', 'b')}[:-1] * 0.5",
            lambda: self.pick("u, v = v, u", "u = v", "u = u + a", "v = u.copy()", "b, u = u, b"),
            lambda: self.pick("v = a - v[::-1]", "u = np.sort(u - a)", "v = np.where(u > a, u, v)"),
            lambda: self.pick("u[u > 1] = 0", "u[c % 4] += 1", "u[:] = np.cumsum(a)", "v = b"),
            lambda: f"s, t = t, {self.number(1)}",
            *[lambda: f"items.append({self.number(1)})"] * 2,
            lambda: f"if items: {name} = items.pop()",
            lambda: f"items = [a[m] * {self.number(0)} for m in range(n) if a[m] > 0]",
            lambda: f"z = z * 0.5j + complex(a[{i}], 1)",
            lambda: f"assert {self.whole(0)} != 11",
        )

    def block(self, indent, least=1):
        for _ in range(self.random.randint(least, 3)):
            self.statement(indent)
            if self.budget <= 0:
                break

    def statement(self, indent, kind=None):
        self.budget -= 1
        kinds = (
            ["simple"] * 4 + ["if"] * 2 + ["loop"] * (self.loops < 2) + ["exit"] * bool(self.loops)
        )
        kind = kind or (self.pick(*kinds) if self.budget > 0 else "simple")
        if kind == "simple":
            self.lines.append(indent + self.simple())
        elif kind == "exit":
            way = self.pick("break", "continue", "continue", "break", f"return {self.number(0)}")
            self.lines += [f"{indent}if {self.test()}:", f"{indent}    {way}"]
        elif kind == "if":
            for word in ["if", *["elif"] * self.is_rare(0.2), *["else"] * self.is_rare(0.5)]:
                self.lines.append(f"{indent}{word}{'' if word == 'else' else ' ' + self.test()}:")
                self.block(indent + "    ")
        else:
            self.loop(indent)

    def loop(self, indent):
        self.names += 1
        i, inner = f"i{self.names}", indent + "    "
        outer = self.counters[-1] if self.counters else "n"
        if self.is_rare(0.25):
            goes_on = self.pick(f"{i} < n - 1", f"{i} < 18 and {self.test()}", "True")
            self.lines += [f"{indent}{i} = -1", f"{indent}while {goes_on}:", f"{inner}{i} += 1"]
            self.lines += [f"{inner}if {i} >= n:", f"{inner}    break"] * (goes_on == "True")
        else:
            header = self.pick(
                *(f"{i} in range({x})" for x in ("n", "len(a)", outer, "3", f"{outer} + 1, n")),
                *(f"{i} in range({x})" for x in ("1, n, 2", "n - 1, -1, -1", "n")),
                *(f"{i} in reversed(range(n))", f"{i}, t in enumerate({self.pick('a', 'u')})"),
                *(f"{i}, t in zip(range(n), a)", f"{i}, (s, t) in enumerate(zip(a, reversed(b)))"),
            )
            self.lines.append(f"{indent}for {header}:")
        self.counters.append(i)
        self.loops += 1
        self.block(inner)
        self.loops -= 1
        self.counters.pop()
        if self.is_rare(0.15):
            self.lines += [f"{indent}else:", inner + self.simple()]
        elif self.is_rare(0.1):
            self.lines.append(f"{indent}k += {i}")

    def program(self):
        starts = {
            "s": self.pick(*STARTS),
            "t": self.pick(*STARTS),
            "k": self.pick("0", "1", "c[1]"),
        }
        self.lines = HEAD.format(**starts, items=self.pick("[]", "[]", "[0.5]")).splitlines()
        self.statement("    ", "loop")
        while self.budget > 0:
            self.statement("    ")
        results = [name for name in RESULTS if self.is_rare(0.8 if len(name) == 1 else 0.3)]
        return "\n".join([*self.lines, f"    return [{', '.join(results)}]", ""])


def arguments(seed, call):
    rng, size = np.random.default_rng([seed, call]), 20 + 3 * (call == 2)
    a, b = rng.integers(-8, 9, (2, size)) / 4
    g = np.asarray(rng.integers(-8, 9, (size, 3)) / 4, order="F" if seed % 7 == 0 else "C")
    n = (size, size, int(rng.choice([0, 1, size - 2, size + 1])))[call]
    b = b.astype(np.float32) if seed % 5 == 0 else b.copy()
    return a, b, rng.integers(-3, 9, size), g, n, float(rng.integers(-3, 4) / 2), rng


def described(item, given):
    """In a form that `==` compares exactly, with types, and with which argument an array is."""
    if type(item) in (list, tuple):
        return type(item), [described(part, given) for part in item]
    if isinstance(item, np.random.Generator):
        return item.bit_generator.state
    if isinstance(item, np.ndarray):
        twins = [
            k
            for k, x in enumerate(given)
            if isinstance(x, np.ndarray) and np.shares_memory(x, item)
        ]
        return item.dtype, item.shape, repr(item.tolist()), twins
    return type(item), repr(item)


def outcome(function, given):
    given = copy.deepcopy(given)
    try:
        result = function(*given)
    except Exception as error:
        return type(error), str(error), described(given, given)
    parts = result if type(result) is list else []
    return described(result, [*given, *parts]), described(given, given)


def check(seed, calls=3):
    """Returns, for each call, whether it raised, compiled as a loop, was unrolled or fell back."""
    source, scope = Writer(seed).program(), {"np": np, "math": math}
    exec(compile(source, f"<program {seed}>", "exec"), scope)
    jitted, verdicts = jitinterp.jit(scope["f"]), []
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
        warnings.simplefilter("always")
        for call in range(calls):
            given, before = arguments(seed, call), jitted.stats.fallbacks
            expected, found = outcome(scope["f"], given), outcome(jitted, given)
            assert found == expected, f"call {call} of\n{source}\ngave {found}\nnot {expected}"
            is_rolled = any(known.has_structure for known in jitted._traces.kept)
            verdict = (
                "fell back"
                if jitted.stats.fallbacks > before
                else "rolled"
                if is_rolled
                else "unrolled"
            )
            verdicts.append("raised" if len(expected) == 3 else verdict)
    faults = [
        str(w.message)
        for w in caught
        if "linking failed" in str(w.message) or "report this" in str(w.message)
    ]
    assert not faults, f"{faults[0]} in\n{source}"
    return verdicts


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    totals = Counter()
    for seed in range(first, first + count):
        try:
            totals.update(check(seed, calls=3 if seed % 4 == 0 else 1))
        except AssertionError as error:
            totals["wrong"] += 1
            print(f"seed {seed}: {error}"[:3000], flush=True)
    print(dict(totals))
