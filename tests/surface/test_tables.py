"""pandas columns, memory maps and the fields of structured arrays."""

import numpy as np
import pandas as pd
import pytest

from jitinterp import TraceError, grad, jit
from oracle import assert_same


def table(rows=5):
    a = np.arange(1.0, rows + 1)
    columns = {
        "a": a,
        "b": a[::-1] * 2,
        "f": a.astype("f4"),
        "i": np.arange(rows),
        "s": ["x"] * rows,
    }
    return pd.DataFrame(columns, index=np.arange(rows) * 3)


def same(got, want):
    if isinstance(want, pd.Series):
        return pd.testing.assert_series_equal(got, want, rtol=1e-6)
    assert_same(got, want)
    assert not isinstance(want, np.ndarray) or got.flags.writeable == want.flags.writeable


@pytest.mark.parametrize(
    "f",
    [
        lambda t: np.log(t["a"] / 100) + 17.6 * t["b"] / (243 + t.b),
        lambda t: t["a"] * t["a"] - 1,
        lambda t: np.float64(2) * t["f"] + t["f"] ** np.float64(2),
        lambda t: -abs(t["i"] - 2) / 0 + np.ones(len(t)),
        lambda t: (t["a"] > 2) & ~(t["b"] == 4),
        lambda t: np.maximum(t["i"], 2) * np.int8(100),
        lambda t: t["a"].to_numpy() @ t["i"].values + np.asarray(t["f"]),
        lambda t: (t["a"] + 1).to_numpy(),
        lambda t: t["i"].to_numpy(dtype=float),
        lambda t: t["a"],
    ],
)
def test_series_compile(f):
    g = jit(f, strict=True)
    for rows in (5, 5, 7, 9):
        same(g(table(rows)), f(table(rows)))
    assert g.stats.traces <= 3 and not g.stats.fallbacks


@pytest.mark.parametrize(
    "f",
    [
        lambda t: t["i"] // 0,
        lambda t: (t["a"] * np.nan + 1).sum(),
        lambda t: t["s"] + "y",
        lambda t: t[t["a"] * 2 > 4]["b"] * 2 + 1,
        lambda t: t["a"] + t["b"].iloc[::-1] * 2,
        lambda t: t["a"].astype("Float64") * 2,
        lambda t: t.query("a > 2")["a"].to_numpy() * 2 + 1,
    ],
)
def test_the_rest_is_left_to_pandas(f):
    g = jit(f)
    for _ in range(3):
        same(g(table()), f(table()))
    with pytest.raises(TraceError):
        jit(f, strict=True)(table())


def test_later_series_may_differ():
    g, t = jit(lambda a, b: a * 2 + b), table()
    noted = t["a"].copy()
    noted.attrs["unit"] = "m"
    for a, b in [(t.a, t.b), (t.a, t.b.iloc[::-1]), (t.a, t.a), (noted, t.b), (t.a, t.i), (t.a, 1)]:
        same(got := g(a, b), want := a * 2 + b)
        assert got.attrs == want.attrs
    with pytest.raises(KeyError):
        column = jit(lambda t: t["a"] + 1)
        column(t), column(t[["b"]])


def test_a_series_is_no_truth_value_and_each_read_is_its_own():
    with pytest.raises(ValueError, match="ambiguous"):
        jit(lambda t: (t["a"] > 1) and (t["a"] < 3))(table())
    a, b = jit(lambda t: (t["a"], t["a"]), strict=True)(table())
    assert a is not b


def test_a_gradient_reads_columns():
    t = table()
    g = grad(lambda w: np.sum((w * t["a"].to_numpy() - t["b"].values) ** 2))
    for _ in range(2):
        assert g(1.0) == 2 * ((t.a - t.b) * t.a).sum()
        t["a"] = t["a"] + 1
    assert (g.stats.traces, g.stats.fallbacks) == (1, 0)


def mapped(path):
    array = np.memmap(path, float, "w+", shape=(40, 3))
    array[:] = np.arange(120).reshape(40, 3)
    return array


def fills(m):
    m[0] = m[1] * 2
    m[2:, 0] += 1
    for i in range(1, len(m)):
        m[i, 1] += m[i - 1, 1]


@pytest.mark.parametrize(
    "f",
    [
        lambda m: np.sqrt(m) * m[0] + m.shape[0],
        lambda m: (m.sum(), m[1:].mean(axis=0), np.max(m, axis=1, keepdims=True)),
        lambda m: (m[1:, 0], m[3][1], m[[0, 2]], m[m > 5], np.asarray(m), m @ np.ones(3)),
        fills,
    ],
)
def test_memory_maps_compile(f, tmp_path):
    g, mine, theirs = jit(f, strict=True), mapped(tmp_path / "a"), mapped(tmp_path / "b")
    for _ in range(2):
        assert_same((g(mine), mine), (f(theirs), theirs))


def moves(p):
    p["x"] += 0.5 * p["v"]
    p["v"] = -p["v"]
    return p["x"][: len(p) - 1]


@pytest.mark.parametrize("align", [True, False])
def test_fields_compile(align):
    kind = np.dtype([("id", "i4"), ("x", "f8"), ("v", "f8")], align=align)
    mine = np.array([(k, k / 2, 1) for k in range(5)], kind)
    theirs = mine.copy()
    reads = jit(lambda p: np.where(p["id"] > 1, p["x"] * 2, p["v"][0] + p["x"][::-1]), strict=True)
    writes = jit(moves, strict=align)
    for _ in range(3):
        assert_same(writes(mine), moves(theirs))
        assert mine.tolist() == theirs.tolist()
        assert_same(reads(mine), reads.__wrapped__(theirs))
