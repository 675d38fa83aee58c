"""Generated programs that mix outside writes, unknown calls, loops and errors.

Each runs plain and under `jit`, several times on one state. Every unknown call notes all the state
that it can reach, so the two records agree only if the effects come in the same order.

usage: python effect_programs.py FIRST COUNT
"""

import collections
import contextlib
import random
import sys
import warnings
from unittest import mock

import numpy as np

from jitinterp import jit
from jitinterp.dispatch import loop_segments

PRELUDE = """
total = 0.0
class Box:
    made = 0
    def __init__(self):
        self.x, self.v, self.t, self.n = np.arange(4.0), np.ones(4), 0.0, 0
        self.log, self.table, self.queue = [1.0], {"a": 1.0, "w": np.ones(4)}, deque([2.0], 3)
        self.cell = Slots()
    def advance(self, dt):
        self.v += dt * self.x
        self.t += dt
        return self.v * 0.5 + self.t
    def noisy(self, u):
        w = u * 0.5 + self.x
        spy("noisy", w)
        self.n += 1
        return w * 0.25 - u
class Slots:
    __slots__ = ("s",)
    def __init__(self):
        self.s = 1.0
"""


class Writer:
    """Arithmetic is exact, so that results can be compared bit for bit."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.unknowns = self.random.choice([0, 0, 0.1, 0.3, 0.5])
        self.counters, self.in_loop = [], False

    def pick(self, *options):
        """Each `{name}` in the chosen text is filled in by the method of that name."""
        return self.random.choice(options).format_map(self)

    def __getitem__(self, name):
        return getattr(self, name)()

    def is_unknown(self):
        return self.random.random() < self.unknowns

    def box(self):
        return self.pick("a", "a", "b")

    def name(self):
        return self.pick("x", "y", "y", "z")

    def array(self):
        if self.random.random() < 0.45:
            return self.pick("{name}", "{name}", "{box}.x", "{box}.v", "{box}.table['w']")
        if self.is_unknown():
            return self.pick(
                "spy('value', {array})", "{box}.noisy({array})", "meddle({box}, {array})",
                "call_back(lambda u: u * 2 + x, {array})", "spy(*['star', {array}], **dict(k=1))",
                "[spy('item', u) + 1 for u in ({array}, x)][0]", "keep({array})",
            )  # fmt: skip
        return self.pick(
            "({array} * 0.5 + {array})", "({array} - {number})", "np.minimum({array} + 1, 9.0)",
            "{array}[::-1]", "np.where({array} > 1, {array}, 0.25)", "{box}.advance(0.25)",
            "({array} if {test} else {array})", "np.clip({array} * 2, -8, 8)",
        )  # fmt: skip

    def number(self):
        if self.is_unknown():
            return self.pick("tick()", "len(f'{{{box}.t}}')", "spy('number', {number})")
        return self.pick(
            "s", "s", "k", "0.5", "{box}.t", "{box}.n", "total", "{box}.cell.s", "{array}[1]",
            "{box}.log[-1]", "len({box}.log)", "{box}.table.get('b', 2.0)", "{box}.table['a']",
            "{box}.queue[-1]", "len({box}.queue)", "Box.made", "shared", "{array}.max()",
            *self.counters,
        )  # fmt: skip

    def test(self):
        return self.pick("{number} > 1", "{array}[2] > 2", "k % 2", "'b' in {box}.table", "a is b")

    def statement(self):
        if self.is_unknown():
            return self.pick(
                "spy('call', {array}, {number})", "spy('text', f'{{s:.2f}}')", "meddle({box}, x)",
                "fail_if({test})", "spy('locals', locals().get('y'), locals()['s'])",
                "spy('line', sys._getframe().f_lineno, sys._getframe().f_code.co_name)",
            )  # fmt: skip
        if self.random.random() < 0.06:
            return self.pick(
                "s = 1 / (k - 2)", "s = x[k + 2]", "s = {box}.table['b']", "{box}.log.pop()"
            )
        return self.pick(
            "{name} = {array}", "{name} = {array}", "y = {array} * 0.5 + 1", "{name} += {array}",
            "{name}[0] = {number}", "s = {number}", "s += {number}", "{box}.x = {array}",
            "{box}.v -= {array}", "{box}.t += {number}", "{box}.n += 1", "total += {number}",
            "{box}.log.append({number})", "{box}.log.append({number})", "{box}.log[0] = {number}",
            "{box}.table['b'] = {number}", "{box}.table.pop('b', None)", "{box}.cell.s = {number}",
            "{box}.table['w'] = {array}", "{box}.queue.append({number})", "Box.made += 1",
            "{box}.table.setdefault('c', []).append({array})", "shared = {number}",
            "{box}.extra = {number}", "{box}.log += [s, 1.0]", "{box}.table['a'] -= 1",
            "s = sum({box}.queue)", "s = len(list({box}.table))", "{box}.queue.rotate(1)",
        )  # fmt: skip

    def block(self, depth):
        lines = []
        for _ in range(self.random.randint(1, 5 - depth)):
            is_compound = depth < 2 and self.random.random() < 0.3
            lines += self.compound(depth + 1) if is_compound else [self.statement()]
        if self.in_loop and self.random.random() < 0.15:
            lines.append(
                self.pick("if {test}: break", "if {test}: continue", "if {test}: return s")
            )
        return lines

    def compound(self, depth):
        def body():
            return [f"    {line}" for line in self.block(depth)]

        kind = self.random.choice(["if", "if", "for", "for", "while", "try", "with"])
        if kind == "if":
            return [self.pick("if {test}:"), *body(), "else:", *body()]
        if kind == "try":
            ending = self.pick("except (ArithmeticError, LookupError):", "finally:")
            return ["try:", *body(), ending, *body()]
        if kind == "with":
            return [self.pick("with scope():", "with np.errstate(all='ignore'):"), *body()]
        i, was_in_loop, self.in_loop = f"i{depth}", self.in_loop, True
        count = self.pick("2", "k", "18")
        head = [f"{i} = 0", f"while {i} < {count}:", f"    {i} += 1"]
        if kind == "for":
            head = [f"for {i} in {'progress' if self.is_unknown() else ''}(range({count})):"]
            if self.random.random() < 0.3:
                items = self.pick("enumerate(np.arange(N.0))", "zip(range(1, N, 2), np.ones(N))")
                head = [f"for {i}, s in {items.replace('N', '24')}:"]
        self.counters.append(i)
        unknowns, is_quiet = self.unknowns, self.random.random() < 0.5
        self.unknowns *= not is_quiet
        lines = [*head, *body()]
        if is_quiet and unknowns:  # only some passes have unknown calls
            self.unknowns = 0.5
            lines += [f"    if {i} % 7 == 3:", *(f"    {line}" for line in body())]
            self.unknowns = 0
            lines += body() * self.random.randint(0, 1)
        self.unknowns = unknowns
        self.counters.pop()
        self.in_loop = was_in_loop
        return lines

    def program(self):
        start = ["global total", "nonlocal shared", "y, z, s = x * 2 + 1, x - 1, 1.5"]
        lines = [*start, *self.block(0), self.pick("return {array}, s", "return y + z * 2")]
        head = "def make():\n    shared = 0.5\n    def f(a, b, x, k):\n"
        return head + "".join(f"        {x}\n" for x in lines) + "    return f, lambda: shared\n"


def frozen(item):
    if isinstance(item, np.ndarray | np.generic):
        return type(item).__name__, item.dtype.name, repr((item + 0).tolist())
    if isinstance(item, dict):
        return [(key, frozen(part)) for key, part in item.items()]
    if isinstance(item, list | tuple | collections.deque):
        return type(item).__name__, [frozen(part) for part in item]
    if hasattr(item, "advance"):
        return frozen(vars(item))
    return frozen(item.s) if hasattr(item, "s") else repr(item)


def run(source, wrap):
    """The record of several calls, and the function that made them."""
    record, kept, scope = [], [], {"np": np, "sys": sys, "deque": collections.deque}

    def note(*items):
        arrays = [x, *kept, *(getattr(box, name) for box in boxes for name in "xv")]
        aliases = [[np.shares_memory(p, q) + (p is q) * 1 for p in arrays] for q in arrays[-4:]]
        outside = scope["total"], scope["Box"].made, shared()
        record.append(frozen([items, boxes, x, kept, outside, aliases]))

    def spy(label, *items, **options):
        id(note(label, *items, options))
        return items[0]

    def meddle(box, array):
        spy("meddle", array)
        box.t, array[1] = box.t + 1, 3.0
        box.log.append(0.25)
        return box.v

    def keep(array):
        kept[:] = [*kept[-1:], spy("keep", array)]
        return array

    def fail_if(condition):
        if spy("test", condition):
            raise OverflowError("asked for")

    @contextlib.contextmanager
    def manager():
        spy("enter", 0)
        try:
            yield
        finally:
            spy("exit", sys.exc_info()[0])

    def progress(items):
        with manager():
            yield from (spy("pass", item) for item in items)

    scope |= {"spy": spy, "meddle": meddle, "keep": keep, "fail_if": fail_if, "scope": manager}
    scope |= {"progress": progress, "tick": lambda: spy("tick", len(record) % 5)}
    scope["call_back"] = lambda f, u: f(spy("callback", u))
    exec(compile(PRELUDE + source, "<generated>", "exec"), scope)
    function, shared = scope["make"]()
    function, boxes, x = wrap(function), [scope["Box"](), scope["Box"]()], np.arange(4.0)
    for k, second in ((1, 1), (1, 1), (2, 1), (3, 0), (1, 1), (0, 0)):
        try:
            outcome = function(boxes[0], boxes[second], x, k)
        except (ArithmeticError, LookupError) as error:
            outcome, traceback = [repr(error)], error.__traceback__
            while traceback:
                if traceback.tb_frame.f_code.co_filename == "<generated>":
                    outcome.append(traceback.tb_lineno)
                traceback = traceback.tb_next
        note(outcome)
    return record, function


def check(seed):
    """Returns the jitted function."""
    source = Writer(seed).program()
    eager = mock.patch.multiple(loop_segments, WARM_PASSES=2, ENTRY_PASSES=1)  # loops are short
    with warnings.catch_warnings(record=True) as heard, np.errstate(all="ignore"), eager:
        warnings.simplefilter("always")
        (want, _), (got, jitted) = run(source, lambda f: f), run(source, jit)
    place = next((k for k, (a, b) in enumerate(zip(got, want, strict=False)) if a != b), -1)
    parts = [f"{a}\nfor {b}" for a, b in zip(got[place][1], want[place][1], strict=True) if a != b]
    assert got == want, "\n".join([f"seed {seed}, event {place}:", source, *parts])
    faults = [
        str(x.message) for x in heard if "bug" in str(x.message) or "linking" in str(x.message)
    ]
    assert not faults, f"seed {seed}:\n{source}\n{faults}"
    return jitted


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    tally = collections.Counter()
    for seed in range(first, first + count):
        try:
            jitted = check(seed)
        except Exception as error:
            print(f"{seed}: {error!r:.20}{error}", flush=True)
            tally["wrong"] += 1
        else:
            way = "split" if jitted._traces.split else "whole"
            tally[way if jitted.stats.traces else "plain"] += 1
            segments = jitted._traces.split.segments() if way == "split" else ()
            tally["loops with exits"] += any(
                hasattr(x, "route") and x.is_compiled for x in segments
            )
    print(first, count, dict(tally))
