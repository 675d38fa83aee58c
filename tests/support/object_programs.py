"""Generated loops that make, change, share and queue small objects.

Each runs plain and under `jit`. The results must be equal, also in which objects are the same.

usage: python object_programs.py FIRST COUNT
"""

import collections
import heapq
import random
import sys
import warnings

import numpy as np

from jitinterp import jit

# How to make an object of a number and an array, and how to name each of them in it.
KINDS = [
    ("[{}, {}]", "{}[0]", "{}[1]"),
    ("dict(n={}, u={})", "{}['n']", "{}['u']"),
    ("Thing({}, {})", "{}.n", "{}.u"),
    ("([{}], {})", "{}[0][0]", "{}[1]"),
    ("[Thing({}, 0), ({},)]", "{}[0].n", "{}[1][0]"),
]


class Thing:
    def __init__(self, n, u):
        self.n, self.u = n, u


class Writer:
    """Arithmetic is exact, so that results can be compared bit for bit."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.maker, self.number_in, self.array_in = self.random.choice(KINDS)
        self.sharing = self.random.choice([0, 0.1, 0.4])

    def pick(self, *options, shared=()):
        """Each `{name}` in the chosen text is filled in by the method of that name."""
        is_shared = shared and self.random.random() < self.sharing
        return self.random.choice(shared if is_shared else options).format_map(self)

    def __getitem__(self, name):
        return getattr(self, name)()

    def name(self):
        return self.pick("a", "a", "b", "c")

    def n(self):
        return self.number_in.format(self.name())

    def u(self):
        return self.array_in.format(self.name())

    def number(self):
        return self.pick("v", "{n}", "{n} * 0.5 + v", "{u}[1]", "{u}.max()", "len(q) * v")

    def array(self):
        return self.pick(
            "{u} * 0.5 + v", "{u}[::-1] + 1", "w * v", shared=("{u}", "w", "{u}[::-1]")
        )

    def new(self):
        return self.maker.format(self.number(), self.array())

    def statement(self):
        return self.pick(
            "{name} = {new}", "{name} = {new}", "{name} = renewed({name}, v)", "{n} = {number}",
            "{n} += 1", "{u}[0] = {number}", "a, b = b, a", "rows.append({new})",
            "q.append({number})", "t = q.popleft() if q else v", "t += sum(q)",
            "arrays.append({array})", "q.extend(len(q) * v for _ in range(2))",
            "heapq.heappush(h, ({number}, k))", "t = heapq.heappop(h)[0] if h else t",
            shared=("{name} = {name}", "b = c = {new}", "rows.append({name})", "w = {u}",
                    "t += a is b", "{name} = given", "w[1] = v", "arrays.append({u})",
                    "arrays.extend([w * v, w])", "w = arrays.pop() if arrays else w",
                    "w = w * 0.5; arrays.append(w)", "t += arrays[-1] is w if arrays else 0"),
        )  # fmt: skip

    def block(self, depth):
        lines = []
        for _ in range(self.random.randint(1, 4 - depth)):
            if depth < 2 and self.random.random() < 0.25:
                heads = [self.pick("if v > 0:", "if {number} > 1:", "for _ in range(k % 3):")]
                for head in heads + ["else:"] * self.random.randint(0, 1):
                    lines += [head, *(f"    {line}" for line in self.block(depth + 1))]
            else:
                lines.append(self.statement())
        return lines

    def program(self):
        first = self.maker.format("x[0]", "w + 1")
        renewed = self.maker.format(
            *(f"{x.format('o')} - v" for x in (self.number_in, self.array_in))
        )
        results = self.random.sample(["a", "b", "c", "rows", "q", "h", "t", "w", "arrays"], 5)
        lines = [
            f"a, b, c = {first}, {first}, {self.pick(first, first, 'given', shared=('given',))}",
            f"rows, h, t, q = [], [], 0.0, deque(maxlen={self.pick('None', '3')})",
            f"arrays = {self.pick('[]', 'deque()', shared=('[w]',))}",
            "for k, v in enumerate(x):",
            *(f"    {line}" for line in self.block(0)),
            f"return {', '.join(results)}",
        ]
        body = "".join(f"    {line}\n" for line in lines)
        given = self.maker.format("np.float64(1)", "np.ones(2)")
        return (
            f"def renewed(o, v):\n    return {renewed}\n"
            f"def given():\n    return {given}\n"
            f"def f(x, w, given):\n{body}"
        )


def frozen(item, seen):
    """With, for each object that can change, which of the earlier ones it is or overlaps."""
    if isinstance(item, np.ndarray):
        twins = [
            k for k, x in enumerate(seen) if type(x) is np.ndarray and np.shares_memory(x, item)
        ]
        seen.append(item)
        return repr(item.tolist()), twins
    if not isinstance(item, list | tuple | dict | collections.deque | Thing):
        return repr(item)
    twins = [k for k, x in enumerate(seen) if x is item and type(x) is not tuple]
    seen.append(item)
    parts = vars(item) if isinstance(item, Thing) else item
    parts = parts.items() if isinstance(parts, dict) else parts
    return type(item).__name__, twins[:1] or [frozen(part, seen) for part in parts]


def check(seed):
    """Returns whether the loop was compiled as one."""
    source = Writer(seed).program()
    scope = {"np": np, "heapq": heapq, "deque": collections.deque, "Thing": Thing}
    exec(compile(source, "<generated>", "exec"), scope)
    jitted = jit(scope["f"])
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        for call in range(3):
            outcomes = []
            for function in (scope["f"], jitted):
                x = np.random.default_rng([seed, call]).integers(-4, 5, 18) / 2
                given = x, np.arange(2.0), scope["given"]()
                outcomes.append(frozen([function(*given), given], []))
            assert outcomes[0] == outcomes[1], f"seed {seed}, call {call}:\n{source}"
    faults = [str(x.message) for x in heard if "bug" in str(x.message) or "link" in str(x.message)]
    assert not faults, f"seed {seed}:\n{source}\n{faults}"
    return jitted._traces.split is None and any(x.has_structure for x in jitted._traces.kept)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    tally = collections.Counter()
    for seed in range(first, first + count):
        try:
            tally["one loop" if check(seed) else "otherwise"] += 1
        except Exception as error:
            print(f"{seed}: {error!r:.20}{error}", flush=True)
            tally["wrong"] += 1
    print(first, count, dict(tally))
