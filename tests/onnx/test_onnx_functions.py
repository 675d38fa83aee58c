"""Every supported function and every op, in onnxruntime."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from function_cases import CASES, Source
from jitinterp import GraphBuilder, GraphError, trace
from jitinterp.ops import OPS, UFUNCS
from jitinterp_ir.types import DTYPES
from onnx_helpers import assert_close, inputs_of, numpy_outputs, runner

LISTING = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "list_exports.py"))
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def reasons():
    return {case: LISTING["reason_of"](case) for case in CASES}


def arguments(case, dtype, **options):
    """Some of the table's makers give float64 whatever the source's dtype."""
    args = case.arguments(Source(dtype=dtype, **options))
    return [x.astype(dtype) if getattr(x, "dtype", None) == np.float64 else x for x in args]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_row_matches_numpy(case, reasons):
    if reasons[case]:
        return
    for dtype in (np.float64, np.float32):
        first = arguments(case, dtype=dtype)
        graph = trace(case.function, *first)
        run = runner(graph)
        assert_close(run(*inputs_of(first)), numpy_outputs(case.function, graph, first), dtype)
        for seed in range(1, 6):
            args = arguments(case, seed=seed, dtype=dtype, awkward=seed > 1)
            if [x for x in args if type(x) is int] != [x for x in first if type(x) is int]:
                continue  # an int is a constant of the graph
            if seed > 1 and case.name in UNSPECIFIED:
                continue
            try:
                want = numpy_outputs(case.function, graph, args)
            except (ValueError, ZeroDivisionError):
                with pytest.raises(Exception, match="holds only if"):
                    run(*inputs_of(args))
                continue
            try:
                got = run(*inputs_of(args))
            except Exception as error:  # some ops refuse a NaN
                assert seed > 1 and (" ascend)" in str(error) or "sign of a NaN" in str(error))
                continue
            assert_close(got, want, dtype)


# The order of ties in NumPy's default sort, and what LAPACK makes of infinities, vary by CPU.
UNSPECIFIED = {"np.argsort", "ndarray.argsort"} | {
    f"np.linalg.{name}"
    for name in "solve inv det slogdet cholesky matrix_power tensorinv tensorsolve".split()  # noqa: SIM905
}


def test_the_share_and_the_page(reasons):
    refused = {case.name: reason for case, reason in reasons.items() if reason}
    assert len(refused) <= 0.15 * len({case.name for case in CASES})
    committed = LISTING["PAGE"].read_text("utf-8")
    assert committed == LISTING["page"](refused), "run tools/list_exports.py"


def test_each_op_has_a_form_or_a_reason():
    from jitinterp.onnx import model, table  # noqa: F401

    assert table.FORMS.keys() | table.EXEMPT.keys() == OPS.keys()


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, info.tiny, 0.1, 0.5, 1, 2, 3, 7.5, info.max, np.inf]
        return np.array([*sizes, *(-float(x) for x in sizes), np.nan], dtype)
    info = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 39, 63, 64, 65, -1, -2, -7, info.min, info.min + 1, info.max]
    return np.array([x for x in values if x >= info.min], dtype)


def ulps(got, want):
    """The largest error against a wider result. Anything but a finite number must be equal."""
    rounded = want.astype(got.dtype)
    errors = abs(got - want) / np.spacing(np.minimum(abs(rounded), np.finfo(got.dtype).max / 2))
    errors[(got == rounded) | (np.isnan(got) & np.isnan(want))] = 0
    return np.nan_to_num(errors, nan=np.inf).max()


@pytest.mark.parametrize("dtype", [d for d in DTYPES.values() if d.kind != "c"], ids=str)
def test_ufuncs_on_edge_values(dtype):
    x, y = (grid.ravel() for grid in np.meshgrid(*[edge_values(dtype)] * 2))
    counts = np.resize(np.array([0, 1, -1, 5, 1030, -1074, 2000, -(2**31)], np.int32), len(x))
    arrays = {"x": x, "y": y, "z": x[::-1], "k": counts, "p": np.maximum(y, dtype.type(0))}
    arrays["s"] = np.where(y == y, y, dtype.type(1))
    b = GraphBuilder()
    values = {key: b.input(key, array.dtype, array.shape) for key, array in arrays.items()}
    expected = []
    for name, ufunc in UFUNCS.items():
        keys = {"ldexp": "xk", "power": "xy" if dtype.kind == "f" else "xp"}.get(name, "xyz")
        keys = {"signbit": "s", "copysign": "xs"}.get(name, keys)[: ufunc.nin]
        try:
            b.output(*b.node(name, *(values[key] for key in keys)))
        except GraphError:
            continue
        results = ufunc(*(arrays[key] for key in keys))
        expected += [(name, part) for part in (results if ufunc.nout > 1 else [results])]
    wrong = []
    for (name, want), got in zip(expected, runner(b.build())(*arrays.values()), strict=True):
        assert got.dtype == want.dtype
        if name == "reciprocal" and dtype.kind != "f":  # C leaves 1 / 0 undefined
            got, want = got[x != 0], want[x != 0]
        if want.dtype.kind != "f":
            is_right = (got == want).all()
        else:
            zeros = (want == 0) & (name not in ("maximum", "minimum", "fmax", "fmin", "clip"))
            if name == "tanh" and dtype == np.float32:  # see the next test
                got = np.where((abs(x) < 1e-36) & (abs(got - want) < 1e-42) & (x != 0), want, got)
            is_right = ulps(got, want) <= 4 and (np.signbit(got) == np.signbit(want))[zeros].all()
        wrong += [] if is_right else [name]
    assert wrong == []


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_elementary_functions_over_their_range(dtype):
    from elementary_cases import UFUNCS, arguments, ulp_errors

    worst = {}
    for name, ufunc in UFUNCS.items():
        operands = arguments(name, dtype, 30)
        (got,) = runner(trace(lambda *args, f=ufunc: f(*args), *operands))(*operands)
        errors = ulp_errors(name, operands, got)
        if name == "tanh" and dtype is np.float32:  # the runtime's products become subnormal
            is_tiny = abs(operands[0]) < 1e-36
            np.testing.assert_allclose(got[is_tiny], operands[0][is_tiny], 0, 1e-42)
            errors = errors[~is_tiny]
        worst[name] = errors.max()
    limits = {"tanh": 6 if dtype is np.float32 else 8}
    assert {name: error for name, error in worst.items() if error > limits.get(name, 4)} == {}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_tails_of_the_normal_distribution(dtype):
    mpmath, special = pytest.importorskip("mpmath"), pytest.importorskip("scipy.special")
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-size, size, 300) for size in (1e-3, 2, 10, 39)]).astype(dtype)
    edges = edge_values(np.dtype(dtype))
    for ufunc, true in [(special.ndtr, mpmath.ncdf), (special.erfc, mpmath.erfc)]:
        run = runner(trace(lambda x, f=ufunc: f(x), x, dynamic_axes={"x": {0: "n"}}))
        with mpmath.workprec(100):
            want = np.array([float(true(item)) for item in x.tolist()])
        assert ulps(run(x)[0], want) <= (6 if dtype is np.float64 else 1)
        np.testing.assert_allclose(run(edges)[0], ufunc(edges), 1e-6, strict=True)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_tanh_stays_within_one(dtype):
    x = np.linspace(-30, 30, 60001, dtype=dtype)
    (y,) = runner(trace(np.tanh, x))(x)
    assert (y.min(), y.max(), y[0], y[-1]) == (-1, 1, -1, 1)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_activations_keep_nans_and_signs(dtype):
    """A runtime has other code for a constant operand, and for an op that follows a product."""

    def f(x, nan):
        y = x[:, None] @ np.ones((1, 1), dtype) + np.zeros(1, dtype)
        extremes = [
            g(*pair) for g in (np.maximum, np.minimum) for pair in [(y, 0), (0, y), (x, nan)]
        ]
        return np.where(x > 0, x, x / 8), np.where(x > -1, x, x / 8), np.clip(x, 0, 6), *extremes

    args = np.tile(edge_values(np.dtype(dtype)), 3), np.array(np.nan, dtype)
    got, want = runner(trace(f, *args))(*args), f(*args)
    np.testing.assert_equal(got, list(want))
    assert (np.signbit(got[:2]) == np.signbit(want[:2])).all()


def test_exact_cases_are_exact():
    def f(k):
        return np.log10(10.0**k), np.log2(np.exp2(k)), np.cbrt(k * k * k), np.hypot(3 * k, 4 * k)

    k = np.arange(23.0)
    np.testing.assert_array_equal(runner(trace(f, k))(k), [k, k, k, 5 * k])


@pytest.mark.parametrize("f", [np.signbit, lambda x: np.copysign(2.0, x)])
def test_the_sign_of_a_nan_is_an_error(f):
    run = runner(trace(f, np.ones(2)))
    assert run(np.array([-0.0, 1]))[0].tolist() == f(np.array([-0.0, 1])).tolist()
    with pytest.raises(Exception, match="sign of a NaN"):
        run(np.array([-np.nan, 1]))
