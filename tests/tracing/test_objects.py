"""Awkward objects. Each program is right if it falls back, and those in COMPILED never do."""

import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import itertools
import math
import operator
import sys
import types
import typing
from collections.abc import Mapping

import numpy as np
import pytest

from jitinterp import jit
from oracle import assert_same, check, normal

X = normal(4)
COMPILED, RIGHT = [], []


def compiled(f):
    COMPILED.append(f)
    return f


def right(f):
    RIGHT.append(f)
    return f


class Pair(typing.NamedTuple):
    a: float
    b: float

    def __add__(self, other):
        return Pair(self.a + other.a, self.b + other.b)

    def __rmul__(self, factor):
        return Pair(factor * self.a, factor * self.b)


class Deferred(Pair):
    __array_ufunc__ = None


class Backwards(collections.namedtuple("Backwards", "a b")):
    def __new__(cls, a, b=2):
        return super().__new__(cls, a, b)

    def __iter__(self):
        yield self.b
        yield self.a


class Table(Mapping):
    def __init__(self, **entries):
        self.entries = entries

    def __getitem__(self, key):
        return self.entries[key]

    def __iter__(self):
        return iter(self.entries)

    def __len__(self):
        return len(self.entries)


class Bunch(dict):
    def __getattr__(self, name):
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(name) from error


class Doubling(dict):
    def __getitem__(self, key):
        return 2 * super().__getitem__(key)

    def __missing__(self, key):
        return 7


class Layers(list):
    def total(self):
        return sum(self) + self[-1] + len(self)


class Positive:
    """It has no __get__, so reads find the instance's own entry."""

    def __set_name__(self, owner, name):
        self.name = name

    def __set__(self, instance, value):
        instance.__dict__[self.name] = abs(value)


class Body:
    mass = Positive()

    def __init__(self, mass):
        self.mass = mass

    @property
    def broken(self):
        return self.absent

    @functools.cached_property
    def weight(self):
        return [self.mass * 9.8]

    def __getattr__(self, name):
        if name == "broken":
            return 5.0
        raise AttributeError(name)


class Feigning:
    __class__ = property(lambda self: int)


class Level(enum.IntEnum):
    LOW = 0
    HIGH = 1


class Method(enum.StrEnum):
    FAST = "fast"


class Shifted(int):
    def __radd__(self, other):
        return "shifted"


@dataclasses.dataclass(slots=True, order=True)
class Sample:
    time: float
    scale: float = dataclasses.field(default=2.0, kw_only=True)
    tags: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.time = self.time * self.scale


@dataclasses.dataclass(frozen=True)
class Settings:
    gain: float = 2.0
    order: int = 1

    def __float__(self):
        return np.float64(self.gain)


class Countdown:
    def __init__(self, n):
        self.n = n

    def __iter__(self):
        return self

    def __next__(self):
        if not self.n:
            raise StopIteration
        self.n -= 1
        return self.n


class Catching:
    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.failed = traceback is not None
        return True


class Refusal(ValueError):
    pass


Colour = enum.Enum("Colour", "RED GREEN BLUE")
PAIR, BACKWARDS, BODY, SETTINGS = Pair(1.0, 2.0), Backwards(1), Body(-3.0), Settings()
TABLE, BUNCH, DOUBLING, LAYERS = Table(ab=1.0), Bunch(k=3.0), Doubling(ab=1), Layers([1.0, 2.0])
BY_OBJECT = {Colour.RED: 1.0, np.sin: 2.0, Body: 3.0, (1, Colour.BLUE): 4.0}
NAMES, SHARED, FEIGNING, SHIFTED = {"a", "b"}, [1.0], Feigning(), Shifted(1)
SECOND, GAIN, NUMBER = operator.itemgetter(1), operator.attrgetter("gain.real"), Pair | float
VIEW = types.MappingProxyType({"k": 2.0})


@compiled
def named_tuples(x):
    pair = PAIR._replace(a=x)
    return sum([pair, PAIR], Pair(0.0, x[0])), pair._asdict(), Pair._make(x[:2]), {PAIR: 1}[PAIR]


@compiled
def subclasses_of_tuple(x):
    made = Backwards(x)
    return tuple(BACKWARDS), [*made], made.b * BACKWARDS.a, x * sys.float_info.epsilon


@compiled
def a_struct_is_returned(x):
    return sys.float_info if sys.version_info >= (3, 0) else x


@compiled
def mappings(x):
    merged = {**TABLE, **BUNCH, "x": x}
    merged.update(TABLE)
    return merged, dict(TABLE), (lambda **k: k)(**TABLE), TABLE.get("no", 4), list(TABLE.items())


@compiled
def subclasses_of_dict_and_list(x):
    doubled = DOUBLING["ab"], DOUBLING["no"], DOUBLING.get("ab"), dict(DOUBLING), "no" in DOUBLING
    return x * BUNCH.k, hasattr(BUNCH, "no"), doubled, len(BUNCH), LAYERS.total(), LAYERS[:1]


@compiled
def objects_as_keys(x):
    found = BY_OBJECT[Colour.RED], BY_OBJECT.get(Body), BY_OBJECT[1, Colour.BLUE]
    order = [colour.value for colour in {Colour.RED, Colour.GREEN, Colour.BLUE}]
    return x * BY_OBJECT[np.sin], found, list(BY_OBJECT.values()), order, hash(BODY), "a" in NAMES


@compiled
def descriptors(x):
    body = Body(x[0])
    body.weight.append(1.0)
    return x * BODY.mass, getattr(BODY, "broken", 0.0), body.weight, vars(body)


@compiled
def dataclasses_with_options(x):
    samples = sorted([Sample(x[0]), Sample(x[1], scale=3.0)])
    return samples, dataclasses.replace(SETTINGS, gain=x), {SETTINGS: 1}[Settings()]


@compiled
def standard_library(x):
    with contextlib.nullcontext(x) as y, contextlib.suppress(KeyError):
        y = typing.cast("np.ndarray", copy.copy(y))
        y[0] = {"a": 1.0}["a"]
        y[1] = {}["a"]
    space = types.SimpleNamespace(y=y)
    space.z = SECOND(x) * GAIN(SETTINGS), max([(1, 2), (2, 1)], key=operator.itemgetter(1))
    flat = itertools.chain.from_iterable([x, SHARED])
    return vars(space), list(itertools.accumulate(flat)), copy.copy(SETTINGS), VIEW["k"]


@compiled
def members_and_products(x):
    return Colour(2).name, Colour(Colour.RED), Colour["BLUE"], math.prod(x), math.prod(x.shape)


@compiled
def unions(x):
    found = isinstance(x, Pair | np.ndarray | None), isinstance(x, int | float | Pair)
    return found, isinstance(PAIR, NUMBER), isinstance(x, NUMBER)


@compiled
def enums(x):
    return [x, -x][Level.HIGH], Level.HIGH == 1, Method.FAST == "fast"


@compiled
def iterators(x):
    return [x * k for k in Countdown(3)], next(Countdown(0), None)


@compiled
def a_traceback_is_not_none(x):
    with Catching() as block:
        raise ValueError
    return block.failed


@compiled
def a_decorator_is_applied_inside(x):
    def twice(f):
        @functools.wraps(f)
        def wrapper(y):
            return f(f(y))

        return wrapper

    return twice(lambda y: y + 1)(x)


@compiled
def writeable(x):
    return x[1:].flags.writeable, np.broadcast_to(x + 1, (2, 4)).flags.writeable, x.device


@compiled
def containers_keep_their_identity(x):
    mine = []
    return dict.fromkeys("a", SHARED)["a"] is SHARED, dict.fromkeys("a", mine)["a"] is mine


@compiled
def an_array_is_written_while_it_is_reversed(x):
    x = x.copy()
    for index, value in enumerate(reversed(x)):
        x[2 - index] += value
    return x


RIGHT += [
    lambda x: "{} {}".format(PAIR, 1),  # noqa: UP032
    lambda x: np.int64(2) * PAIR,
    lambda x: x * Deferred(1.0, 2.0),
    lambda x: np.array(BACKWARDS),
    lambda x: (1.0 + SHIFTED, 1 + SHIFTED),
    lambda x: FEIGNING.__class__ is int,
    lambda x: hasattr(np, "__dict__"),
    lambda x: sum([], SHARED) is SHARED,
    lambda x: (np.ma.masked_less(x, 0).sum(), np.ma.array(x).mean()),
    lambda x: [1, 2][x[0] > 0],
    lambda x: x.astype(np.int8) * Level.HIGH,
    lambda x: Level.HIGH * x.astype(np.int8),
    lambda x: pow(PAIR, 2),
    lambda x: float(SETTINGS),
]


@right
def messages_of_errors(x):
    messages = []
    for attempt in (lambda: SHARED[5], lambda: SETTINGS.absent, lambda: 1 / float(x[0] * 0)):
        try:
            attempt()
        except Exception as error:
            messages.append(error.args)
    return messages


@right
def the_cause_of_an_error(x):
    try:
        raise KeyError from ValueError()
    except KeyError as error:
        return error.__cause__ is None


@right
def an_error_of_the_users_own(x):
    try:
        raise Refusal("no")
    except ValueError:
        return x + 1


@right
def an_index_that_is_an_object(x):
    try:
        return (x, -x)[Level.HIGH]
    except TypeError:
        return None


class Sum:
    def __init__(self, x):
        self.x = x

    def __add__(self, other):
        return Sum(self.x + other)

    def grow(self, other, scale):
        self.x += scale * other
        return self

    __iadd__ = functools.partialmethod(grow, scale=2)
    __sub__ = staticmethod(lambda other: 0)


class JittedSum(Sum):
    @jit
    def __iadd__(self, other):
        return self.grow(other, 3)

    @jit
    def __call__(self, x):
        return self.x * x


class Accepting:
    def __eq__(self, other):
        return True


class Reflecting:
    def __rsub__(self, other):
        return "reflected"

    def __ne__(self, other):
        return "reflected"


class AcceptingDict(dict):
    def __eq__(self, other):
        return True


class Concatenating(list):
    def __add__(self, other):
        return None


class Shade(str, enum.Enum):  # noqa: UP042
    RED = "red"


def added_in_place(item, other):
    alias = item
    alias += other
    return item


ACCEPTING_DICT = AcceptingDict(a=1)
COMPILED += [lambda x: added_in_place(JittedSum(x + 1), x)(x)]
RIGHT += [
    lambda x: added_in_place(Sum(x + 1), x).x,
    lambda x: Sum(x + 1) - Reflecting(),
    lambda x: Accepting() != Reflecting(),
    lambda x: ACCEPTING_DICT != {},
    lambda x: "%s" % Shade.RED,  # noqa: UP031
    lambda x: "%r" % Level.HIGH,  # noqa: UP031
]


@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
def test_an_inherited_in_place_operator_comes_first():
    assert jit(added_in_place)(Concatenating([1]), [2]) == [1, 2]


class Answering:
    def __init__(self, answer, returned=None):
        self.answer = answer
        return returned

    def give(self):
        return self.answer

    __bool__ = __len__ = __iter__ = __hash__ = __index__ = __float__ = give


COMPILED += [lambda x: (bool(Answering(bool(x[0] > 0))), len(Answering(x.argmax())))]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: bool(Answering(x.any())),
        lambda x: len(Answering(-1)),
        lambda x: list(Answering([x])),
        lambda x: hash(Answering(x.argmax())),
        lambda x: operator.index(Answering(x.argmax())),
        lambda x: float(Answering(1)),
        lambda x: Answering(1, x),
    ],
)
def test_a_special_method_with_a_wrong_result_raises(f):
    with pytest.raises((TypeError, ValueError)) as plain:
        f(X)
    with pytest.raises(plain.type) as jitted:
        jit(f, strict=True)(X)
    assert str(jitted.value) == str(plain.value)


@compiled
def a_mapped_function_ends_the_iteration(x):
    try:
        return list(map(next, [iter(x), iter([]), iter(x)]))
    except StopIteration:
        return None


class SlotBase:
    __slots__ = ("kept",)


class SlotsAndDict(SlotBase):
    pass


@right
def a_copy_keeps_its_slots(x):
    item = SlotsAndDict()
    item.kept = x
    return getattr(copy.copy(item), "kept", None)


def test_a_jitted_cached_function_is_a_method():
    class Grid:
        points = jit(functools.cache(lambda self, count: np.arange(count)), strict=True)

    assert_same(Grid().points(3), np.arange(3))


def outcome(f):
    try:
        return f(X)
    except TypeError as error:
        return str(error)


@pytest.mark.parametrize("f", COMPILED)
def test_it_compiles(f):
    check(f, (X,), (-X,), fuse=False)


@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("f", RIGHT)
def test_it_is_right(f):
    g = jit(f, fuse=False)
    for _ in range(2):
        assert_same(outcome(g), outcome(f))


@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("kind", ["matrix", "masked"])
@pytest.mark.parametrize(
    "f",
    [lambda a: a * a, lambda a: np.sum(a, 0), lambda a: a[0], lambda a: np.asarray(a) + 1, len],
)
def test_subclasses_of_ndarray(f, kind):
    g, plain = jit(f, fuse=False), normal(2, 2)
    for a in (plain, np.matrix(plain) if kind == "matrix" else np.ma.masked_less(plain, 0), plain):
        assert repr(g(a)) == repr(f(a))


def test_equal_tuples_are_told_apart_as_keys():
    keys = [(1, (0.0,)), (1.0, (0.0,)), (True, (0.0,)), (1, (-0.0,))]
    g = jit(lambda table: list(table), strict=True)
    assert repr([g({key: None})[0] for key in keys]) == repr(keys)


def test_a_tuple_from_outside_is_returned_as_it_is():
    assert jit(lambda: PAIR, strict=True)() is PAIR


def test_a_nan_is_in_the_list_that_holds_it():
    g, nan = jit(lambda a, items: a in items, strict=True, fuse=False), float("nan")
    assert [g(nan, [nan]), g(nan, [float("nan")])] == [True, False]
