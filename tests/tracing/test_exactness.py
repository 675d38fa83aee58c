"""Corners of Python and NumPy in which a trace could quietly differ from the plain function."""

import abc
import collections
import functools
import types
import warnings

import numpy as np
import pytest

from jitinterp import FallbackWarning, jit, python_op
from oracle import assert_same, check, normal

X = np.arange(3.0)


def outcome(f, *args):
    with (
        warnings.catch_warnings(action="ignore", category=FallbackWarning),
        np.errstate(all="ignore"),
    ):
        try:
            return f(*args)
        except (TypeError, ValueError, OverflowError) as error:
            return type(error)


def agree(f, *calls):
    """Compiled or not, each call does what the plain function does."""
    g = jit(f)
    for args in calls:
        copies = ([np.copy(x) if type(x) is np.ndarray else x for x in args] for _ in range(2))
        assert_same(*(outcome(h, *own) for h, own in zip((g, f), copies, strict=True)))
    return g


def follows(f, change):
    g = agree(f, (X,), (X,))
    assert g.stats.fallbacks == 0
    before = f(X)
    change()
    assert not np.array_equal(f(X), before)
    assert_same(outcome(g, X), f(X))


def test_new_bases():
    class A:
        def scale(self):
            return 2

    class B:
        def scale(self):
            return 3

    class C(A):
        def scale(self):
            return super().scale()

    item = C()
    follows(lambda x: x * isinstance(item, B), lambda: setattr(C, "__bases__", (B,)))
    follows(lambda x: x * item.scale(), lambda: setattr(C, "__bases__", (A,)))


def test_a_modules_new_class():
    class Computed(types.ModuleType):
        scale = property(lambda self: 5)

    module = types.ModuleType("settings")
    module.scale = 2
    # Python 3.14 itself goes on giving the old `module.scale`, once it has specialised the read.
    follows(lambda x: x * getattr(module, "scale"), lambda: setattr(module, "__class__", Computed))  # noqa: B009


@pytest.mark.parametrize(
    ("name", "entry"),
    [("scale", property(lambda cls: 5)), ("__instancecheck__", lambda cls, item: True)],
)
def test_an_addition_to_a_metaclass(name, entry):
    class Meta(type): ...

    class A(metaclass=Meta):
        scale = 2

    follows(lambda x: x * A.scale + isinstance(x, A), lambda: setattr(Meta, name, entry))


def test_a_subclass_hook_with_state():
    answers = [True]

    class Moody(abc.ABC):  # noqa: B024
        @classmethod
        def __subclasshook__(cls, other):
            return answers[-1]

    def change():
        answers.append(False)
        Moody._abc_caches_clear()

    follows(lambda x: x * isinstance(x, Moody), change)


def test_a_key_of_another_class():
    agree(lambda table: [type(key) is str for key in table], ({"a": 1},), ({np.str_("a"): 1},))


def test_a_tuple_from_outside_is_returned_itself():
    g = jit(lambda x, pair: (x + 1, pair), strict=True)
    for pair in [(X, (1, 2)), (X, (1, 2))]:
        assert g(X, pair)[1] is pair


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b: [a] == [b],
        lambda a, b: {"k": (a,)} != {"k": (b,)},
        lambda a, b: a in [1.0, b],
        lambda a, b: a in (b,),
        lambda a, b: [b, 2.0].count(a),
        lambda a, b: max(a, 0.0) in [b],
        lambda a, b: a in [np.nan],
    ],
)
def test_a_container_knows_a_nan_by_identity(f):
    nan = float("nan")
    g = agree(f, (1.0, 1.0), (nan, nan), (nan, float("nan")), (np.nan, np.nan), (nan, nan))
    assert g.stats.traces


def test_captured_nans_keep_their_identity():
    box = [float("nan")] * 2
    follows(lambda x: x * ([box[0]] == [box[1]]), lambda: box.__setitem__(1, float("nan")))


def test_diag_indices_are_one_array():
    def f(x):
        rows, columns = np.diag_indices(3)
        rows[0] = 2
        return x[columns]

    check(f, (X,))


def test_a_reshaped_broadcast_stays_read_only():
    def f(x):
        kept = x[x > 0] * 2
        return np.broadcast_to(kept, (2, len(kept))).reshape(2, -1, 1)

    assert not check(f, (X,), (X + 1,))(X).flags.writeable


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (lambda a: x + a)(**[("a", 1)]),
        lambda x: x + {**[("a", 1)]}["a"],
        lambda x: x + len(item=x),
        lambda x: x + isinstance(x, (None, int)),
        lambda x: x + getattr(x, "absent", 1, 2),
        lambda x: (functools.partial(3), x)[1],
        lambda x: (super(int, x), x)[1],
        lambda x: np.copyto(x, 1, casting="equiv"),
        lambda x: np.dot(np.eye(3), x, out=np.zeros(6)[::2]),
    ],
)
def test_a_misuse_raises(f):
    assert outcome(f, X.copy()) in (TypeError, ValueError)
    agree(f, (X,))


@pytest.mark.parametrize(
    "f",
    [
        lambda x, n: (np.zeros(n), x)[1],
        lambda x, n: np.tri(3, k=n) @ x,
        lambda x, n: np.eye(3, k=-n) @ x,
        lambda x, n: np.triu(np.outer(x, x), n),
        lambda x, n: np.roll(x, n),
    ],
)
def test_sizes_near_the_limit(f):
    agree(f, *((X, n) for n in (1, 2, 2**61, 2**63 - 1, -(2**63) + 1)))


def test_an_unused_item_of_an_array_that_has_grown():
    agree(lambda x: (x.item(), x + 1)[1], (X[:2],), (X[:1],), (X,))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dot_with_zero(dtype):
    x, zero = np.array([np.inf, 1], dtype), np.zeros((), dtype)
    agree(lambda x: np.dot(x, zero), (np.ones(2, dtype),), (x,))
    agree(np.dot, (x[:, None], zero[None] + 1), (x[:, None], zero[None]))
    check(np.dot, (normal(3), 0.0), (x.astype(float), 2.0))


def test_a_part_of_a_complex_vector_assigned_to_it():
    def f(z):
        z[1:] = z.real[:-1]
        return z

    agree(f, (np.arange(5) * (1 + 1j),))


def test_a_named_tuple_keeps_its_attributes_across_a_python_op():
    class Pair(collections.namedtuple("Pair", "a b")):
        scale = 1

    pair = Pair(X, X)
    pair.scale = 5
    use, make = python_op(lambda p: p.a * p.scale), python_op(lambda: pair)
    agree(lambda p: use(p), (pair,))
    agree(lambda x: x * make().scale, (X,))


@pytest.mark.parametrize("function", [np.fmax, np.fmin])
def test_fmax_takes_numpys_zero(function):
    a = np.tile([0.0, -0.0], 100_001)
    got = jit(lambda a, b: function(a, b), strict=True, fuse=False)(a, -a)
    assert got.tobytes() == function(a, -a).tobytes()


def test_a_ufunc_of_many_operands():
    import numba

    names = [f"a{k}" for k in range(40)]
    total = eval(f"lambda {', '.join(names)}: {' + '.join(names)}")
    ufunc = numba.vectorize([numba.float64(*[numba.float64] * 40)])(total).ufunc
    check(lambda xs: 2 * ufunc(*xs), ([normal(3, 5, seed=k)[:, ::2] for k in range(40)],))
