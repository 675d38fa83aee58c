"""Whatever a function reads from outside may change, and the answer must follow it."""

import abc
import collections
import enum
import functools
import types
from dataclasses import dataclass

import numpy as np
import pytest

from jitinterp import FallbackWarning, jit
from oracle import assert_same, normal, python_calls

X = normal(3)


def follows(f, *changes, args=(X,)):
    """After each change, `f` gives a new answer, and so does its compiled form."""
    g, previous = jit(f, strict=True), None
    for change in (lambda: None, *changes):
        change()
        want = f(*args)
        assert repr(want) != previous
        previous = repr(want)
        assert_same(g(*args), want)
        traces = g.stats.traces
        assert_same(g(*args), want)
        assert g.stats.traces == traces
        assert python_calls(g, *args) == []
    return g


def setter(owner, name, value):
    if isinstance(owner, dict | list):
        return lambda: owner.__setitem__(name, value)
    return lambda: setattr(owner, name, value)


def defined(source, **names):
    exec(source, names)
    return names


def test_globals_and_a_builtin_that_is_shadowed_later():
    scope = defined("def f(x): return abs(x) * k", k=2)
    values = (3, 3.5, -0.0, 0.0, 1j, np.float32(2), X, X[:1])
    follows(scope["f"], *(setter(scope, "k", k) for k in values), setter(scope, "abs", np.exp))


def test_a_changing_number_becomes_an_input():
    scope = defined("def f(x): return x * k + n", k=0.5, n=1)
    changes = (lambda i=i: scope.update(k=i / 7, n=i) for i in range(2, 30))
    assert follows(scope["f"], *changes).stats.traces == 2


def test_a_helper_whose_code_or_defaults_change():
    def helper(x, a=1.0, *, b=2.0):
        return x * a + b

    follows(
        lambda x: helper(x),
        setter(helper, "__defaults__", (3.0,)),
        setter(helper.__kwdefaults__, "b", 4.0),
        setter(helper, "__code__", (lambda x, a, *, b: x - a * b).__code__),
    )


def test_nested_containers_and_absent_keys():
    config = {"layers": [(1.0, X)], "name": "a"}

    def f(x):
        for gain, bias in config["layers"]:
            x = x * gain + bias
        return x + config.get("shift", 0) + ("extra" in config), list(config)

    follows(
        f,
        lambda: config["layers"].append((2.0, X + 1)),
        setter(config["layers"], 0, (5.0, X)),
        setter(config, "shift", 3),
        setter(config, "extra", None),
        lambda: config.update(name=config.pop("name")),
    )


def test_attributes_by_every_route():
    class Base:
        scale = 2.0

        def shift(self):
            return 1.0

    class Model(Base):
        def shift(self):
            return super().shift() + getattr(self, "extra", 0.0)

    model = Model()
    follows(
        lambda x: x * model.scale + model.shift(),
        setter(Base, "scale", 3.0),
        setter(Model, "scale", 4.0),
        setter(model, "scale", 5.0),
        setter(Model, "scale", property(lambda self: 6.0)),
        setter(Base, "shift", lambda self: 7.0),
        setter(Model, "__getattr__", lambda self, name: 8.0),
        setter(model, "extra", 9.0),
        setter(model, "shift", lambda: 10.0),
        setter(model, "__dict__", {"shift": lambda: 11.0}),
    )


def test_slots_namespaces_modules_partials_and_enums():
    @dataclass(slots=True)
    class Slotted:
        a: float

    Mode = enum.Enum("Mode", "ADD SUBTRACT")
    slotted, module = Slotted(1.0), types.ModuleType("constants")
    module.b = 2.0
    space = types.SimpleNamespace(mode=Mode.ADD, act=functools.partial(np.clip, a_min=0, a_max=1))

    def f(x):
        y = space.act(x) * slotted.a
        return y + module.b if space.mode == Mode.ADD else y - module.b

    follows(
        f,
        setter(slotted, "a", 3.0),
        setter(module, "b", 4.0),
        setter(space, "mode", Mode.SUBTRACT),
        setter(space.act.keywords, "a_max", 0.1),
    )


def test_a_class_that_is_registered_later():
    class Kind(abc.ABC):  # noqa: B024
        pass

    follows(lambda x: x + isinstance(x, Kind), lambda: Kind.register(np.ndarray))


def test_identity_between_arguments():
    g = jit(lambda a, b: a + 1 if a is b else a - 1, strict=True)
    for b, want in ((X, X + 1), (X.copy(), X - 1)) * 2:
        assert_same(g(X, b), want)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_array_that_is_reshaped_or_retyped_in_place():
    table = np.arange(6.0)
    changes = setter(table, "shape", (2, 3)), setter(table, "dtype", np.int64)
    follows(lambda: table.sum(axis=0), *changes, args=())


def test_a_new_lambda_in_each_call_needs_no_new_trace():
    g = jit(lambda function, x: function(x), strict=True)
    for k in (1.0, 2.0, 3.0):
        assert_same(g(lambda x: x * k, X), X * k)  # noqa: B023
    assert g.stats.traces == 1


def test_a_method_that_is_added_between_a_class_and_its_base():
    class Base:
        def shift(self):
            return 1.0

    class Middle(Base):
        pass

    class Model(Middle):
        def shift(self):
            return super().shift()

    model = Model()
    follows(lambda x: x + model.shift(), setter(Middle, "shift", lambda self: 2.0))


def test_keys_that_are_equal_and_not_alike():
    scope = defined("def f(x): return [x * k for k in (*table, *group, span.step)]", table={1: 0})
    scope.update(group=frozenset([1]), span=range(1))
    changes = {"table": {1.0: 0}, "group": frozenset([1.0]), "span": range(0, 1, 5)}
    follows(scope["f"], *(setter(scope, *pair) for pair in changes.items()), args=(np.arange(3),))


def test_other_mappings_and_sets():
    ordered, default = collections.OrderedDict(a=1.0, b=2.0), collections.defaultdict(int, k=1)
    names, viewed = {"a"}, {"k": 1}
    view = types.MappingProxyType(viewed)

    def f(x):
        for gain in ordered.values():
            x = x * gain + 1
        return x + default["k"] + default.get("other", 0) + ("b" in names) + view["k"]

    follows(
        f,
        lambda: ordered.move_to_end("a"),
        setter(default, "other", 2),
        lambda: names.add("b"),
        setter(viewed, "k", 5),
    )


@pytest.mark.parametrize("options", [{}, {"maxsize": None}, {"typed": True}])
def test_a_cached_result_is_edited_or_cleared(options):
    scope = {"k": 1.0}

    @functools.lru_cache(**options)
    def table(n, *, shift=0):
        return np.arange(n) * scope["k"] + shift

    follows(
        lambda x: x * table(3) + table(len(x), shift=1),
        lambda: table(3).fill(5.0),
        lambda: (scope.update(k=2.0), table.cache_clear()),
    )


@pytest.mark.filterwarnings("ignore", category=FallbackWarning)
@pytest.mark.parametrize("maxsize", [None, 0, 1, 2])
def test_a_cached_function_with_effects_runs_as_often_as_it_would(maxsize):
    def calls(wrap):
        log = []
        load = functools.lru_cache(maxsize)(lambda n: log.append(n) or n)
        f = wrap(lambda x, n: x + load(n))
        for n in (1, 1, 2, 1, 3, 1, 2, 2, 3, 1, 1):
            assert_same(f(X, n), X + n)
        return log

    assert calls(functools.partial(jit, fuse=False)) == calls(lambda f: f)


def test_an_error_from_a_cached_function_follows_the_values_that_it_reads():
    weights = np.array([-1.0])

    @functools.cache
    def load():
        if weights[0] < 0:
            raise ValueError
        return 1

    @jit
    def f():
        try:
            return load()
        except ValueError:
            return 0

    with pytest.warns(FallbackWarning, match="ValueError"):
        assert f() == 0
    weights[0] = 1
    assert f() == 1


def test_a_cache_is_filled_by_the_first_call():
    class Grid:
        @functools.cache  # noqa: B019
        def points(self, n):
            return np.arange(n) * self.step

    grid = Grid()
    grid.step = 1.0
    g = jit(lambda x: x + grid.points(3), strict=True, fuse=False)
    g(X)
    grid.step = 2.0
    assert_same(g(X), X + np.arange(3))


@pytest.mark.filterwarnings("ignore", category=FallbackWarning)
def test_what_a_first_call_stores_is_found_by_the_second():
    class Model:
        @functools.cached_property
        def gain(self):
            return 2.0

    model, counts = Model(), collections.defaultdict(int)
    for f in (lambda x: x * model.gain, lambda x: x + counts["new"]):
        g = jit(f, strict=True)
        for _ in range(3):
            assert_same(g(X), f(X))
    assert vars(model) == {"gain": 2.0} and counts == {"new": 0}


def test_a_generic_function_that_gains_a_case():
    generic = functools.singledispatch(lambda x: x + 1)
    g = jit(lambda x: generic(x), strict=True, fuse=False)
    assert_same(g(X), X + 1)
    generic.register(np.ndarray, lambda x: x + 2)
    assert_same(g(X), X + 2)


def counter():
    count = 0

    def tick():
        nonlocal count
        count += 1
        return count

    return tick


@pytest.mark.parametrize(
    "make",
    [
        counter,
        lambda: iter(range(9)).__next__,
        lambda: lambda items=iter(range(9)): next(items),  # noqa: B008
        lambda: lambda items=iter(range(9)): sum(zip([1], items, strict=False), ())[1],  # noqa: B008
        lambda: lambda items=[1, 2, 3, 4]: items.pop(),
        lambda: lambda items=[]: list(map(items.append, [1])) and len(items),
        lambda: lambda items=[]: sorted([1], key=items.append) and len(items),
        lambda: lambda table={}: table.setdefault(len(table), len(table)),
    ],
)
@pytest.mark.filterwarnings("ignore", category=FallbackWarning)
def test_hidden_state_advances_once_a_call(make):
    mine, theirs = make(), make()
    g = jit(lambda x: x + mine())
    for _ in range(3):
        assert_same(g(X), X + theirs())
