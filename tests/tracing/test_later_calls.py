"""Rare writes, and calls that differ from the traced one: each has NumPy's effects and error."""

import copy
import itertools

import numpy as np
import pytest

from jitinterp import FallbackWarning, jit
from oracle import assert_same

pytestmark = pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")


def outcome(f, args):
    args = copy.deepcopy(args)
    try:
        return f(*args), args
    except (ValueError, IndexError, OverflowError) as error:
        return (type(error), str(error)), args


def check_outcomes(f, *calls):
    g = jit(f, fuse=False)
    for args in calls:
        assert_same(outcome(g, args), outcome(f, args))


def test_an_undo_keeps_indices_that_are_written_later():
    def f(x, j, limit):
        i = j + 0
        x[i] += 10
        i += 1
        return 1 if x[i].sum() < limit else 2

    check_outcomes(f, *((np.arange(5.0), np.array([0, 2]), t) for t in (99.0, 0.0, 99.0, 0.0)))


def test_a_size_that_overflows_does_not_repeat_a_write():
    def of_a_shape(x):
        n = x.size
        x += 1
        return n * n * n * n * n * n * n * n * n * n

    def of_a_mask(x):
        n = len(x[x == 0])
        x += 1
        return n * n * n * n * n * n * n * n * n * n

    for f in (of_a_shape, of_a_mask):
        check_outcomes(f, *((np.zeros(n),) for n in (3, 4, 100, 100)))


def test_a_scatter_that_fails_half_way_is_undone():
    calls = ((np.arange(5), np.array([2, e])) for e in (2, -1))
    check_outcomes(lambda x, exponents: np.power.at(x, [1, 2], exponents), *calls)


def test_a_bad_index_in_a_logged_write_gives_numpys_error():
    def f(x, i):
        x[:, i] = 1
        return 1 if x[0, 0] > 0 else 2

    check_outcomes(f, *((np.zeros((2, 3)), np.array([i])) for i in (1, 7)))


@pytest.mark.parametrize(
    "make", [np.zeros, lambda n: np.broadcast_to(1.0, n), lambda n: np.ones_like(1.0, shape=n)]
)
def test_a_negative_size_raises_though_the_array_is_not_used(make):
    check_outcomes(lambda x: len(make(len(x) - 3)), *((np.zeros(n),) for n in (4, 5, 2)))


@pytest.mark.parametrize("key", [slice(None), (0, ...), np.array(0), [0, 1]], ids=str)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_numpy_scalar_must_fit_the_integers_that_it_is_assigned_to(key):
    def f(x, value):
        x[key] = value

    values = (np.int64(1), np.int64(300), np.float64(1), np.float64("nan"))
    check_outcomes(f, *((np.zeros(3, np.int8), value) for value in values))


def test_a_diagonal_that_is_filled_from_its_own_matrix_falls_back():
    def f(x):
        np.fill_diagonal(x, x[0, ::-1])

    args = (np.arange(9.0).reshape(3, 3),)
    with pytest.warns(FallbackWarning, match="own target"):
        assert_same(outcome(jit(f), args), outcome(f, args))


def test_equal_results_stay_apart_when_one_is_written():
    def f(x):
        a, b, c = x * 2, x * 2, x * 2
        b[3] = 0
        c[:] = a
        return a[:2], b, c

    results = jit(f, strict=True)(np.arange(5.0))
    assert_same(results, f(np.arange(5.0)))
    assert not any(np.shares_memory(*pair) for pair in itertools.combinations(results, 2))


@pytest.mark.parametrize(
    "items",
    [
        lambda x: (x[1], x[0], x[2]),
        lambda x: [x[1] * 2, x[0], [x[0, 0], x[1, 1, ...], 5]],
        lambda x: [x[0, ::-1]],
        lambda x: [x],
    ],
)
def test_a_sequence_is_assigned_item_by_item(items):
    def f(x):
        x[:] = items(x)

    check_outcomes(f, (np.arange(9.0).reshape(3, 3),))


def test_an_array_with_no_axes_indexes_one_element():
    check_outcomes(lambda x, i: x.__setitem__(i, x[:1]), (np.ones(3), np.array(1)))


def test_put_takes_its_indices_in_c_order():
    indices, values = np.array([[0, 1], [1, 0], [2, 2]]), np.arange(6.0).reshape(3, 2)
    check_outcomes(lambda x, i, v: np.put(x, i.T, v.T), (np.zeros(3), indices, values))


def test_a_join_into_its_own_piece_reads_what_it_has_written():
    check_outcomes(lambda x: np.concatenate([x[3:], x[:3]], out=x), (np.arange(5.0),))
    check_outcomes(lambda x: np.stack([x[1], x[0]], out=x), (np.eye(2),))


def test_a_draw_that_fails_afterwards_is_made_once():
    def f(rng, covariance):
        return rng.multivariate_normal(np.zeros(2), covariance, check_valid="raise")

    streams = []
    for function in (f, jit(f)):
        rng = np.random.default_rng(0)
        function(rng, np.eye(2))
        with pytest.raises(ValueError, match="positive-semidefinite"):
            function(rng, -np.eye(2))
        streams.append(rng.random())
    assert streams[0] == streams[1]


ARRAYS_OF_A_SCALAR = [
    lambda s: s[None],
    lambda s: s[...],
    lambda s: s.reshape(1, 1),
    lambda s: np.broadcast_to(s, 3),
    lambda s: np.atleast_2d(s, s)[1],
    np.ravel,
    np.ascontiguousarray,
]


@pytest.mark.parametrize("make", ARRAYS_OF_A_SCALAR)
def test_an_array_that_is_made_of_an_element_is_no_view(make):
    def f(x):
        element = x[1]
        return make(element), make(element)

    x = np.arange(3.0)
    results = jit(f, strict=True, fuse=False)(x)
    assert_same(results, f(x))
    assert results[0].flags.writeable == f(x)[0].flags.writeable
    assert not any(np.shares_memory(*pair) for pair in itertools.combinations((x, *results), 2))


@pytest.mark.parametrize("make", ARRAYS_OF_A_SCALAR)
def test_an_array_that_is_made_of_an_element_misses_an_overlapping_write(make):
    def f(a, b):
        before = make(b[1])
        a += 1
        return before + 0

    x = np.arange(3.0)
    check_outcomes(f, (x, x))


def test_a_mask_that_is_filled_from_its_own_array_falls_back():
    def f(x):
        x[x < 9] = x[::-1]

    args = (np.arange(4.0),)
    with pytest.warns(FallbackWarning, match="through a mask"):
        assert_same(outcome(jit(f), args), outcome(f, args))


@pytest.mark.parametrize("key", [np.ones(4, bool), np.arange(4)], ids=["mask", "indices"])
def test_a_scatter_from_an_overlapping_argument(key):
    def f(a, b):
        a[key] = b

    mine, theirs = np.arange(4.0), np.arange(4.0)
    jit(f, strict=True)(mine, mine[::-1])
    f(theirs, theirs[::-1])
    assert_same(mine, theirs)
