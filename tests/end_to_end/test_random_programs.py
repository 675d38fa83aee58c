"""Generated Python programs, and the kinds of fault that they have shown."""

from collections import Counter
from itertools import permutations

import numpy as np
import pytest

import random_programs
from jitinterp import jit
from oracle import assert_same, check
from program_writer import Writer
from random_programs import check_program, sharing


@pytest.mark.parametrize(("fuse", "seeds"), [(False, range(30)), (True, range(30, 33))])
def test_generated_programs_match_numpy(fuse, seeds):
    calls = sum((check_program(seed, fuse=fuse) for seed in seeds), Counter())
    assert calls["compiled"] > calls.total() / 3
    assert calls["fell back"] + calls["refused"] < calls.total() / 3


@pytest.mark.parametrize("seed", range(40, 44))
def test_generated_programs_match_numpy_on_large_arrays(seed):
    assert check_program(seed, fuse=seed < 42, large=True)["compiled"]


def test_a_seed_gives_one_program_and_seeds_give_every_construct():
    assert Writer(7).program() == Writer(7).program()
    text = "".join(Writer(seed).program() for seed in range(40))
    for part in ("if ", "else:", "for ", "while ", "out=", "+=", ".T", "[::-1]", "box.w", "G"):
        assert part in text


def test_a_stale_answer_is_reported_with_its_program(monkeypatch):
    def stale(f, **options):
        return jit(type(f)(f.__code__, dict(f.__globals__)), **options)

    monkeypatch.setattr(random_programs, "jit", stale)
    with pytest.raises(AssertionError, match=r"(?s)program \d+.*def f\(.*return.*'G': array"):
        for seed in range(100):
            check_program(seed, fuse=False)


BAD_WRITES = [
    "c[i] = c",
    "c[at] = c[None, :2] + c[:, :1, None]",
    "c[c > 0] = c",
    "np.add.at(c[0], at, c[:1, :2])",
    "np.add.at(c[0, 0], at, 1)",
    "np.add(c[0, 0], 1, out=c[1, 1])",
    "np.add(c[0, 0], 1, c[1, 1])",
    "np.add(c, 1, out=2.0)",
    "np.add(c, 1, out=[c])",
    "np.add(c, 1, out=(c, c))",
    "np.add(c, 1, c, out=c)",
    "np.sum(c, out=c[1, 1])",
    "np.sum(c, axis=0, out=c)",
    "np.dot(c[0], c[0], out=c[1, 1])",
    "c.fill(c[0])",
    "c[0, :0] += None",
    "c[0] = {}",
    "c[0] = 'text'",
    "np.add(c[:0], None, out=c[:0])",
    "np.copyto(c, None)",
]


@pytest.mark.parametrize("statement", BAD_WRITES)
def test_a_write_that_numpy_refuses_raises_numpys_error_even_if_strict(statement):
    names = {"np": np}
    exec(f"def f(c, at, i): {statement}", names)
    jitted = jit(names["f"], strict=True, fuse=False)
    for i in range(3):  # `i` becomes an input
        errors = []
        for function in (names["f"], jitted):
            with pytest.raises((TypeError, ValueError)) as caught:
                function(np.ones((3, 3)), np.arange(2), i)
            errors.append((caught.type, str(caught.value)))
        assert errors[0] == errors[1]


def test_a_scattered_value_loses_its_leading_axes_of_size_one():
    def f(c, at, i):
        c[at] = c[None, 1:] + 1
        c[i] = c[None, None, 0] * 2
        c[c[:, 0] > 5] = c[None, None, 0]

    check(f, *((np.arange(9.0).reshape(3, 3), np.arange(2), i) for i in range(3)), fuse=False)


@pytest.mark.parametrize("written", ["c", "v"])
@pytest.mark.parametrize("view", ["c[:, ::-1]", "c.T", "c[:, :3]"])
@pytest.mark.parametrize(
    "shapes", [[(4, 3), (3, 3), (5, 3)], [(4, 4), (5, 5), (1, 3), (3, 3), (4, 5)]]
)
def test_a_reshape_that_is_a_view_at_some_sizes_only(view, written, shapes):
    names = {}
    reshaped = f"{view}.reshape(3 if c.shape[1] == 3 else 1, -1)"
    exec(f"def f(c): v = {reshaped}; {written}[0] += 1; return v + 0", names)
    calls = [(np.arange(float(n * m)).reshape(n, m),) for n, m in shapes]
    check(names["f"], *calls, fuse=False)


@pytest.mark.parametrize("flat", ["ravel()", "reshape(-1)", "ravel('K')", "T.ravel()"])
@pytest.mark.parametrize("view", ["c[:, 0]", "c[:, 0, 0]", "c[..., 0]", "c[:, :1]", "c[:, :2]"])
@pytest.mark.parametrize("sizes", [(4, 3, 2, 1, 3), (4, 1, 2, 3), (1, 2, 1, 3)])
def test_gaps_that_follow_the_size_of_an_axis_that_is_indexed_away(view, flat, sizes):
    names = {}
    exec(f"def f(c): {view}.{flat}[0] += 1", names)
    for shape in (lambda n: (4, n, 2), lambda n: (4, n, 1), lambda n: (3, 2, n)):
        check(names["f"], *((np.ones(shape(n)),) for n in sizes), fuse=False)


LATE_RESHAPES = [
    "np.flip(c).reshape(k, -1)",
    "c[:, ::2].reshape(k, -1)",
    "c[:, :4].reshape(k, -1)",
    "c[:k, :4].reshape(-1, 2, 2)",
    "c[:k, :4].reshape(-1)",
    "c[:k, :4].reshape(-1)[::-1][None].T",
    "c[:k, 0].reshape(-1, 1)",
    "c[:, :k].reshape(-1)",
    "c[:k].T.reshape(2, 3, k).reshape(6, k)",
]


@pytest.mark.parametrize("first", ["pass", "c += 1", "c = c.T.copy().T"])
@pytest.mark.parametrize("then", ["pass", "c[0] += 1", "v[0] += 1"])
@pytest.mark.parametrize("reshaped", LATE_RESHAPES)
def test_a_returned_reshape_with_sizes_from_the_run_is_a_view_if_numpys_is(first, reshaped, then):
    names = {"np": np}
    source = f"def f(c, at): k = len(at[at > 0]); {first}; v = {reshaped}; {then}; return v, c"
    exec(source, names)
    jitted = jit(names["f"], strict=True, fuse=False)
    for count in (2, 4, 1, 2):
        mine, theirs = np.arange(24.0).reshape(4, 6), np.arange(24.0).reshape(4, 6)
        at = np.arange(6) < count
        got, want = jitted(mine, at), names["f"](theirs, at)
        assert_same((got, mine), (want, theirs), exact=True)
        assert sharing(got, [mine]) == sharing(want, [theirs])


def test_a_late_reshape_of_a_reshape_that_is_a_view_for_some_strides_only():
    jitted = jit(lambda c, k: c.T.reshape(2, -1)[0].reshape(-1, k), strict=True, fuse=False)
    for order, k in (("C", 2), ("C", 4), ("F", 4)):
        c = np.ones((4, 6), order=order)
        assert np.shares_memory(jitted(c, k), c) == (order == "F")


def test_a_result_whose_memory_is_made_before_its_sizes_are_known():
    def f(c, k):
        v = c.flatten().reshape(-1, k)[..., ::2].squeeze()
        v += 1
        return v

    check(f, *((np.ones((4, 6)), k) for k in (2, 1, 1)), fuse=False)


@pytest.mark.parametrize("shapes", list(permutations([(4, 6), (2, 6), (1, 12), (2, 4)], 3)))
def test_contiguity_that_follows_whether_a_reshape_copies(shapes):
    def f(c):
        return np.ascontiguousarray(c[..., None].reshape(2, -1, order="F"))

    jitted = jit(f, strict=True, fuse=False)
    for c in map(np.ones, shapes):
        got = jitted(c)
        assert got.flags.c_contiguous
        assert np.shares_memory(got, c) == np.shares_memory(f(c), c)


def _flat_rows(c):
    c[:3].reshape(-1, order="F")[0] += 1


def _padded(c):
    padded = np.pad(c, 1)
    np.asfortranarray(padded)[0] += 1
    return padded + 0


@pytest.mark.parametrize("f", [_flat_rows, _padded])
def test_gaps_and_orders_that_change_with_the_sizes_of_a_transposed_array(f):
    shapes = [(2, 4), (3, 3), (4, 3), (3, 1), (3, 4), (1, 4)]
    check(f, *((np.ones(shape, order="F"),) for shape in shapes), fuse=False)
