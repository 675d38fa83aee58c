"""scipy.linalg, scipy.sparse and distances: what their rows in the table of cases do not reach."""

import copy
import subprocess
import sys

import numpy as np
import pytest
from scipy import linalg, sparse, special
from scipy.spatial import distance

from jitinterp import TraceError, grad, jit
from oracle import assert_same, check, normal, python_calls

A = normal(5, 5) @ normal(5, 5).T + np.eye(5) + normal(5, 5, seed=1) / 9
B = normal(5, 2)


def solvers(a, b):
    results = [linalg.cho_solve(linalg.cho_factor(a, lower), b) for lower in (False, True)]
    results += [linalg.solve_triangular(a, b, t, t == 1, t == "C") for t in (0, 1, "T", "C")]
    results += [linalg.solve(a, b, assume_a=kind) for kind in (None, "pos", "sym")]
    results += [linalg.solve(a, b, transposed=True), linalg.solve(a, b, True, assume_a="pos")]
    return [*results, linalg.cholesky(a), linalg.cho_factor(a), linalg.lu_factor(a[::-1])]


@pytest.mark.parametrize("a", [A, np.asfortranarray(A), np.repeat(A, 2, 1)[:, ::2]])
def test_layouts_and_options(a):
    g = jit(solvers, strict=True, fuse=False)
    for b in (B, B[:, 0]):
        found, expected = g(a, b), solvers(a, b)
        assert_same(found, expected)
        assert [x.strides for x in found[:-2]] == [x.strides for x in expected[:-2]]
        assert python_calls(g, a, b) == []


def test_stacks():
    def f(a, b):
        banded = [linalg.solve_banded(k, a[..., :3, :], b) for k in ((1, 1), (0, 2))]
        return linalg.solve_triangular(a, b), linalg.cholesky(a), linalg.solve(a, b), banded

    stack = np.stack([A, A + np.eye(5)])
    check(f, (stack, B), (stack, B[:, 0]), (A, np.stack([B, -B])), fuse=False)


@pytest.mark.parametrize(
    ("f", "bad", "error"),
    [
        (linalg.cholesky, -A, linalg.LinAlgError),
        (linalg.cho_factor, A + np.triu(np.full((5, 5), np.nan), 4).T, ValueError),
        (lambda a: linalg.solve(a, B), 0 * A, linalg.LinAlgError),
        (lambda a: linalg.solve_triangular(a, B), A - np.diag(np.diag(A)), linalg.LinAlgError),
        (lambda a: linalg.solve_banded((1, 1), a[:3], B), 0 * A, linalg.LinAlgError),
        (lambda a: linalg.solve_banded((2, 1), a[:4], B), 0 * A, linalg.LinAlgError),
    ],
)
def test_errors_are_scipys_even_if_the_result_is_unused(f, bad, error):
    g = jit(lambda a: [f(a), a][1], strict=True, fuse=False)
    g(A)
    with pytest.raises(error) as expected:
        f(bad)
    with pytest.raises(error) as found:
        g(bad)
    assert str(found.value) == str(expected.value)


@pytest.mark.filterwarnings("ignore::jitinterp.FallbackWarning")
@pytest.mark.parametrize(
    ("f", "bad"),
    [(linalg.lu_factor, 0 * A), (lambda a: linalg.solve(a, B), A * [1, 1, 1, 1, 1e-19])],
)
def test_warnings_of_singular_matrices_are_kept(f, bad):
    g = jit(lambda a: f(a), fuse=False)
    g(A)
    with pytest.warns(linalg.LinAlgWarning):
        g(bad)


def test_leave_to_overwrite_is_not_taken():
    a = np.asfortranarray(A)
    found = jit(lambda a: linalg.cholesky(a, overwrite_a=True), strict=True, fuse=False)(a)
    assert_same(found, linalg.cholesky(A))
    assert_same(a, A, exact=True)


def marginal_likelihood(theta, x, y):
    scale, length, noise = np.exp(theta)
    k = scale * np.exp(-0.5 * ((x[:, None] - x) / length) ** 2) + noise * np.eye(len(x))
    factor = linalg.cho_factor(k, lower=True)
    return 0.5 * y @ linalg.cho_solve(factor, y) + np.sum(np.log(np.diag(factor[0])))


def test_a_gaussian_process_and_its_gradient_run_with_no_python():
    theta, *data = args = normal(3), normal(70), normal(70, seed=1)
    assert python_calls(check(marginal_likelihood, args), *args) == []
    g = jit(grad(marginal_likelihood), strict=True)
    ends = [[marginal_likelihood(theta + s * v, *data) for v in np.eye(3)] for s in (1e-6, -1e-6)]
    np.testing.assert_allclose(g(*args), np.subtract(*ends) / 2e-6, 1e-6)
    assert python_calls(g, *args) == []
    assert "solve_triangular" not in g.explain(*args)


def test_a_determinant_by_cholesky_takes_the_short_way():
    g = jit(grad(lambda a: np.log(np.diag(linalg.cholesky(a))).sum()), strict=True, fuse=False)
    inverse = np.linalg.inv(np.triu(A) + np.triu(A, 1).T)
    assert_same(g(A), np.triu(inverse) - np.diag(np.diag(inverse)) / 2)
    assert "solve_triangular" not in g.explain(A)


def test_a_factor_is_differentiated_as_it_is_when_it_is_used():
    def by_factor(c):
        return linalg.cho_solve((c, True), B).sum()

    def changed(a):
        c, _ = linalg.cho_factor(a, lower=True)
        c[1, 0] *= 2
        return by_factor(c)

    def inner(a):
        return grad(by_factor)(linalg.cho_factor(a, lower=True)[0])

    assert_same(jit(inner, strict=True)(A), grad(by_factor)(linalg.cho_factor(A, lower=True)[0]))
    move = 1e-6 * normal(5, 5)
    found = np.sum(jit(grad(changed), strict=True, fuse=False)(A) * move)
    assert found == pytest.approx((changed(A + move) - changed(A - move)) / 2, 1e-6)


@pytest.mark.parametrize("n", [1, 3, 16])
def test_tiny_exponentials_are_a_kernel(n):
    g = jit(lambda a: linalg.expm(a), strict=True)
    rates = abs(normal(2, n, n))
    rates -= np.eye(n) * rates.sum(-1, keepdims=True)
    for a in (0 * rates, normal(2, n, n) / 1e3, normal(2, n, n), 30 * rates, np.triu(9 * rates)):
        expected = linalg.expm(a)
        np.testing.assert_allclose(g(a), expected, 1e-11, 1e-14 * abs(expected).max())
        assert python_calls(g, a) == []
    for a in (1e5 * rates - 1e4 * np.eye(n), np.nan * rates):
        assert_same(g(a), linalg.expm(a), exact=True)


def test_the_gradient_of_a_selection_is_a_kernel():
    g = jit(grad(lambda x, i, w: x[i] @ w), strict=True)
    args = normal(4), np.array([3, -1, 0, 3, -4]), normal(10)[::2]
    assert_same(g(*args), np.bincount(args[1] % 4, args[2]))
    assert "CALL " not in g.explain(*args)

    @jit
    def tally(i):
        np.add.at(counts := np.zeros(3), i, 1.5)
        return counts

    assert tally(np.array([0, 2, 2])).tolist() == [1.5, 0, 3]
    for bad in (3, -4):
        with pytest.raises(IndexError):
            tally(np.array([0, bad, 2]))


# Sparse matrices.

CLASSES = [sparse.csr_array, sparse.csc_array, sparse.csr_matrix, sparse.csc_matrix]


def thinned(rows, columns):
    return normal(rows, columns) * (normal(rows, columns, seed=1) > 0.3)


@pytest.mark.parametrize("cls", CLASSES)
def test_sparse_products(cls):
    def f(m, x):
        return m @ x, m.dot(x[:, 0]), m.T @ (m @ x[:, 1]), (m @ x).T @ m, x[:, 0] @ m.T

    calls = [(cls(thinned(n + 2, n)), normal(n, 3)) for n in (4, 5, 6, 1)]
    g = check(f, *calls, (cls((3, 2)), normal(2, 3)), fuse=False)
    assert python_calls(g, *calls[2]) == []


def test_a_sparse_product_sees_changes_and_shares_out_its_rows():
    m, x = sparse.eye_array(300_000, format="csr", k=1), normal(300_000)
    g = jit(lambda x: m @ x, strict=True)
    for _ in range(2):
        m.data *= 2
        assert_same(g(x), m @ x, exact=True)


def test_sparse_derivatives():
    dense, x, w = thinned(6, 4), normal(4), normal(6, seed=2)
    for m in (sparse.csr_array(dense), sparse.csc_array(dense)):

        def loss(data, x, m=m):
            changed = copy.copy(m)
            changed.data = data
            return w @ (changed @ x)

        by_data, by_x = jit(grad(loss, (0, 1)), strict=True, fuse=False)(m.data, x)
        np.testing.assert_allclose(by_x, w @ dense)
        rows, columns = m.tocoo().coords
        np.testing.assert_allclose(by_data, w[rows] * x[columns])


def test_other_formats_and_metrics_are_refused():
    m = sparse.coo_array(np.eye(5))
    for f in (lambda x: m @ x, lambda x: distance.pdist(x, "canberra")):
        with pytest.raises(TraceError, match="has no rule"):
            jit(f, strict=True)(B)


# Distances and sums of exponentials.


@pytest.mark.parametrize("columns", [2, 11])
def test_metrics(columns):
    def f(a, b):
        names = "euclidean sqeuclidean cityblock chebyshev cosine"
        found = [distance.cdist(a, b, name) for name in names.split()]
        return found, distance.pdist(a, "minkowski", p=3)

    spoilt = normal(4, columns)
    spoilt[0], spoilt[1, 0], spoilt[2, 1] = 0, np.nan, np.inf
    check(f, (normal(4, columns), normal(3, columns, seed=1)), (spoilt, spoilt[:3]), fuse=False)


def test_the_gradient_of_a_distance_of_zero_is_zero():
    x = normal(4, 2)
    found = jit(grad(lambda x: distance.cdist(x, x).sum()), strict=True, fuse=False)(x)
    np.testing.assert_allclose(found, grad(lambda x: 2 * distance.pdist(x).sum())(x))


def test_logsumexp_keeps_small_terms_and_infinities():
    x = np.array([[0, -40], [0, 0], [-np.inf] * 2, [np.inf, 1], [np.nan, 1], [-np.inf, 900]])
    found = jit(lambda x: special.logsumexp(x, 1), strict=True)(x)
    np.testing.assert_allclose(found, special.logsumexp(x, 1), 1e-15)


def test_a_loop_with_a_branch_solves_with_no_python():
    m = sparse.csr_array(A / 50)

    def relax(u, a):
        for _ in range(100):
            u = linalg.cho_solve(linalg.cho_factor(a + u[0] ** 2 * np.eye(5)), m @ u + 1)
            if u.sum() > 1:
                u = u / 2
        return u

    assert python_calls(check(relax, (normal(5), A)), normal(5), A) == []


def test_the_rules_do_not_import_scipy():
    code = "import sys, jitinterp.surface, jitinterp.linker.routines, jitinterp.autodiff.rules"
    subprocess.check_call([sys.executable, "-c", f"{code}; assert 'scipy' not in sys.modules"])
