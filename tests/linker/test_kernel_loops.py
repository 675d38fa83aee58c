"""Row-wise kernels, short axes, searches, gathers, tiles and writes in place.

The inputs are small whole numbers, so every order of a sum gives NumPy's exact result.
"""

import numpy as np
import pytest

import jitinterp
from graph_helpers import LAYOUTS, transposed
from jitinterp import jit
from jitinterp.vm.opcodes import Opcode
from oracle import assert_same, python_calls


def whole_numbers(shape, dtype=np.float64, seed=0, high=9):
    return np.random.default_rng(seed).integers(-high, high, shape).astype(dtype)


def run(function, *arguments):
    """Check the result and the writes, and return the program that ran."""
    g = jit(function, strict=True)
    for _ in range(2):
        ours, theirs = ([np.copy(x) if x.flags.writeable else x for x in arguments] for _ in "ab")
        with np.errstate(all="ignore"):
            assert_same(g(*ours), function(*theirs))
        assert_same(ours, theirs)
    assert python_calls(g, *ours) == []
    return g._traces.dispatcher.programs[-1]


def launches(program):
    return [op for op, _ in program.instructions if op in (Opcode.KERNEL, Opcode.LOOP, Opcode.CALL)]


def normalise(x):
    shifted = x - x.max(axis=-1, keepdims=True)
    return shifted / (np.sum(shifted * shifted, axis=-1, keepdims=True) + 1)


def keeps_its_statistics(x):
    top = x.max(axis=-1)
    shifted = x - top[..., None]
    return top, shifted, (shifted * 2).sum(axis=-1) + top


def differences_in_a_row(x):
    scaled = x * x.min(axis=-1, keepdims=True)
    return (scaled[..., 1:] * scaled[..., :-1]).sum(axis=-1)


def reads_other_rows(x):
    total = x.sum(axis=-1, keepdims=True)
    return x - total[::-1], (x * total)[1:] - total[:-1]


def by_column(x):
    return x - x.max(axis=0), (x * x).sum(axis=0) + x.min(axis=0)


def by_middle_axis(x):
    return x * (x + 1).sum(axis=-2, keepdims=True)


ROW_WISE = [normalise, keeps_its_statistics, differences_in_a_row]


@pytest.mark.parametrize("function", [*ROW_WISE, reads_other_rows, by_column, by_middle_axis])
@pytest.mark.parametrize(
    "shape", [(5, 3), (40, 20), (2, 9, 300), (700, 1030), (2, 70_000)], ids=str
)
def test_reductions_with_their_consumers(function, shape):
    x = whole_numbers(shape, np.float32, high=4)
    for layout in (np.asarray, transposed) if x.size < 1000 else (np.asarray,):
        run(function, layout(x))


@pytest.mark.parametrize("function", ROW_WISE)
def test_rows_pass_the_cache_once(function):
    program = run(function, whole_numbers((700, 1030)))
    assert launches(program) == [Opcode.KERNEL]
    assert program.arena_bytes < 700 * 1030 * 8 / 4


def test_row_kernels_follow_changing_sizes():
    g = jit(normalise, strict=True)
    for shape in [(30, 20), (31, 21), (3, 2), (1, 5), (5, 1), (900, 500), (2, 40_000), (20, 129)]:
        x = whole_numbers(shape)
        assert_same(g(x), normalise(x))


def pair_forces(position):
    d = position[None] - position[:, None]
    return (d * (d * d).sum(axis=-1)[..., None]).sum(axis=1)


def nearest(points):
    return ((points[:, None] - points[None, :20] - 1) ** 2).sum(axis=-1).argmin(axis=1)


@pytest.mark.parametrize("function", [pair_forces, nearest])
@pytest.mark.parametrize("shape", [(4, 3), (300, 3), (50, 12)], ids=str)
def test_pairwise_work_is_one_kernel(function, shape):
    assert launches(run(function, whole_numbers(shape))) == [Opcode.KERNEL]


def test_several_reductions_share_a_pass():
    def moments(x):
        square = x * x
        return square.sum(), (square * x).sum(), square.max(), square + 1

    assert launches(run(moments, whole_numbers(500))) == [Opcode.KERNEL]
    run(moments, whole_numbers(600_000))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "u8", "?"])
@pytest.mark.parametrize("length", [3, 50, 700])
def test_extremes_and_their_positions(dtype, length):
    def extremes(x):
        return x.argmax(axis=1), x.argmin(axis=1), x.max(axis=1), x.min(axis=1)

    x = abs(whole_numbers((12, length), high=100)).astype(dtype)
    x[0], x[1, -1], x[2] = 0, 101, np.sort(x[2])
    if x.dtype.kind == "f":
        x[3], x[4], x[5] = np.inf, -np.inf, np.nan
        x[6, -1] = x[7, 0] = x[8, 1] = x[8, -1] = np.nan
    run(extremes, x)


@pytest.mark.parametrize("shape", [(600, 700), (3, 5, 4)], ids=str)
def test_searches_along_other_axes(shape):
    run(lambda x: ((x * 2).argmax(axis=0), np.argmin(-x)), whole_numbers(shape, high=10**6))


GATHERS = [
    lambda x, i: x[:, 0][i] * 2 + x[:, 1][-1 - abs(i) // 2],
    lambda x, i: (x[i] - x[i[::-1]]).sum(axis=-1),
    lambda x, i: x[i, i % 3] + 1,
    lambda x, i: x[i[:5, None], np.arange(3)] * x[0],
    lambda x, i: (x + 1)[i] + 1,
    lambda x, i: i[i % 7] + i,
    lambda x, i: x.T[:, i] * 2,
]


@pytest.mark.parametrize("number", range(len(GATHERS)))
@pytest.mark.parametrize("count", [9, 300_000])
def test_gathers_inside_kernels(number, count):
    indices = whole_numbers(count, np.int64, high=20)
    assert Opcode.CALL not in launches(run(GATHERS[number], whole_numbers((20, 3)), indices))


@pytest.mark.parametrize("count", [9, 900_000])
@pytest.mark.parametrize("bad", [20, -21, 2**62, -(2**63)])
def test_an_index_out_of_bounds_raises_and_undoes_the_writes(count, bad):
    def step(x, i):
        x += 1
        return x[i] * 2

    g, x, indices = jit(step), np.zeros(20), np.zeros(count, np.int64)
    g(x, indices), g(x, indices)
    indices[-2] = bad
    with pytest.raises(IndexError, match="out of bounds"):
        g(x, indices)
    assert_same(x, np.full(20, 3.0))


@pytest.mark.parametrize("shape", [(301, 523), (3, 270, 290)], ids=str)
def test_transposed_operands_go_through_tiles(shape):
    x, y = whole_numbers(shape), transposed(whole_numbers(shape, seed=1))
    assert "tile" in run(lambda x, y: x * y + 1, x, y).kernels[0]


def leapfrog(x, v):
    v -= x * 2
    x += v * 3


def into_the_interior(x, v):
    x[1:-1, 1:-1] = v[2:, 1:-1] + v[:-2, 1:-1] - x[1:-1, 1:-1]


def into_a_column(x, v):
    x[:, 0] = (v * v).sum(axis=1)


def normalise_in_place(x, v):
    v[...] = x - x.max(axis=1, keepdims=True)


def from_its_neighbours(x, v):
    x[1:] = x[:-1] * 2 + x[1:]


def from_its_transpose(x, v):
    x[:3, :3] += x[:3, :3].T * 2


def from_its_own_row(x, v):
    x -= x[0] * 2


def from_its_own_sum(x, v):
    x[:, 0] = (x * 2).sum(axis=1)


def swap(x, v):
    a, b = x + v, x - v
    v[...] = a
    x[...] = b * v


def before_a_branch(x, v):
    x += v * 2
    if x.sum() > 0:
        v *= x + 1


IN_ONE_LAUNCH = [leapfrog, into_the_interior, into_a_column, normalise_in_place]
OVERLAPPING = [from_its_neighbours, from_its_transpose, from_its_own_row, from_its_own_sum]


@pytest.mark.parametrize("function", [*IN_ONE_LAUNCH, *OVERLAPPING, swap, before_a_branch])
@pytest.mark.parametrize("shape", [(5, 3), (600, 700)], ids=str)
def test_updates_in_place(function, shape):
    x, v = whole_numbers(shape), whole_numbers(shape, seed=1)
    run(function, x, v)
    run(function, transposed(x), v)


@pytest.mark.parametrize("function", IN_ONE_LAUNCH)
def test_a_kernel_writes_straight_to_the_argument(function):
    program = run(function, whole_numbers((60, 70)), whole_numbers((60, 70), seed=1))
    assert launches(program) == [Opcode.KERNEL]


def after_reading_its_fields(x, v):
    new, total = v[0, 1:] * 2, x[:, 0] + x[:, 1] + x[:, 2]
    x[-1, 1:] = new
    return total


def after_reading_two_widths(x, v):
    new = v[0, 5:] * 2
    total = (x * x[:, :3].sum(axis=1, keepdims=True)).sum(axis=1)
    x[-1, 5:] = new
    return total


@pytest.mark.parametrize(
    ("function", "width"), [(after_reading_its_fields, 3), (after_reading_two_widths, 20)]
)
def test_a_write_does_not_overtake_a_kernel_that_reads_the_old_values(function, width):
    run(function, whole_numbers((20, width)), whole_numbers((20, width), seed=1) + 50)


def test_a_result_is_laid_out_as_the_updated_array_that_it_reads():
    def update(x, v):
        x += v
        return x + 1

    x, v = transposed(whole_numbers((5, 4))), whole_numbers((5, 4))
    assert jit(update, strict=True)(x, v).strides == update(x, v).strides


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_broadcast_exponent_is_taken_for_a_scalar_as_numpy_takes_it(dtype):
    x = np.array([-np.inf, -0.0, 4], dtype)
    half = np.broadcast_to(np.array(0.5, dtype), x.shape)
    with np.errstate(invalid="ignore"):
        actual, expected = jit(lambda x, e: x**e * 2, strict=True)(x, half), x**half * 2
    assert_same(actual, expected)
    assert np.signbit(actual[1]) == np.signbit(expected[1])


@pytest.mark.parametrize("shape", [(2_000_000,), (100_000, 20)], ids=str)
def test_a_large_product_is_taken_in_order(shape):
    x = np.full(shape, 2.0)
    x[0] = 0
    assert_same(jit(lambda x: x.prod(axis=0), strict=True)(x), x.prod(axis=0))


SCALAR_SUMS = [
    lambda x, i: [x.sum(), x.prod()],
    lambda x, i: [(x + (i // len(i)).astype(x.dtype)).sum()],
]


@pytest.mark.parametrize("number", range(len(SCALAR_SUMS)))
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("count", [128, 100_000])
def test_sums_are_accurate_in_loops_that_do_not_vectorise(number, dtype, count):
    x = np.full(count, 0.1, dtype)
    total = jit(SCALAR_SUMS[number], strict=True)(x, np.arange(count))[0]
    assert abs(float(total) / (float(x[0]) * count) - 1) < 3 * np.finfo(dtype).eps


@pytest.mark.parametrize("layout", LAYOUTS)
def test_stacked_outputs(layout):
    def spin(p):
        return np.stack([p[:, 1] * 2, -p[:, 0], p[:, 2] + p[:, 0]], axis=-1)

    assert launches(run(spin, LAYOUTS[layout](whole_numbers((100, 3))))) == [Opcode.KERNEL]


def periodic(u):
    return np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 2, 1) * np.roll(u, (-2, 3), (0, 1))


def padded(u):
    p = np.pad(u, 1)
    return p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u


def fluxes(u):
    f = u * u + u[:1] * u[:, :1]
    return f[1:, None, ::-2] - f[:-1, None, ::-2] * f[3, ::2]


def halves(u):
    return np.concatenate([u[90:], u[:0], u[:90]]) * np.concatenate([u[:1, 5:], u[:1, :5]], axis=1)


@pytest.mark.parametrize("function", [periodic, padded, fluxes, halves])
def test_a_stencil_over_a_temporary_does_not_make_it(function):
    u = whole_numbers((200, 301))
    assert run(function, u).arena_bytes < u.nbytes / 8
    run(function, transposed(u))


@pytest.mark.parametrize("function", [periodic, padded, fluxes])
def test_stencils_follow_changing_sizes(function):
    g = jit(function, strict=True)
    for shape in [(200, 301), (201, 302), (5, 4), (4, 5), (7, 6), (4, 3), (300, 300), (4, 2)]:
        u = whole_numbers(shape)
        assert_same(g(u), function(u))


def test_the_number_of_threads_changes_no_bit():
    def statistics(x):
        return normalise(x), x.sum(), (x * x).sum(axis=0), np.exp(x).sum(axis=1)

    g, before = jit(statistics, strict=True), jitinterp.get_num_threads()
    x = np.random.default_rng(0).normal(size=(1500, 700)).astype(np.float32)
    try:
        results = [jitinterp.set_num_threads(n) or g(x) for n in (1, 2, 5)]
    finally:
        jitinterp.set_num_threads(before)
    for other in results[1:]:
        assert [x.tobytes() for x in other] == [x.tobytes() for x in results[0]]
