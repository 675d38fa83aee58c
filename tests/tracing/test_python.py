"""The language itself. A fault in the interpreter would hide as a fallback, so all is strict."""

import functools
import itertools
import math
import operator
from collections import namedtuple
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest

from jitinterp import jit
from oracle import assert_same, check, normal

X = normal(4)
Point = namedtuple("Point", "x y")


class State(NamedTuple):
    position: np.ndarray
    speed: float = 1.0

    def moved(self):
        return State(self.position + self.speed)


@dataclass(frozen=True)
class Frozen:
    x: np.ndarray
    tags: list = field(default_factory=list)


class Vector:
    def __init__(self, data):
        self.data = data

    def __add__(self, other):
        return Vector(self.data + other.data)

    def __rmul__(self, factor):
        return Vector(factor * self.data)

    def __getitem__(self, index):
        return self.data[index]

    def __call__(self, x):
        return self.data @ x


def comprehensions(x):
    k = 2
    squares = {i: v * k for i, v in enumerate(x) if i != 1}
    return [v + k for v in squares.values()], sum(v * v for v in x), {i % 2 for i in squares}


def loops(x):
    total = 0.0
    for i, j in itertools.product(range(3), range(3)):
        if i == j:
            continue
        if i + j > 2:
            break
        total += x[i] * x[j]
    else:
        total = None
    while (n := len(x)) > 1:
        x = x[: n - 1]
    return total, x


def unpacking(x):
    first, *middle, last = x
    (a, b), c = (first, last), [*middle, 1]
    a, b = b, a
    return (lambda *args, **kwargs: (args, kwargs))(*c, a, **{"b": b}, c=3)


def closures(x):
    count = 0

    def step(y, by=2, *, power=1):
        nonlocal count
        count += 1
        return (y * by) ** power

    def each():
        for k in range(2):
            yield step(x, power=k + 1)

    return list(each()), count


def recursion(x, depth=3):
    return x if depth == 0 else recursion(x + 1, depth - 1)


def conditions(x):
    chosen = x[0] if -5 < x[0] < 5 and not x[1] > 9 else None
    return chosen, x[0] > 0 or "no", x is not None, 3 in (1, 2), f"{len(x):03d}{'a'!r:>4}"


def exceptions(x):
    notes = []
    try:
        try:
            {}["missing"]
        finally:
            notes.append("finally")
    except (KeyError, IndexError) as error:
        notes.append(type(error).__name__)
    try:
        len(x[0])
    except TypeError:
        notes.append("scalar")
    assert x.ndim == 1, "one axis"
    with np.errstate(all="ignore"):
        return np.log(x), notes


def imports(x):
    from math import pi

    import numpy.linalg

    return numpy.sin(x * pi)


def builtins(x):
    ordered = sorted(x, key=abs)
    product = functools.reduce(operator.mul, map(np.cos, x))
    return ordered, product, max(x[0], x[1]), min(x), any(v > 0 for v in x), list(reversed(x))


def objects(x):
    vector = 2.0 * Vector(x) + Vector(-x)
    point = Point(y=vector[0], x=vector(x))
    return point, point[1] + point.x, State(x).moved(), Frozen(x + 1), isinstance(x, int | float)


def delegation(x):
    def inner():
        yield from x[:2]
        return x[3]

    def outer():
        last = yield from inner()
        yield last, (yield from [])

    return list(outer())


def patterns(x):
    def kind(subject):
        match subject:
            case np.ndarray(ndim=1) | Vector(absent=_):
                return subject * 2
            case None | "text":
                return 0
            case Point(a, y=b):
                return a + b
            case [first, *rest] if rest:
                return first
            case {"key": value, **others}:
                return value, others
            case float(value) | Frozen(value, []):
                return value
        return "other"

    subjects = [None, "text", Point(x, 1), (x, 2), [1], {"key": x, 1: 2}, {}, x[0], Frozen(x), x]
    return [kind(subject) for subject in (*subjects, Vector(x), "ab")]


@np.errstate(divide="ignore")
def quiet_inverse(x):
    return 1 / x


def namespaces(x):
    try:
        from math import no_such_function as act
    except ImportError:
        act = x.__array_namespace__().tanh
    return act(quiet_inverse(x)), hasattr(np, "no_such_function")


def nested_jit(x):
    return INNER(x) + INNER(x * 2)


INNER = jit(lambda x: x - 1)
PROGRAMS = [comprehensions, loops, unpacking, closures, recursion, conditions, exceptions]
PROGRAMS += [imports, builtins, objects, nested_jit, delegation, patterns, namespaces]


@pytest.mark.parametrize("f", PROGRAMS)
def test_syntax(f):
    check(f, (X,), (-X,), fuse=False)


def test_containers_go_in_and_out():
    def f(state, frozen, options, items):
        return {"state": state.moved(), "x": [frozen.x * options["k"], items[-1]], "n": None}

    check(f, (State(X, 2.0), Frozen(X), {"k": 2}, [1, X]), fuse=False)


@pytest.mark.parametrize(
    "items", [[0.1] * 10, [1e100, 1.0, -1e100], [1, 0.1, 2, 0.2, 0.3], [math.inf, 1.0, 2.0]]
)
def test_sum_of_floats_is_this_pythons(items):
    def f(items):
        return sum(items), sum(items, -0.0), sum([*items, np.float32(1), *items])

    check(f, (items,), exact=True, fuse=False)


def test_errstate_as_a_decorator_raises():
    g = jit(np.errstate(divide="raise")(lambda x: 1 / x), strict=True, fuse=False)
    assert_same(g(X), 1 / X)
    with pytest.raises(FloatingPointError):
        g(X * 0)


def test_results_keep_their_identity():
    def f(x, items):
        y = x + 1
        return x, items, y, y, np.zeros(2), np.array([1.0, 2.0])

    g, items = jit(f, strict=True), [1]
    first, second = g(X, items), g(X, items)
    assert second[0] is X
    assert second[1] is items
    assert second[2] is second[3]
    assert not any(np.shares_memory(a, b) for a, b in zip(first[2:], second[2:], strict=True))
    assert all(array.flags.writeable for array in second[2:])


OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv]
OPERATORS += [operator.mod, operator.pow, operator.lt, operator.eq]
NUMBERS = [2, 3, -7, 0, 2**53 + 1, 2**62, 2**70, 1.5, -4.0, 0.0, 2.0**53, 1e308, math.inf, math.nan]


def outcome(f, *args):
    try:
        return f(*args)
    except (ArithmeticError, ValueError, TypeError) as error:
        return type(error).__name__


@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
@pytest.mark.parametrize("f", [*OPERATORS, divmod])
def test_python_numbers_keep_pythons_rules(f):
    g = jit(lambda a, b: f(a, b), fuse=False)
    for a, b in itertools.product(NUMBERS, repeat=2):
        if not (f is operator.pow and type(a) is type(b) is int and b > 99):
            assert_same(outcome(g, a, b), outcome(f, a, b))
    assert g.stats.fallbacks < g.stats.calls * 0.7


@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
@pytest.mark.parametrize(
    "f", [math.sqrt, math.log, math.exp, math.sin, math.acos, math.atanh, math.floor, int, round]
)
def test_math_raises_where_python_does(f):
    g = jit(lambda t: f(t))
    assert_same(g(0.5), f(0.5))
    assert g.stats.fallbacks == 0
    for t in (2.5, -1.0, 0.0, 1.0, 1e3, 1e300, math.inf, -math.inf, math.nan):
        assert_same(outcome(g, t), outcome(f, t))
