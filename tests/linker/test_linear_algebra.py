"""Products and tiny linear systems, which run in kernels of their own, against NumPy."""

import numpy as np
import pytest

import jitinterp
from jitinterp import jit
from jitinterp.machine.target import has_feature

rng = np.random.default_rng(0)


def product(a, b):
    return a @ b


def solve(a, b):
    return np.linalg.solve(a, b)


def instructions(g):
    return [op.name for op, _ in g._traces.dispatcher.programs[-1].instructions if op]


def by_columns(x):
    return x.mT.copy().mT if x.ndim > 1 else x


def backwards_with_gaps(x):
    return np.repeat(x[..., ::-1], 2, axis=-1)[..., ::-2]


def check_product(g, a, b):
    got, expected = g(a, b), a @ b
    assert (type(got), got.dtype, got.shape) == (type(expected), expected.dtype, expected.shape)
    assert got.strides == expected.strides
    exact, scale = a.astype(np.longdouble) @ b.astype(np.longdouble), abs(a) @ abs(b)
    assert np.all(abs(got - exact) <= 4 * np.finfo(a.dtype).eps * scale)


PRODUCTS = [
    ((4, 4), (4, 4)),
    ((100, 5), (5,)),
    ((1, 32), (32, 128)),
    ((3,), (3, 71)),
    ((37,), (37,)),
    ((3, 1), (1, 2)),
    ((6, 3, 2), (6, 2, 5)),
    ((2, 3, 3, 9), (9, 2)),
    ((3, 3), (5, 3, 1)),
]


@pytest.mark.parametrize(("left", "right"), PRODUCTS)
@pytest.mark.parametrize(
    ("dtype", "first", "second"),
    [
        (np.float32, np.asarray, np.asarray),
        (np.float64, np.asarray, by_columns),
        (np.float64, by_columns, backwards_with_gaps),
    ],
)
def test_a_tiny_product_is_accurate_and_needs_no_blas(left, right, dtype, first, second):
    a, b = (rng.normal(size=shape).astype(dtype) for shape in (left, right))
    g = jit(product, strict=True)
    check_product(g, first(a), second(b))
    assert "LOOP" not in instructions(g)


def test_products_of_changing_sizes_and_unmergeable_stacks():
    g = jit(product, strict=True)
    for rows in (5, 6, 7, 0, 1):
        check_product(g, rng.normal(size=(rows, 3)), rng.normal(size=(3, 3)))
    check_product(g, rng.normal(size=(4, 1, 2, 2)), rng.normal(size=(3, 2, 2)))


def test_special_values_in_a_product():
    a, b = np.array([[np.inf, 1], [-0.0, -0.0], [np.nan, 0]]), np.array([[0.0, 1], [1, 1]])
    with np.errstate(invalid="ignore"):
        got, expected = jit(product, strict=True)(a, b), a @ b
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(np.signbit(got[1]), np.signbit(expected[1]))


@pytest.mark.parametrize("f", [product, solve])
def test_a_long_stack_is_shared_among_threads_with_the_same_bits(f):
    a, b = rng.normal(size=(2, 40_000, 3, 3))
    a += 10 * np.eye(3)
    g, before, results = jit(f, strict=True), jitinterp.get_num_threads(), []
    try:
        for threads in (1, 3):
            jitinterp.set_num_threads(threads)
            results.append(g(a, b))
    finally:
        jitinterp.set_num_threads(before)
    assert "parts" in g._traces.dispatcher.programs[-1].listing()
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0], f(a, b), atol=1e-12)


@pytest.mark.parametrize(
    ("left", "right"),
    [((1, 1), (1,)), ((2, 2), (2, 4)), ((5, 5), (5,)), ((8, 8), (8, 8)), ((7, 3, 3), (3, 2))],
)
def test_a_tiny_system_has_as_small_a_residual_as_lapack_gives(left, right):
    g = jit(solve, strict=True)
    for _ in range(50):
        a, b = by_columns(rng.normal(size=left)), rng.normal(size=right)
        x = g(a, b)
        assert x.shape == solve(a, b).shape
        assert abs(a @ x - b).max() <= 8 * np.finfo(float).eps * (abs(a) @ abs(x)).max()
    assert "KERNEL" in instructions(g)


def test_an_inverse_pivots():
    a = np.array([[0.0, 2, 0], [0, 0, 4], [1, 0, 0]])
    np.testing.assert_array_equal(jit(lambda a: np.linalg.inv(a), strict=True)(a), np.linalg.inv(a))


def test_lapack_decides_what_is_singular():
    g, b = jit(solve, strict=True), np.ones(3)
    g(np.eye(3), b)
    awkward = [np.diag([1, 1e-300, 1]), np.diag([1, np.nan, 1]), np.diag([np.inf, 1, 1])]
    deficient = [rng.integers(-9, 9, (3, 2)) @ rng.integers(-9, 9, (2, 3)) for _ in range(40)]
    raised = 0
    for a in [*awkward, np.zeros((3, 3)), *(a.astype(float) for a in deficient)]:
        try:
            expected = solve(a, b)
        except np.linalg.LinAlgError:
            raised += 1
            with pytest.raises(np.linalg.LinAlgError):
                g(a, b)
        else:
            np.testing.assert_array_equal(g(a, b), expected)
    assert raised
    assert g.stats.fallbacks == raised


@pytest.mark.parametrize("b", [[0, np.inf, 1], [np.nan, 0, 0], [1e308, 1e308, 1e308]])
def test_lapack_gives_a_solution_that_is_not_finite(b):
    a, b = np.diag([0.1, 2, 3]), np.array(b)
    np.testing.assert_array_equal(jit(solve, strict=True)(a, b), solve(a, b))


def test_solving_in_a_loop_and_a_branch():
    def f(a, b):
        step = lambda x, _: (np.linalg.solve(a, x), x)  # noqa: E731
        x = jitinterp.scan(step, b, np.zeros(40))[0]
        return jitinterp.cond(x[0] > 0, lambda x: np.linalg.solve(a, x), lambda x: -x, x)

    g, a = jit(f, strict=True), np.array([[1.0, 0.01], [0.02, 1.0]])
    for b in (np.ones(2), -np.ones(2)):
        np.testing.assert_allclose(g(a, b), f(a, b), rtol=1e-12)


@pytest.mark.parametrize("f", [product, solve])
def test_a_result_may_be_written_over_an_operand(f):
    def update(a, x):
        x[...] = f(a, x)
        a[...] = f(a, x)

    mine = [rng.normal(size=(3, 3)) + 5 * np.eye(3) for _ in range(2)]
    theirs = [x.copy() for x in mine]
    jit(update, strict=True)(*mine)
    update(*theirs)
    np.testing.assert_allclose(mine, theirs, atol=1e-12)


@pytest.mark.parametrize("f", [product, solve])
def test_without_fusion_the_bits_are_numpys(f):
    a, b = rng.normal(size=(2, 4, 4))
    g = jit(f, strict=True, fuse=False)
    np.testing.assert_array_equal(g(a, b), f(a, b))
    assert "KERNEL" not in instructions(g)


HAS_BLOCKS = pytest.mark.skipif(not has_feature("fma"), reason="the blocks are for x86")


@HAS_BLOCKS
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "gaps"])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((101, 97), (97, 125)),
        ((13, 1030), (1030, 96)),
        ((9, 50, 40), (40, 64)),
        ((7, 67, 64), (7, 64, 62)),
    ],
)
def test_a_large_product_is_a_kernel(dtype, orders, left, right):
    """Whole numbers make the sums exact in any order."""
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, shape).astype(dtype) for shape in (left, right))
    a[..., 0, 0], b[..., -1, -1] = np.inf, np.nan
    if orders == "gaps":
        a, b = (np.repeat(x, 2, -1)[..., ::-2] for x in (a, b))
    else:
        a, b = (x if o == "C" else x.mT.copy().mT for x, o in zip((a, b), orders, strict=True))
    g = jit(lambda a, b: a @ b, strict=True)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(g(a, b), a @ b, strict=True)
        assert "NumPy's matmul" not in g.explain(a, b)


@HAS_BLOCKS
def test_one_trace_serves_products_of_many_sizes_and_a_gram_matrix_is_symmetric():
    g, rng = jit(lambda x: x @ x.T, strict=True), np.random.default_rng(0)
    for rows, columns in [(128, 70), (150, 300), (129, 257), (3, 5), (400, 64), (190, 1)]:
        found = g(x := rng.normal(size=(rows, columns)))
        np.testing.assert_allclose(found, x @ x.T, atol=1e-11)
        np.testing.assert_array_equal(found, found.T)


@HAS_BLOCKS
def test_blas_takes_the_products_of_a_program_that_wakes_its_threads_anyway():
    a = np.random.default_rng(0).normal(size=(128, 128))
    g = jit(lambda a: np.linalg.solve(a, a @ a), strict=True)
    np.testing.assert_allclose(g(a), a, atol=1e-9)
    assert "NumPy's matmul" in g.explain(a)


@HAS_BLOCKS
def test_a_large_transposed_operand_is_copied_first():
    a, b = rng.integers(-9, 9, (2, 400, 320)).astype(np.float32)
    g = jit(lambda a, b: a.T @ b, strict=True)
    np.testing.assert_array_equal(g(a, b), a.T @ b)
    assert "NumPy's matmul" not in g.explain(a, b)


def test_a_dot_product_shares_the_pass_that_makes_its_operand():
    def f(r, p, step):
        r = r - step * p
        return r, r @ r

    args = np.arange(500.0), np.ones(500), 2.0
    g = jit(f, strict=True)
    assert g(*args)[1] == f(*args)[1]
    assert (g.explain(*args).count("KERNEL"), g.explain(*args).count("LOOP")) == (1, 0)
