"""Jacobians and Hessians, against central differences and closed forms."""

import numpy as np
import pytest

from jitinterp import cond, custom_vjp, hessian, jacobian, jit, scan, trace, while_loop
from jitinterp.autodiff import batching, jacobians, sparse_rows


def uniform(*shape):
    return np.random.default_rng(sum(shape)).uniform(0.5, 1.5, shape)


def strict(f, fuse=False):
    """Without kernels there is nothing to compile."""
    return jit(f, strict=True, fuse=fuse)


def differences(f, x, step=1e-6):
    units = step * np.eye(x.size).reshape(x.size, *x.shape)
    columns = [(f(x + unit) - f(x - unit)) / (2 * step) for unit in units]
    return np.stack(columns, -1).reshape(np.shape(columns[0]) + x.shape)


def assert_close(found, expected, tolerance=1e-6):
    np.testing.assert_allclose(found, expected, tolerance, tolerance, strict=True)


def usual_nodes(f, *args):
    """Those that run if the matrices are finite."""
    nodes = trace(f, *args).nodes
    return [x for n in nodes for x in (n.attrs["then"].nodes if n.op == "cond" else [n])]


def ops_of(f, *args):
    return [node.op for node in usual_nodes(f, *args)]


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def stencil(u):
    slopes = np.zeros_like(u)
    slopes[1:-1] = u[2:] - 2 * u[1:-1] + u[:-2]
    return slopes + u * (1 - np.roll(u, 1))


def writes(x):
    y = np.sin(x)
    y[0] = x[1] * x[2]
    y.T[1:3] *= x[2, 0]
    y.reshape(-1)[::5] = 2.0
    return y


def indexed_writes(x):
    y = x * x
    y[np.array([2, 0, 2])] = np.sin(x)
    np.add.at(y, (np.array([1, 1]), np.array([3, 3])), x[0, :2])
    return y


def masked_writes(x):
    y = x * x
    y[x > 1] = np.sin(x[x > 1])
    y[x[:, 0] > 1] *= x[0]
    return y


def branching(x):
    return cond(x[0, 0] > 1, lambda v: np.sin(v) * v[0], lambda v: v * v[1], x * x) * x


def looping(x):
    last, rows = scan(lambda c, row: (np.tanh(c * row + c[::-1]), c * row), x[0], x)
    return rows * last


def repeating(x):
    return while_loop(lambda v: np.sum(v) < 100, lambda v: v + x * v[0], x)


W, STACK, SQUARE = uniform(4, 5), uniform(2, 4, 3), uniform(3, 3) + 3 * np.eye(3)
WIDE = uniform(10, 12) - 1

CASES = {
    "pointwise": lambda x: np.sin(x) * x / (1 + x * x) - x,
    "broadcast": lambda x: x * x[0] + x[:, :1] * x[1, 2],
    "sums": lambda x: np.exp(x) / np.exp(x).sum(axis=1, keepdims=True) + x.sum(),
    "total": lambda x: np.exp(x) / np.exp(x).sum(),
    "extremes": lambda x: x.max(axis=0) * x.prod(axis=0),
    "views": lambda x: (x * x).T[::-1, None, 1:].reshape(2, 4) * x[0],
    "diagonal": lambda x: np.diagonal(x[:, :3] * x[:, 1:]),
    "joins": lambda x: np.stack([np.concatenate([x * x, W.T]), np.concatenate([W.T, -x])], 1),
    "split": lambda x: np.multiply(*np.split(x, 2, axis=1)),
    "stencil": lambda x: stencil(x.ravel()),
    "many bands": lambda x: sum(np.roll(x.ravel(), k) * k for k in range(12)) ** 2,
    "where": lambda x: np.where(x > 1, x * x, x[::-1]),
    "matrix products": lambda x: SQUARE @ np.sin(x @ W),
    "matrix and vector": lambda x: np.tanh(WIDE @ x.ravel()),
    "vector and matrix": lambda x: np.tanh(x.ravel() @ WIDE.T),
    "vector products": lambda x: (x @ W[:, 0]) * (SQUARE[0] @ x @ x[0]),
    "both factors": lambda x: x @ x.T,
    "stacked products": lambda x: STACK @ x + (x @ STACK)[:, :1, :1] + (x[0] @ STACK)[:, :1, None],
    "solve a vector": lambda x: np.linalg.solve(SQUARE + x[:, :3], x[:, 3]),
    "solve a matrix": lambda x: np.linalg.solve(SQUARE + x[:, :3], x),
    "solve a stack": lambda x: np.linalg.solve(np.stack([SQUARE, SQUARE.T]), x * x),
    "cholesky": lambda x: np.linalg.cholesky(x @ x.T + np.eye(3)),
    "gather": lambda x: (x * x)[np.array([[2, 0], [2, 2]])] * x[[0, 1], [3, 3]][:, None],
    "mask": lambda x: np.sum(x[x > 1] ** 2) * x,
    "cumulative": lambda x: np.cumsum(x * x, axis=1) + np.cumprod(x, axis=0),
    "sort": lambda x: np.sort(x * x, axis=1),
    "convolve": lambda x: np.convolve(x.ravel(), x[0]),
    **{f.__name__: f for f in (writes, indexed_writes, masked_writes)},
    **{f.__name__: f for f in (branching, looping, repeating)},
}


@pytest.fixture(params=["rows", "dense rows", "columns", "one by one"])
def mode(request, monkeypatch):
    monkeypatch.setattr(
        jacobians, "EXTRA_PASSES", -(10**9) if request.param == "columns" else 10**9
    )
    if request.param == "dense rows":
        monkeypatch.setattr(sparse_rows, "MIN_ROWS", 10**9)
    if request.param == "one by one":
        monkeypatch.setattr(batching, "_vectorised", lambda *args: None)


@pytest.mark.parametrize("name", CASES)
def test_matches_differences(name, mode):
    f, x = CASES[name], uniform(3, 4)
    assert_close(strict(jacobian(f))(x), differences(f, x), 1e-5)


@pytest.mark.parametrize(
    "name", ["sums", "stencil", "both factors", "solve a vector", "gather", "mask", "looping"]
)
def test_second_derivatives_of_an_array(name):
    f, x = CASES[name], uniform(3, 4)
    assert_close(strict(hessian(f))(x), differences(strict(jacobian(f)), x), 1e-4)


@pytest.mark.parametrize("name", ["stencil", "matrix and vector", "gather", "looping"])
def test_in_kernels(name):
    f, x = CASES[name], uniform(3, 4)
    assert_close(strict(jacobian(f), fuse=True)(x), differences(f, x), 1e-5)


def test_hessian_of_rosenbrock():
    x = uniform(100)
    diagonal = np.append(1200 * x[:-1] ** 2 - 400 * x[1:] + 2, 0) + 200 * (np.arange(100) > 0)
    expected = np.diag(diagonal) + np.diag(-400 * x[:-1], 1) + np.diag(-400 * x[:-1], -1)
    assert_close(strict(hessian(rosenbrock), fuse=True)(x), expected, 1e-10)


def test_a_diagonal_times_a_matrix_is_no_product():
    ops = ops_of(jacobian(lambda x, w: np.tanh(w @ x)), uniform(20), uniform(20, 20))
    assert ops.count("matmul") == 1
    assert "scan" not in ops


def test_all_rows_share_one_product():
    nodes = usual_nodes(jacobian(lambda x, w: w @ np.tanh(w @ x)), uniform(20), uniform(20, 20))
    shapes = [node.outputs[0].shape for node in nodes if node.op == "matmul"]
    assert sorted(shapes) == [(20,), (20,), (20, 20)]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_infinity_in_a_matrix_stays_in_its_place(mode):
    g, w = strict(jacobian(lambda x, w: w @ (x * x))), uniform(12, 12)
    for entry in (1, np.inf, 2):
        w[3, 4] = entry
        assert_close(g(uniform(12), w), 2 * w * uniform(12))


def test_bands_are_spread_only_at_the_end():
    graph = trace(jacobian(stencil), uniform(50))
    square = {n.op for n in graph.nodes if any(len(x.shape) == 2 for x in n.outputs)}
    assert square <= {"index", "equal", "where", "add"}


def test_rows_take_turns_when_together_they_need_too_much_memory(monkeypatch):
    def f(x):
        return np.sin(x[:, None] * x).sum(axis=1) @ np.cos(x[:, None] - x)

    x = uniform(10)
    assert "scan" not in ops_of(jacobian(f), x)
    monkeypatch.setattr(batching, "MAX_ELEMENTS", 500)
    assert "scan" in ops_of(jacobian(f), x)
    assert_close(strict(jacobian(f))(x), differences(f, x))


def test_a_tall_jacobian_is_taken_by_columns():
    t = uniform(500)
    g = jacobian(lambda p: p[0] * np.exp(p[1] * t))
    assert_close(strict(g)(np.array([2.0, -1])), np.c_[np.exp(-t), 2 * t * np.exp(-t)])
    sizes = [np.prod(x.shape) for node in trace(g, np.ones(2)).nodes for x in node.outputs]
    assert max(sizes) == 1000


def test_scalars(mode):
    assert strict(jacobian(lambda x: x * x))(3.0) == 6
    assert strict(hessian(lambda x: x * x * x))(3.0) == 18
    assert_close(strict(jacobian(lambda x: x * x * W))(3.0), 6 * W)
    assert_close(strict(jacobian(lambda x: np.sum(x * x)))(W), 2 * W)


def test_empty_arrays(mode):
    assert strict(jacobian(np.sin))(np.ones(0)).shape == (0, 0)
    assert strict(jacobian(lambda x: x[:0] * 2))(np.ones(3)).shape == (0, 3)
    assert strict(jacobian(lambda x: x.sum() + W))(np.ones((2, 0))).shape == (4, 5, 2, 0)


def test_the_structure_of_the_arguments_is_inside_that_of_the_result(mode):
    def f(p, k):
        return {"a": p["u"] * k, "b": [p["v"][0] * np.ones(3)]}

    found = strict(jacobian(f, (0, 1)))({"u": np.array([1.0, 2]), "v": (3.0,)}, 5.0)
    expected = {
        "a": ({"u": 5 * np.eye(2), "v": (np.zeros(2),)}, np.array([1.0, 2])),
        "b": [({"u": np.zeros((3, 2)), "v": (np.ones(3),)}, np.zeros(3))],
    }
    np.testing.assert_equal(found, expected)
    assert (type(found["a"]), type(found["b"])) == (tuple, list)


def test_hessian_by_two_arguments():
    x = uniform(3)
    (xx, xk), (kx, kk) = strict(hessian(lambda x, k: k * k * (x @ x), (0, 1)))(x, 2.0)
    for found, expected in [(xx, 8 * np.eye(3)), (xk, 8 * x), (kx, 8 * x), (kk, 2 * x @ x)]:
        assert_close(found, expected)


def test_has_aux():
    x = uniform(3)
    found, aux = strict(jacobian(lambda x: (x * x, {"twice": 2 * x}), has_aux=True))(x)
    np.testing.assert_equal((found, aux), (np.diag(2 * x), {"twice": 2 * x}))
    found, aux = strict(hessian(lambda x: (x @ x, 2 * x), has_aux=True))(x)
    np.testing.assert_equal((found, aux), (2 * np.eye(3), 2 * x))


def test_the_dtype_is_that_of_the_argument(mode):
    x = uniform(12).astype(np.float32)
    assert_close(strict(jacobian(np.sin))(x), np.diag(np.cos(x)))
    assert_close(strict(jacobian(lambda x: x * np.ones(12) * x))(x), np.diag(2 * x))


@pytest.mark.parametrize(
    "f",
    [stencil, lambda x: np.tanh(np.outer(x, x) @ x / 50), lambda x: np.sin(x[x > 1]) * x[0]],
    ids=["stencil", "product", "mask"],
)
def test_changing_sizes(f):
    g = strict(jacobian(f))
    for size in (5, 12, 7, 20, 3):
        assert_close(g(uniform(size)), differences(f, uniform(size)), 1e-5)


def test_a_custom_rule_holds_for_every_row(mode):
    @custom_vjp
    def f(x):
        return x * x

    f.defvjp(lambda x: (x * x, x), lambda x, g: (np.clip(g, 0, 0.5) * x + np.sum(g[g > 0]),))
    x = uniform(12)
    assert_close(strict(jacobian(f))(x), np.diag(x / 2) + 1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_unselected_branch_contributes_zero(mode):
    p = np.linspace(-1, 1, 11).round(1)
    expected = np.diag(np.where(p > 0, np.log(p) + 1, 0))
    assert_close(strict(jacobian(lambda p: np.where(p > 0, p * np.log(p), 0)))(p), expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_infinite_slope_stays_in_its_row(mode):
    x = np.arange(12.0)
    expected = np.diag(0.5 / np.sqrt(x))[:-1] + np.eye(12)[1:]
    assert_close(strict(jacobian(lambda x: np.sqrt(x)[:-1] + x[1:]))(x), expected)


@pytest.mark.parametrize("fuse", [False, True])
def test_results_are_fresh_and_writeable(fuse):
    w = uniform(12, 12)
    g = strict(jacobian(lambda x, w: (x, x, w @ x, w[0])), fuse)
    for _ in range(3):
        found = g(uniform(12), w)
        for block, expected in zip(found, [np.eye(12), np.eye(12), w, 0 * w], strict=True):
            assert_close(block, expected)
            block += 1
    assert_close(w, uniform(12, 12))


def test_columns_keep_an_infinite_slope_whose_cotangents_cancel():
    def f(x):
        return np.tile(np.where(x[1:] >= 0, np.diff(np.sqrt(x)), 0), 8)

    found = jacobian(f)(np.array([1.0, 0, 4]))
    assert found[:2].tolist() == [[-0.5, np.inf, 0], [0, -np.inf, 0.25]]
