"""What goes into one kernel, how it indexes, and its arithmetic."""

import itertools
import re

import numpy as np
import pytest
import scipy.special

from cuda_helpers import HAS_PTX, Foreign, check, on_gpu, ptx_of
from graph_helpers import LAYOUTS, numbers
from jitinterp import RunError
from jitinterp.device import driver, launches
from jitinterp.kernels.cuda.renderer import Source

needs_ptx = pytest.mark.skipif(not HAS_PTX, reason="PTX needs the cuda extra")
INTEGERS = [np.int8, np.uint8, np.int32, np.int64, np.uint64]
EDGES = [0.0, -0.0, 1.0, -1.0, 0.1, 2.5, -7.0, 1e-40, 3e38, np.inf, -np.inf, np.nan]


def pairs(values, dtype):
    return [np.array(x, dtype) for x in zip(*itertools.product(values, values), strict=True)]


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_group_with_broadcasts_and_several_outputs_is_one_kernel(layout, launched):
    def f(x, row, column):
        y = x * row + 0.1
        return y - column, y > 0

    check(f, layout(numbers((5, 6))), numbers(6), numbers((5, 1)))
    assert len(launched) == 1


def test_a_split_and_a_concatenation_are_in_the_kernel(launched):
    def f(x, y):
        a, b = np.split(x + y, 2, axis=1)
        return np.concatenate([a * b, b - 1, y * 2], axis=1)

    check(f, numbers((3, 8)), numbers((3, 8), seed=1))
    assert len(launched) == 1


def test_a_roll_is_read_in_place(launched):
    def f(x):
        return np.roll(x, 1, 1) - np.roll(x, -2, 2)

    x = numbers((3, 4, 5))
    np.testing.assert_array_equal(on_gpu(f, x, dynamic_axes={"x": {0: "n"}})(x), f(x))
    assert len(launched) == 1


def test_a_join_with_too_many_operands_for_one_launch(launched):
    check(
        lambda x: np.concatenate([x[:, k : k + 2] for k in range(90)]), numbers((2, 99), np.int32)
    )
    assert all(len(source.argument_types) <= launches.MAX_WORDS for source in launched)


def test_contiguous_axes_are_one_index_and_one_kernel_serves_all_sizes(launched):
    for shape in [(2, 3, 4), (7, 3), (9,)]:
        check(lambda x, y: x * y + 2, numbers(shape), numbers(shape, seed=1))
    check(lambda x, y: x * y + 2, numbers((7, 3)).T, numbers((7, 3), seed=1).T)
    (source,) = set(launched)
    assert "//" not in source.text and "thread = int32(" in source.text


def test_indices_have_64_bits_where_32_would_not_do(launched, monkeypatch):
    monkeypatch.setattr(launches, "NARROW", 100)
    for rows, kind in [(10, "int32"), (11, "int64")]:
        check(lambda x, i: (x.T[i] * 2).max(1), numbers((rows, 10)), np.array([0, -1]))
        assert f"thread = {kind}(" in launched[-1].text


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vectors_move_only_where_they_are_aligned(dtype, launched):
    for start, size in itertools.product([0, 1, 4], [4, 5, 7, 16]):
        check(lambda x, k=start: (x[k:] * 3, x[k:] > 0), numbers(start + size, dtype))
        assert ("store_vector" in launched[-1].text) == (start != 1)
    for columns in (8, 7):
        check(lambda x, y: x * y, numbers((3, columns), dtype), numbers((3, 1), dtype))
        assert ("store_vector" in launched[-1].text) == (columns == 8)


@pytest.mark.parametrize("axis", [None, 0, 1, (0, 2)])
@pytest.mark.parametrize("layout", ["dense", "transposed", "reversed"])
def test_long_reductions(axis, layout):
    def f(x):
        y = x * 3 + 1
        return y.sum(axis), y.max(axis), (y > -20).all(axis), (y | 1).prod(axis), y

    check(f, LAYOUTS[layout](numbers((34, 33, 2), np.int32)))


def test_a_sum_fuses_with_its_terms_and_repeats_on_any_grid(launched, device, monkeypatch):
    x = numbers(1100, np.float32)
    code = on_gpu(lambda x: (x * x + 1).sum(), x)
    first = code(x)
    assert len(launched) == 3  # 1100 terms, 35 lanes, 2 lanes
    np.testing.assert_allclose(first, (x.astype(float) ** 2 + 1).sum(), rtol=1e-6)
    monkeypatch.setattr(device, "grid", (3, 1), raising=False)
    monkeypatch.setattr(driver, "THREADS_PER_BLOCK", 32)
    assert code(x).tobytes() == first.tobytes()


def test_a_long_complex_sum():
    check(lambda x: (x * 1j + 2).sum(0), numbers((70, 2)), exact=False)


def test_a_float_product_keeps_its_order():
    x = np.full(100, 1e300)
    x[0] = 0
    check(lambda x: x.prod(), x)


def test_a_search_takes_the_first_of_equals_and_any_nan():
    x = np.zeros((4, 1100))
    x[0, [1090, 40, 75]], x[1, [700, 36, 1099]], x[2] = 1, np.nan, -np.inf
    check(lambda x: (x.argmax(1), x.argmin(1), x.max(1)), x)


def test_empty_reductions():
    x = np.ones((2, 3))
    empty, axes = np.ones((0, 3)), {"x": {0: "n"}}
    np.testing.assert_array_equal(
        on_gpu(lambda x: x.sum(0), x, dynamic_axes=axes)(empty), [0, 0, 0]
    )
    with pytest.raises(ValueError, match="max at"):
        on_gpu(lambda x: (x + 1).max(0), x, dynamic_axes=axes)(empty)


@pytest.mark.parametrize("bad", [5, -6, 2**32, -(2**63)])
def test_a_bad_index_fails_cleanly(bad):
    def f(x, i, j):
        y = x[i]
        return y + x[j]

    x, good = numbers(5), np.array([0, -5, 4])
    code, line = on_gpu(f, x, good, good), f.__code__.co_firstlineno + 2
    with pytest.raises(IndexError, match=f"gather at .*:{line}: .*out of bounds") as caught:
        code(Foreign(x), good, np.array([0, bad, 1]))
    assert isinstance(caught.value, RunError)
    np.testing.assert_array_equal(code(x, good, good), f(x, good, good))


def integer_ops(x, y):
    first = x + y, x - y, x * y, -x, abs(x), ~x, x // y, x % y, x << y, x >> y, x & y
    return *first, np.maximum(x, y), x < y, (x < y) > (x == 0), x.astype(np.int16), x.astype(bool)


def integer_edges(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return pairs([0, 1, 3, 7, 8, 63, 64, high, *([low, -1, -3] if low else [])], dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_at_their_edges(dtype):
    check(integer_ops, *integer_edges(dtype))


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64])
def test_integers_under_the_typing_rules_of_numba(dtype, simulator, monkeypatch):
    """The simulator computes as NumPy does. So here numba compiles the source, for the CPU."""
    import numba
    from numba.extending import intrinsic

    @intrinsic
    def pointer(typing, address, example):
        def emit(context, builder, signature, arguments):
            return builder.inttoptr(arguments[0], context.get_data_type(example).as_pointer())

        return numba.types.CPointer(example)(address, example), emit

    def launch(source, passes, arguments):
        alone = source.text.replace("cuda.grid(1)", "0").replace("cuda.gridsize(1)", "1")
        kernel = numba.njit(Source(alone, ()).define({"pointer": pointer}), error_model="numpy")
        is_array = [isinstance(x, driver.Position) for x in arguments]
        pairs = zip(arguments, is_array, strict=True)
        kernel(*(x.block.address + x.offset if array else x for x, array in pairs))

    with monkeypatch.context() as patch:
        patch.setattr(simulator, "launch", launch)
        check(integer_ops, *integer_edges(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_at_their_edges(dtype):
    def exact(x, y):
        return x * y + x, x - y, x / y, x // y, x % y, np.fmod(x, y), np.sqrt(x), np.sign(x)

    def rounded(x, y):
        special = scipy.special
        own = np.logaddexp(x, y), np.logaddexp2(x, y), np.fmax(x, y), special.gammaln(x)
        return (
            *own,
            special.expit(x),
            special.log_ndtr(x),
            special.xlogy(x, y),
            special.xlog1py(x, y),
        )

    check(exact, *pairs(EDGES, dtype))
    check(rounded, *pairs(EDGES, dtype), exact=False)


@needs_ptx
@pytest.mark.parametrize(("dtype", "vector"), [(np.float32, "v4"), (np.float64, "v2")])
def test_the_ptx_has_vectors_narrow_indices_and_no_fma(dtype, vector, launched):
    check(lambda a, b, c: a * b + c - b * b, *(numbers(9, dtype, seed) for seed in range(3)))
    ptx = ptx_of(*launched)
    assert re.search(rf"ld\.global(\.nc)?\.{vector}", ptx) and f"st.global.{vector}" in ptx
    assert ".local" not in ptx and "fma." not in ptx
    # The assembler may contract only those with no explicit rounding.
    assert "mul.rn.f" in ptx and not re.search(r"(mul|add|sub)\.f(32|64)", ptx)
    check(lambda a, b: a + b, numbers((3, 5), dtype), numbers(5, dtype))
    assert "div.u32" in ptx_of(launched[-1]) and not re.search(r"div\..64", ptx_of(launched[-1]))
