"""Every supported function, against NumPy."""

import copy
import runpy
from pathlib import Path

import numpy as np
import pytest

from function_cases import CASES, Source, public
from jitinterp import GraphError, jit, parse
from jitinterp.ops import UFUNCS
from jitinterp.tracing.recording.rules import METHODS, RULES
from jitinterp.vm import entry
from oracle import assert_same, check, normal, python_calls

LISTING = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "list_functions.py"))
Way = LISTING["Way"]
ALIASES = {"np.amax", "np.amin", "np.around", "np.asanyarray", "np.degrees", "np.radians"}

# NumPy warns of all-NaN slices and the like, and jit falls back where it meets an error.
pytestmark = pytest.mark.filterwarnings("ignore")
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@pytest.fixture(scope="module")
def ways():
    return LISTING["ways"]()


def outcome(f, args):
    """The result and the arguments afterwards, or the class of the exception."""
    args = copy.deepcopy(args)
    try:
        return [f(*args), args]
    except Exception as error:
        return type(error)


@every_case
def test_it_compiles_and_serves_other_values_and_sizes(case, ways):
    sources = [Source(4, 0), Source(4, 1), Source(5, 2), Source(7, 3)]
    calls = [case.arguments(source) for source in sources]
    g = check(case.function, *calls, fuse=False)
    if ways[case.name] is not Way.PYTHON:
        assert python_calls(g, *calls[-1]) == []


@every_case
def test_awkward_arguments_get_what_numpy_gives(case, ways):
    """The first call is an ordinary one, so that the others meet a trace that is not their own."""
    if ways[case.name] is Way.PYTHON:
        return
    g = jit(case.function, fuse=False)
    sources = [Source(), *(Source(seed=seed, awkward=True) for seed in range(6))]
    sources += [Source(n) for n in (6, 2, 1, 0)]
    sources += [Source(dtype=dtype) for dtype in (np.float32, np.int8, np.complex128)]
    for source in sources:
        args = case.arguments(source)
        assert_same(outcome(g, args), outcome(case.function, args))


@every_case
def test_the_reference_loop_agrees(case, monkeypatch):
    monkeypatch.setattr(entry, "is_available", lambda: False)
    check(case.function, case.arguments(), case.arguments(Source(5, 1)))


@pytest.mark.parametrize(
    "name", ["np.linspace", "np.interp", "np.nanstd", "np.gradient", "np.cross", "np.triu"]
)
def test_a_composite_fuses(name):
    case = next(case for case in CASES if case.name == name)
    check(case.function, case.arguments(), case.arguments(Source(seed=1)))


def test_every_rule_has_a_row():
    names = {case.name for case in CASES}
    covered = {id(public(name)) for name in names if not name.startswith("ndarray.")}
    covered |= {id(METHODS[method]) for method in METHODS if f"ndarray.{method}" in names}
    covered.add(id(UFUNCS["clip"]))  # which is private, and which `np.clip` calls
    missing = [
        rule.name
        for key, rule in RULES.items()
        if key not in covered
        and rule.name not in names
        and (rule.name.startswith("np.") or (rule.name.startswith("math.") and rule.record))
    ]
    assert missing == []


def test_the_breadth(ways):
    """Methods, `math`, scalar types and aliases are left out of the count."""
    names = [name for name in ways.keys() - ALIASES if name.startswith("np.")]
    names = [name for name in names if not isinstance(public(name), type)]
    assert len(names) >= 300
    assert sum(ways[name] is not Way.PYTHON for name in names) >= 200


def test_the_page_is_current(ways):
    committed = LISTING["PAGE"].read_text("utf-8")
    assert committed == LISTING["page"](ways), "run tools/list_functions.py"


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * np.arange(len(x)),
        lambda x: np.linspace(0, 1, len(x)) @ x,
        lambda x: np.roll(x, 1) - np.roll(x, -1) + np.pad(x, 1, "edge")[2:],
        lambda x: np.trace(np.diag(x) + np.eye(len(x))),
        lambda x: np.tile(x, 2) + np.repeat(np.sort(x).cumsum(), 2),
        lambda x: np.einsum("i,j,j", x, x, np.gradient(x)),
        lambda x: np.cumsum(np.sort(x[x > -1])).argmax(),
    ],
)
def test_one_trace_serves_every_size(f):
    g = check(f, *[(normal(n),) for n in range(5, 15)], fuse=False)
    assert g.stats.traces <= 2


@pytest.mark.parametrize(
    "f",
    [
        lambda x, k: np.roll(x, k),
        lambda x, k: np.arange(3, k, -1),
        lambda x, k: np.linspace(0, 1, k),
        lambda x, k: np.diag(np.outer(x, x), k),
        lambda x, k: np.tile(x, k),
        lambda x, k: np.pad(x, k, "reflect"),
        lambda x, k: np.insert(x, k, 0.5),
        lambda x, k: np.delete(x, k),
        lambda x, k: np.take(x, k, mode="wrap"),
        lambda x, k: np.max(x[x > k], initial=0),
        lambda x, k: np.convolve(x, x[x > k]),
        lambda x, k: np.outer(x, x)[:k].T.ravel("A"),
    ],
)
def test_an_int_that_changes(f):
    g = jit(f, fuse=False)
    for n, k in [(4, 2), (5, 1), (6, 3), (6, 0), (4, -1), (7, -9), (3, 11), (1, 1), (0, 1)]:
        assert_same(outcome(g, (normal(n), k)), outcome(f, (normal(n), k)))


def test_ravel_gives_a_view_just_where_numpy_does():
    a = np.ones((5, 4))
    inside, outside = jit(lambda a, m, n: a[:m, :n].ravel()), jit(lambda a: a.ravel())
    for m, n in [(2, 2), (3, 3), (3, 4), (3, 3), (1, 3), (4, 2), (2, 4)]:
        is_view = np.shares_memory(a[:m, :n].ravel(), a)
        assert np.shares_memory(inside(a, m, n), a) == is_view
        assert np.shares_memory(outside(a[:m, :n]), a) == is_view


def write_to_a_diagonal(a):
    np.einsum("ii->i", a)[...] = 0


@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.nan_to_num(a, copy=False),
        lambda a: np.median(a, overwrite_input=True),
        lambda a: np.put(a, [0, 1, 2], [7.0, 8.0]),
        lambda a: np.put(a, [0, 99], 5.0),
        lambda a: np.putmask(a, a > 0, [1.0, 2.0]),
        lambda a: np.diag(a).fill(0),
        lambda a: np.pad(a, 5, "reflect"),
        lambda a: np.interp(0.3, a[0], a[1]),
        lambda a: np.linalg.inv(a * 0),
        lambda a: np.linalg.cholesky(-np.eye(3) * a[0, 0] ** 2),
        lambda a: np.delete(a, [0, 2], 0),
        write_to_a_diagonal,
    ],
)
def test_calls_that_the_rules_leave_to_numpy(f):
    a = normal(3, 3)
    a[2, 2] = np.nan
    g = jit(f, fuse=False)
    for _ in range(2):
        assert_same(outcome(g, (a,)), outcome(f, (a,)))


@pytest.mark.parametrize(
    ("f", "good", "bad", "error"),
    [
        (np.linalg.cholesky, np.eye(2), -np.eye(2), np.linalg.LinAlgError),
        (np.linalg.inv, np.eye(2), np.ones((2, 2)), np.linalg.LinAlgError),
        (np.nanargmax, np.ones(2), np.full(2, np.nan), ValueError),
        (lambda w: np.average(w, weights=w), np.ones(2), np.zeros(2), ZeroDivisionError),
        (lambda i: np.repeat(i, i), np.array([2, 1]), np.array([2, -1]), ValueError),
        (lambda i: np.choose(i, [1, 2]), np.array([0, 1]), np.array([0, 2]), ValueError),
        (lambda x: x[x > 0].argmax(), np.ones(2), -np.ones(2), ValueError),
    ],
)
def test_an_unused_result_still_raises(f, good, bad, error):
    g = jit(lambda x: [f(x), x][1], strict=True, fuse=False)
    g(good)
    with pytest.raises(error):
        g(bad)


@pytest.mark.parametrize(
    "line",
    [
        "i64[3] = iota(size=None)",
        'f64[2, 3] = accumulate(%x, combine="less", axis=0)',
        'f64[2, 3] = accumulate(%x, combine="system", axis=0)',
        "i64[3] = argmax(%x, axis=2)",
        "f64[2, 3] = sort(%x, axis=0, stable=1)",
        "i64[2, 3] = searchsorted(%x, %x, right=True)",
        "f64[2] = diagonal(%x)",
        "f64[] = det(%x)",
        'f64[2] = correlate(%x, %x, mode="same")',
        "f64[2, 3] = cholesky(%x, upper=False)",
    ],
)
def test_the_primitives_check_their_operands_and_attributes(line):
    with pytest.raises(GraphError, match=line.split(" = ")[1].partition("(")[0]):
        parse(f"graph g {{ stage(%x: f64[2, 3]) {{ %y: {line} return(%y) }} }}")
