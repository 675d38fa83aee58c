"""Each derivative rule against central differences, to second order, from the table of cases."""

import math

import numpy as np
import pytest
from scipy import special

from function_cases import CASES, Source
from jitinterp import TraceError, grad, hessian, jit
from jitinterp.autodiff import table
from jitinterp.autodiff.rules.special import SPECIAL, find
from jitinterp.ops import OPS, UFUNCS
from jitinterp.vm import entry
from oracle import normal

pytestmark = pytest.mark.filterwarnings("ignore")

WITHOUT_A_RULE = {
    "gives no floats": "any all argmax argmin argsort searchsorted nonzero guard assume watch",
    "takes no floats": "constant size iota dimension pivot_order",
    "runs unknown code": "draw",
    "is zero by definition": "stop_gradient",
    "comes after differentiation": "fused store",
}
# With the structure, or with `custom_vjp`.
TESTED_ELSEWHERE = {"compress", "cond", "while", "custom_gradient", "component"}


@pytest.fixture(autouse=True)
def reference_loop(request, monkeypatch):
    if "native" not in request.node.name:
        monkeypatch.setattr(entry, "is_available", lambda: False)


@pytest.fixture(scope="module", autouse=True)
def exercised():
    names = set()

    def noting(name, rule):
        return lambda *args, **attrs: (names.add(name), rule(*args, **attrs))[1]

    with pytest.MonkeyPatch.context() as patch:
        for name, rule in table.RULES.items():
            patch.setitem(table.RULES, name, noting(name, rule))
        yield names


def floats_in(tree):
    if isinstance(tree, (list, tuple)):
        return [leaf for part in tree for leaf in floats_in(part)]
    is_number = isinstance(tree, (float, np.ndarray, np.generic))
    return [tree] if is_number and np.asarray(tree).dtype.kind == "f" else []


def weigh(tree):
    """A scalar in which every element shows. It curves, so that cotangents vary too."""
    total = 0.0
    for k, part in enumerate(floats_in(tree)):
        flat = np.ravel(part)
        total = total + np.sum(np.sin(np.arcsinh(flat) + np.arange(len(flat)) + k))
    return total


def weighed(f):
    return lambda *args: weigh(f(*args))


def compiled(f, fuse=False):
    return jit(f, strict=True, fuse=fuse)


def places_in(args):
    return tuple(k for k, x in enumerate(args) if floats_in(x))


def check(f, *calls, places=None, curved=None, step=1e-6, tolerance=1e-6):
    """Differences along a random direction. The first `curved` calls go to second order."""
    places = places or places_in(calls[0])
    g, random = compiled(grad(f, places)), np.random.default_rng(0)

    @compiled
    def curvature(args, directions):
        def slope(*args):
            return sum(np.sum(x * v) for x, v in zip(g(*args), directions, strict=True))

        return grad(slope, places)(*args)

    def difference(function, args, moves):
        ends = []
        for sign in (1, -1):
            moved = list(args)
            for k, v in moves:
                new = args[k] + sign * step * v
                moved[k] = new if isinstance(args[k], np.ndarray) else type(args[k])(new)
            ends.append(floats_in(function(*moved)))
        return [(a - b) / (2 * step) for a, b in zip(*ends, strict=True)]

    def compare(found, expected):
        np.testing.assert_allclose(found, expected, tolerance, tolerance, equal_nan=False)

    for number, args in enumerate(calls):
        moves = [(k, random.standard_normal(np.shape(args[k]))) for k in places]
        for (k, v), found in zip(moves, g(*args), strict=True):
            assert np.shape(found) == np.shape(args[k])
            compare(np.sum(found * v), *difference(f, args, [(k, v)]))
        if curved is None or number < curved:
            found = curvature(args, [v for _, v in moves])
            for pair in zip(found, difference(g, args, moves), strict=True):
                compare(*pair)


# The table of cases.

PYTHON_OPS = """geomspace kaiser histogram histogramdd histogram_bin_edges histogram2d i0 unwrap
poly polyadd polysub polymul polydiv polyfit resize partition linalg.cond linalg.eig linalg.eigvals
linalg.qr linalg.lstsq linalg.tensorsolve linalg.tensorinv"""  # lstsq's solution has a rule


def loss_of(case):
    """None if no floats go in or come out. Arguments that are written to count as results."""
    before, after = case.arguments(), case.arguments()
    with np.errstate(all="ignore"):
        result = case.function(*after)
    written = [k for k in places_in(before) if not np.array_equal(before[k], after[k])]
    shift = case.name == "np.arccosh"

    def loss(*args):
        args = [x.copy() if k in written else x for k, x in enumerate(args)]
        result = case.function(args[0] + 1) if shift else case.function(*args)
        return weigh([result, [args[k] for k in written]])

    return loss if places_in(before) and (floats_in(result) or written) else None


ROWS = [case for case in CASES if loss_of(case)]
FOREIGN = [case for case in ROWS if case.name.removeprefix("np.") in PYTHON_OPS.split()]


def each_row(rows):
    return pytest.mark.parametrize("case", rows, ids=lambda case: case.name)


@each_row([case for case in ROWS if case not in FOREIGN])
def test_a_row(case):
    """The second call has another size, so its trace has symbolic shapes."""
    calls = [case.arguments(source) for source in (Source(4, 0), Source(5, 1))]
    loose = {"step": 1e-3, "tolerance": 1e-3} if case.name.endswith("astype") else {}
    check(loss_of(case), *calls, curved=1, **loose)


@each_row(FOREIGN)
def test_a_python_op_is_refused_by_name(case):
    with pytest.raises(TraceError, match=f"function_cases.py:.*{case.name} has no derivative"):
        grad(loss_of(case), places_in(case.arguments()))(*case.arguments())


SAMPLE = "power logaddexp tanh clip prod max cumprod sort convolve matmul linalg.det"


@each_row({c.name: c for c in ROWS if c.name.removeprefix("np.") in SAMPLE.split()}.values())
def test_native_kernels_in_float32(case):
    def loss(*args):
        return sum(np.sum(y * y) for y in floats_in(case.function(*args)))

    args = [x.astype(np.float32) for x in case.arguments()]
    found = compiled(grad(loss, places_in(args)), fuse=True)(*args)
    expected = compiled(grad(loss, places_in(args)))(*[x.astype(float) for x in args])
    for x, y in zip(found, expected, strict=True):
        assert x.dtype == np.float32
        np.testing.assert_allclose(x, y, 1e-4, 1e-5 * np.abs(y).max())


# What the table's typical calls do not reach.


@pytest.mark.parametrize(
    "shapes",
    [
        "n n",
        "2,n n",
        "n n,2",
        "2,n,3 3",
        "3 n,3,2",
        "2,n,3 3,2",
        "2,3 n,3,2",
        "n,1,2,3 4,3,1",
        "1,2,3 n,3,2",
        "1,n n,1",
        "n,1 1,n",
    ],
)
def test_matmul(shapes):
    def arguments(n):
        sizes = [map(int, shape.replace("n", str(n)).split(",")) for shape in shapes.split()]
        return [normal(*shape, seed=seed) for seed, shape in enumerate(sizes)]

    check(weighed(np.matmul), arguments(5), arguments(6), arguments(0), curved=1)
    check(lambda a, b: weigh(np.where(a @ b > 0, a @ b, 0)), arguments(5), curved=0)


@pytest.mark.parametrize(
    ("batch", "shape"), [((), (3,)), ((2,), (3,)), ((), (2, 3, 4)), ((2, 1), (4, 3, 1))]
)
def test_solve(batch, shape):
    check(weighed(np.linalg.solve), (normal(*batch, 3, 3) + 4 * np.eye(3), normal(*shape)))


@pytest.mark.parametrize(
    ("n", "rank"), [(1, 0), (2, 1), (2, 0), (3, 2), (3, 1), (5, 4), (5, 3), (4, 1)]
)
def test_det_at_a_singular_matrix(n, rank):
    a = normal(2, n, n)
    a[0, rank:] = 0
    assert np.linalg.det(a)[0] == 0
    check(weighed(np.linalg.det), (a,))


def exact_det(a):
    """Laplace's expansion, a polynomial."""
    if len(a) == 3:
        return np.linalg.det(a)
    return sum((-1) ** k * a[0, k] * exact_det(np.delete(a[1:], k, 1)) for k in range(len(a)))


def test_the_hessian_of_det_at_any_rank():
    found, expected = compiled(hessian(np.linalg.det)), compiled(hessian(exact_det))
    ranks = [normal(4, r) @ normal(r, 4, seed=1) for r in range(5)]  # singular but for rounding
    near = [a + scale * normal(4, 4, seed=2) for a in ranks[1:4] for scale in (1e-5, 1e-8, 1e-12)]
    for a in (*ranks, *near, np.arange(16.0).reshape(4, 4), np.diag([2.0, 3, 0, 0]), np.eye(4)):
        np.testing.assert_allclose(found(a), expected(a), 0, 1e-7)
    for n in (2, 3, 5):  # the size is now a symbol
        a = np.diag([2.0] * (n - 2) + [0.0, 0.0])
        assert found(a)[-1, -1, -2, -2] == pytest.approx(2.0 ** (n - 2))


@pytest.mark.parametrize("rank", [4, 3])
def test_the_third_derivative_of_det(rank):
    a = normal(4, rank) @ normal(rank, 4, seed=1)
    check(weighed(grad(np.linalg.det)), (a,), tolerance=1e-5)


def test_slogdet_at_a_singular_matrix():
    found = compiled(grad(lambda a: np.linalg.slogdet(a)[1].sum()))(
        np.stack([np.ones((2, 2)), np.eye(2)])
    )
    np.testing.assert_equal(found, [np.full((2, 2), np.nan), np.eye(2)])


@pytest.mark.parametrize("mode", ["valid", "same", "full"])
def test_correlate(mode):
    calls = [(normal(n), normal(m, seed=1)) for n, m in [(6, 3), (7, 4), (8, 5), (2, 2), (3, 1)]]
    check(weighed(lambda x, w: np.correlate(x, w, mode)), *calls, curved=2)


@pytest.mark.parametrize(
    "name", ["subtract", "divide", "minimum", "fmax", "logaddexp", "hypot", "copysign"]
)
def test_accumulate(name):
    ufunc, calls = UFUNCS[name], [(normal(2, n, 3),) for n in (4, 5, 1)]
    check(weighed(lambda x: ufunc.accumulate(x, 1)), *calls, curved=1)


@pytest.mark.parametrize("f", [np.prod, np.cumprod, lambda x: np.prod(x.reshape(2, -1))])
def test_products_with_zeros(f):
    rows = [[2, 0, 3, 4], [0, 2, 0, 3], [0, 0, 0, 2], [2, 3, 0, 1, 0, 2], [0, 0], []]
    check(weighed(f), *[(np.array(row, float),) for row in rows])


def test_a_product_that_underflows():
    assert compiled(grad(np.prod))(np.array([1e-200, 1e-200])).tolist() == [1e-200, 1e-200]


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, -1, -2, 0.5, 1.5, -0.5])
def test_constant_powers(exponent):
    x = np.array(
        [-1.5, 0, 2] if exponent in range(5) else [-1.5, 2] if exponent % 1 == 0 else [2.0]
    )
    check(weighed(lambda x: [x**exponent, np.float_power(x, exponent)]), (x,))


INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("f", "args", "expected"),
    [
        (np.abs, [0], [0]),
        (np.fabs, [0], [0]),
        (np.sqrt, [0], [INF]),
        (np.copysign, [0, -1], [0, 0]),
        (np.hypot, [0, 0], [0, 0]),
        (np.arctan2, [0, 0], [0, 0]),
        (np.heaviside, [0, 0.5], [0, 1]),
        (np.maximum, [1, 1], [0.5, 0.5]),
        (np.minimum, [INF, INF], [0.5, 0.5]),
        (np.maximum, [NAN, 1], [1, 0]),
        (np.minimum, [1, NAN], [0, 1]),
        (np.fmax, [NAN, 1], [0, 1]),
        (np.fmin, [1, NAN], [1, 0]),
        (np.clip, [1, 1, 2], [0.5, 0.5, 0]),
        (np.clip, [3, 1, 2], [0, 0, 1]),
        (np.clip, [0, 2, 1], [0, 0, 1]),
        (np.power, [0, 0], [0, 0]),
        (np.power, [0, 1], [1, 0]),
        (np.power, [0, 2], [0, 0]),
        (np.power, [-2, 3], [12, NAN]),
        (np.remainder, [1, 0.1], [1, -9]),
        (np.fmod, [-7, 2], [1, 3]),
        (np.max, [[1, 3, 3, 3, 3]], [[0, 0.25, 0.25, 0.25, 0.25]]),
        (np.min, [[1, NAN, 0]], [[0, 1, 0]]),
        (np.median, [[1, NAN, 0]], [[0, 1, 0]]),
        (np.nanmedian, [[1, NAN, 0]], [[0.5, 0, 0.5]]),
        (np.nanmax, [[1, NAN, 0]], [[1, 0, 0]]),
        (lambda x: np.sort(x)[1], [[2, 1, 2]], [[1, 0, 0]]),
        (lambda x: np.maximum.accumulate(x)[-1], [[2, 2, 2]], [[0.25, 0.25, 0.5]]),
        (np.linalg.norm, [[0, 0]], [[0, 0]]),
        (lambda x: np.linalg.norm(x) ** 2, [[0, 0]], [[0, 0]]),
        (lambda x: np.linalg.norm(x, 3), [[0, 0]], [[0, 0]]),
        (lambda x: np.sqrt(x @ x), [[0, 0]], [[0, 0]]),
        (lambda x: np.linalg.norm(x, axis=1).sum(), [[[0, 0], [3, 4]]], [[[0, 0], [0.6, 0.8]]]),
        (np.std, [[1, 1]], [[0, 0]]),
        (np.sinc, [0], [0]),
        # The tails.
        (np.expm1, [-50], [np.exp(-50)]),
        (np.tanh, [30], [4 * np.exp(-60)]),
        (np.tanh, [-1000], [0]),
        (np.arcsinh, [1e200], [1e-200]),
        (np.arccosh, [1e200], [1e-200]),
        (np.arctan2, [1e200, 1e200], [5e-201, -5e-201]),
        (np.logaddexp, [1e17, 1e17], [0.5, 0.5]),
        (np.logaddexp, [0, -700], [1, np.exp(-700)]),
        (np.logaddexp, [INF, 1], [1, 0]),
        (np.logaddexp2, [-INF, -INF], [0.5, 0.5]),
        (special.expit, [50], [np.exp(-50)]),
        (special.log_ndtr, [-1e8], [1e8]),
        (special.log_ndtr, [50], [0]),
        (special.erfcx, [1e8], [-1e-16 / np.sqrt(np.pi)]),
        (special.rgamma, [-3], [-6]),
        (special.xlogy, [0, 0], [-INF, 0]),
        (special.j1, [0], [0.5]),
        (special.i1e, [0], [0.5]),
        (lambda x: special.gammainc(1, x), [0], [1]),
    ],
)
def test_kinks_ties_and_tails(f, args, expected):
    args = [np.array(x, float) for x in args]
    found = compiled(grad(f, places_in(args)))(*args)
    np.testing.assert_allclose(found, expected, 1e-12)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (np.tanh, 0, 0),
        (np.tanh, 1000, 0),
        (np.sinc, 0, -(np.pi**2) / 3),
        (lambda x: np.logaddexp(x, 0), 0, 0.25),
        (lambda x: np.logaddexp(x, 0), -1000, 0),
        (lambda x: x**3 + x * x, 0, 2),
        (special.log_ndtr, -1e6, -1),
        (special.log_ndtr, 50, 0),
    ],
)
def test_second_derivatives_at_awkward_points(f, x, expected):
    np.testing.assert_allclose(compiled(grad(grad(f)))(np.float64(x)), expected, 1e-9)


# Masks.


def spoilt(x):
    """The second item is not finite."""
    x = x.copy()
    x[1] = NAN
    x[1:2].flat[0] = INF
    return x


KEPT = np.array([True, False, True, True])
NAN_SKIPPING = "nansum nanprod nanmax nanmin nanmean nanvar nanstd nancumsum nancumprod"
MATRICES = normal(4, 4, 4) / 4 + 3 * np.eye(4)


@pytest.mark.parametrize(
    ("f", "data"),
    [
        (lambda w, x: np.log(x * x * w * w), normal(4)),
        (lambda w, x: (x @ w - 1) ** 2, normal(4, 4)),
        (lambda w, x: w @ x.T, normal(4, 4)),
        (lambda w, x: np.tanh(np.tanh(x @ np.outer(w, w)) @ np.diag(w)).sum(1), normal(4, 4)),
        (lambda w, x: (np.outer(w, w) @ x).sum((1, 2)), MATRICES),
        (lambda w, x: np.einsum("bij,j->b", x, w), MATRICES),
        (lambda w, x: np.prod(x * w, 1) + np.max(x * w, 1), normal(4, 4)),
        (lambda w, x: np.cumprod(x * w, 1)[:, 2] + np.sort(x * w)[:, 1], normal(4, 4)),
        (lambda w, x: np.correlate(x.ravel(), w)[::4], normal(4, 4)),
        (lambda w, x: np.linalg.solve(x + np.diag(w), w).sum(1), MATRICES),
        (lambda w, x: np.linalg.solve(MATRICES[0] + np.diag(w), x.T).sum(0), normal(4, 4)),
        (lambda w, x: np.linalg.det(x + np.diag(w)), MATRICES),
        (lambda w, x: np.linalg.slogdet(x + np.diag(w))[1], MATRICES),
        (lambda w, x: np.linalg.cholesky(x + np.diag(w * w)).sum((1, 2)), MATRICES),
    ],
)
def test_what_is_not_selected_cannot_spoil_the_gradient(f, data):
    def loss(w, x):
        return np.sum(np.where(KEPT, f(w, x), 0) ** 2)

    for derivative in (grad, hessian):
        g = compiled(derivative(loss))
        np.testing.assert_allclose(g(normal(4), spoilt(data)), g(normal(4), data), equal_nan=False)


@pytest.mark.parametrize("name", NAN_SKIPPING.split())
def test_functions_that_skip_nans(name):
    f, x = getattr(np, name), normal(4, 3)
    x[1, 1] = x[0, 2] = NAN
    check(weighed(lambda x: f(x, 0)), (x,))


def test_a_nan_that_is_selected_shows():
    g = compiled(grad(lambda w, x: np.sum(np.where(~KEPT, x @ w, 0))))
    np.testing.assert_equal(g(normal(2), spoilt(normal(4, 2))), [INF, NAN])


@pytest.mark.parametrize("product", [np.matmul, np.linalg.solve])
def test_an_infinite_slope_before_a_product_is_masked_to_second_order(product):
    def loss(a, w, divisors):
        return np.sum(np.where(KEPT, product(a, w / divisors), 0) ** 2)

    g, args = compiled(hessian(loss, (0, 1))), (MATRICES[0], normal(4, 1))
    for found, expected in zip(
        *(floats_in(g(*args, d)) for d in (1.0 * KEPT, np.ones(4))), strict=True
    ):
        np.testing.assert_allclose(found, expected, equal_nan=False)


def test_entropy_at_zero():
    g = compiled(grad(lambda p: np.sum(np.where(p > 0, p * np.log(p), 0))))
    assert g(np.array([-1.0, 0, 1])).tolist() == [0, 0, 1]


# SciPy.

ONLY_BY_THE_LAST = {"_zeta", "gammainc", "gammaincc", "betainc", "jv", "yv", "iv", "kv", "ive"}
ONLY_BY_THE_LAST |= {"betaincc", "stdtr"}


@pytest.mark.parametrize("name", SPECIAL)
def test_a_special_function(name):
    f = find(name)
    args = [np.array([0.2, 0.45, 0.8]) + (2 - k / 2) * (k < f.nin - 1) for k in range(f.nin)]
    places = (f.nin - 1,) if name in ONLY_BY_THE_LAST else None
    calls = [args]
    if np.isfinite(f(*args[:-1], far := np.array([-2.6, -0.3, 4.2]))).all():
        calls.append([*args[:-1], far])
    check(weighed(f), *calls, places=places)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: special.polygamma(1, x),
        lambda x: special.polygamma(0, x),
        lambda x: special.zeta(2.5, x * x),
        lambda x: 1e3 * special.erfcx(30 + x),
        special.softmax,
        special.log_softmax,
        special.logsumexp,
    ],
)
def test_what_scipy_writes_in_python(f):
    check(weighed(f), (normal(4),), tolerance=1e-5)


def test_a_special_function_in_float32():
    found = compiled(grad(lambda x: special.psi(x) + special.j1(x)))(np.float32(2))
    assert type(found) is np.float32
    assert found == pytest.approx(special.polygamma(1, 2) + special.jvp(1, 2))


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (special.ellipk, "ellipk has no derivative"),
        (lambda x: special.sici(x)[1], "sici has no derivative"),
        (lambda v: special.jv(v, 1.0), "jv has no derivative with respect to operand 0"),
    ],
)
def test_a_missing_rule_is_named(f, message):
    with pytest.raises(TraceError, match=message):
        grad(f)(0.5)


# PythonOps.

svd, eigh = np.linalg.svd, np.linalg.eigh
TALL, WIDE, SQUARE = [(4, 2), (5, 3)], [(2, 2, 4), (2, 3, 5)], [(3, 3), (4, 4)]
CALLS = {
    "erf": (lambda x: math.erf(x[0]) * math.erfc(x[1]), [(2,)]),
    "gamma": (lambda x: [math.gamma(v) + math.lgamma(3 * v) for v in x.tolist()], [(4,)]),
    "fsum": (lambda x: [math.fsum(x), math.fsum([x[0], 1, x[1] * x[0]])], [(2,), (3,)]),
    "dist": (lambda x: [math.dist(x[0], x[1]), math.hypot(x[0, 0], 2, x[1, 1])], [(2, 2), (2, 3)]),
    "median": (lambda x: [np.median(x, (2, 0), keepdims=True), np.median([x, x * x])], WIDE),
    "quantile": (lambda x: np.quantile(x.T, np.array([[0, 0.3], [0.8, 1]]), axis=-1), TALL),
    "nanpercentile": (lambda x: np.nanpercentile(np.where(x > 1, NAN, x), [10, 65], 0), TALL),
    "bincount": (lambda x: np.bincount(np.arange(len(x)) % 2, x, 3), [(4,), (5,)]),
    "eigh": (lambda x: [eigh(x, "U")[1] ** 2, eigh(x).eigenvalues], [(2, 3, 3), (2, 4, 4)]),
    "eigvalsh": (lambda x: np.linalg.eigvalsh(x, UPLO="U"), SQUARE),
    "svd, tall": (lambda x: [y**2 for y in svd(x, full_matrices=False)], TALL),
    "svd, wide": (lambda x: [svd(x).U ** 2, svd(x).Vh[:, :2] ** 2], WIDE),
    "svd, square": (lambda x: svd(x).U @ svd(x).Vh, SQUARE),
    "svd's values": (lambda x: svd(x, compute_uv=False), [(3, 2), (4, 5), (5, 3)]),
    "norm": (lambda x: [np.linalg.norm(x, k, (2, 0)) for k in (2, -2, "nuc")], WIDE),
    "matrix_norm": (lambda x: np.linalg.matrix_norm(x, ord=2, keepdims=True), TALL),
    "pinv": (np.linalg.pinv, WIDE),
    "lstsq": (lambda x: [np.linalg.lstsq(a, np.sin(a[:, 0]))[0] for a in (x, x.T)], TALL),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_python_op(name):
    f, shapes = CALLS[name]
    check(weighed(f), *[(normal(*shape),) for shape in shapes], tolerance=1e-5)


@pytest.mark.parametrize("name", ["gamma", "median", "eigh", "norm", "lstsq"])
def test_a_python_op_on_the_slow_path_and_in_float32(name):
    f, x = weighed(CALLS[name][0]), normal(*CALLS[name][1][0])
    found = grad(lambda x: print(end="") or f(x))(x.astype(np.float32))
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, grad(f)(x), 1e-3, 1e-4)


def test_digamma_is_accurate():
    g = compiled(grad(math.lgamma))
    for x in (1e-9, 0.5, 1.0, 9.99, 1e12, -1e-9, -0.5, -20.25):
        assert g(x) == pytest.approx(special.psi(x), rel=1e-14, abs=1e-14)


def test_repeated_values_give_the_right_answer_or_nan():
    def strain(a):
        return np.sum((np.linalg.eigvalsh(a) - 1) ** 2)

    def logarithm(a):
        values, vectors = eigh(a)
        return (vectors * np.log(values) @ vectors.T)[1, 0]

    q = np.linalg.qr(normal(3, 3)).Q
    for a in (np.eye(3), q * [1, 1, 2] @ q.T):
        expected = np.tril(2 * (a - np.eye(3)) * (2 - np.eye(3)))
        np.testing.assert_allclose(grad(strain)(a), expected, atol=1e-14)
        assert np.isnan(hessian(strain)(a)[1, 0, 1, 0])
        assert np.isnan(grad(logarithm)(a)[1, 0])
    np.testing.assert_allclose(grad(lambda a: np.linalg.norm(a, 2))(np.eye(2)), np.eye(2) / 2)
    assert np.isnan(grad(lambda a: svd(a).U[0, -1])(normal(3, 2))).all()


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: np.quantile(x, 0.3, method="nearest"), "with the method 'nearest'"),
        (lambda x: np.linalg.lstsq(x, x[0])[3].sum(), "but that of its solution"),
        (lambda x: np.linalg.pinv(x, 0.5).sum(), "with `rcond`"),
        (lambda x: np.linalg.pinv(x, hermitian=True).sum(), "with these arguments"),
        (lambda x: np.linalg.eigvalsh(x * 1j).sum(), "complex numbers"),
    ],
)
def test_an_option_with_no_rule_is_named(f, message):
    with pytest.raises(TraceError, match=message):
        grad(f)(normal(3, 3))


# The table of rules.


def test_each_primitive_has_a_rule_or_a_reason():
    def maps_floats(ufunc):
        return any("d" in loop[: ufunc.nin] and "d" in loop[ufunc.nin :] for loop in ufunc.types)

    exempt = {name for names in WITHOUT_A_RULE.values() for name in names.split()}
    exempt |= {name for name, ufunc in UFUNCS.items() if not maps_floats(ufunc)}
    assert OPS.keys() - table.RULES.keys() == exempt


def test_each_rule_was_exercised(exercised, request):
    ran = {item.originalname for item in request.session.items if item.path == request.path}
    if ran != {name for name in globals() if name.startswith("test_")}:
        pytest.skip("it needs the whole file to run")
    assert table.RULES.keys() - exercised - TESTED_ELSEWHERE == set()
