"""`grad` and its kin as people call them: types, containers, guards, composition and errors."""

import inspect
import pickle
import warnings
import weakref
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

from jitinterp import (
    Code,
    FallbackWarning,
    RunError,
    TraceError,
    custom_vjp,
    grad,
    hessian,
    jit,
    parse,
    python_op,
    scan,
    stop_gradient,
    trace,
    value_and_grad,
    vjp,
)
from jitinterp.vm import entry
from oracle import assert_same, normal, python_calls

X, Y = normal(4), normal(4, seed=1)


def cubes(x, scale=1.0):
    return np.sum(x * x * x) * scale


opaque = python_op(cubes)


def twice(g, *args, **kwargs):
    """The result of the call that traces, which the next call must repeat."""
    first = g(*args, **kwargs)
    assert_same(g(*args, **kwargs), first, exact=True)
    assert g.stats.fallbacks == 0
    return first


@pytest.mark.parametrize("x", [2.0, np.float64(2), np.float32(2), np.array(2.0), X.astype("f4")])
def test_a_gradient_has_its_arguments_type(x):
    assert_same(
        twice(grad(cubes), x), np.array(12.0) if type(x) is np.ndarray and not x.ndim else 3 * x * x
    )


def test_a_steady_call_runs_no_python():
    g = value_and_grad(cubes)
    assert_same(twice(g, X), (cubes(X), 3 * X * X))
    assert python_calls(g, X) == []
    assert "Kernels" in g.explain(X)


def test_argnums_and_keywords():
    assert_same(twice(grad(cubes, (1, 0)), X, 2.0), (float(np.sum(X**3)), 6 * X * X))
    assert_same(twice(grad(cubes, -1), X, 2.0), float(np.sum(X**3)))
    assert_same(twice(grad(cubes), X, scale=2), 6 * X * X)


def test_one_array_in_two_places_is_two_variables():
    assert_same(twice(grad(lambda a, b: np.sum(a * b * b)), X, X), X * X)
    assert_same(twice(jit(lambda x: grad(lambda a: np.sum(a * x * x))(x)), X), X * X)


class Pair(NamedTuple):
    left: np.ndarray
    right: float


@dataclass(frozen=True)
class Layer:
    weights: np.ndarray
    extra: dict


def test_containers():
    def loss(p):
        layer, pair = p["layer"], p["rest"][0]
        return np.sum(layer.weights * pair.left) * pair.right + layer.extra["bias"]

    given = {"layer": Layer(X, {"bias": 1.0}), "rest": [Pair(Y, 2.0), None], "unused": (X,)}
    rest = [Pair(2 * X, float(X @ Y)), None]
    expected = {"layer": Layer(2 * Y, {"bias": 1.0}), "rest": rest, "unused": (np.zeros(4),)}
    assert_same(twice(grad(loss), given), expected)


def test_has_aux():
    def f(x):
        return cubes(x), {"doubled": 2 * x, "name": "cubes"}

    aux = {"doubled": 2 * X, "name": "cubes"}
    assert_same(twice(grad(f, has_aux=True), X), (3 * X * X, aux))
    assert_same(twice(value_and_grad(f, has_aux=True), X), ((cubes(X), aux), 3 * X * X))


def test_each_gradient_is_a_new_array():
    g = grad(lambda a, b, c: np.sum((a + b) * Y), (0, 1, 2))
    for _ in range(2):
        a, b, c = g(X, X, X)
        assert_same([a, b, c], [Y, Y, np.zeros(4)])
        a += 1
        c += 1
        assert_same(b, normal(4, seed=1))
        assert_same(Y, b)


def test_a_constant_function_has_a_zero_gradient():
    g = grad(lambda x: x * x if x > 0 else 0)
    assert [g(3.0), g(-3.0)] == [6, 0]


def test_outside_state_is_guarded():
    state = {"scale": 2, "weights": Y.copy()}
    g = grad(lambda x: np.sum(x * state["weights"]) * state["scale"])
    assert_same(twice(g, X), 2 * Y)
    state["weights"][:], state["scale"] = X, 5
    assert_same(twice(g, X), 5 * X)


def test_writes_to_an_argument_happen_once():
    def f(x):
        x *= 3
        return np.sum(x * x)

    g = grad(f)
    for _ in range(2):
        x = X.copy()
        assert_same([g(x), x], [18 * X, 3 * X])


def test_draws_follow_numpys_stream():
    ours, theirs = np.random.default_rng(1), np.random.default_rng(1)
    g = jit(lambda x: 2 * grad(lambda x: np.sum(x * ours.normal(size=4)))(x), strict=True)
    for _ in range(3):
        assert_same(g(X), 2 * theirs.normal(size=4))


def test_they_compose():
    third = grad(grad(grad(jit(np.sin))))
    assert_same(twice(third, 0.3), -float(np.cos(0.3)))
    assert_same(twice(hessian(cubes), X), np.diag(6 * X))
    # Two levels must not mistake each other's variable.
    assert twice(grad(lambda x: x * grad(lambda y: x + y)(1.0)), 1.0) == 1


def test_a_trace_can_branch_on_a_gradient_and_loop_over_one():
    slope = grad(cubes)

    def descend(x):
        step = slope(x)
        x = x - step / 10 if step.sum() > 5 else x + 1
        return scan(lambda x, _: (x - slope(x) / 100, None), x, length=3)[0]

    for x in (X, 3 * X):
        assert_same(twice(jit(descend, strict=True), x), descend(x))


def test_a_gradient_is_a_graph_like_any_other():
    graph = trace(grad(lambda x: cubes(x) * stop_gradient(x[0])), X, dynamic_axes={"x": {0: "n"}})
    assert_same(Code(parse(str(graph)))(Y[:3]), 3 * Y[:3] ** 2 * Y[0])


def test_the_wrapper():
    g = pickle.loads(pickle.dumps(grad(cubes)))
    assert_same(g(X), 3 * X * X)
    assert (g.__name__, inspect.signature(g)) == ("grad(cubes)", inspect.signature(cubes))


def test_an_unselected_branch_contributes_zero():
    p = np.array([-1.0, 0.0, 1.0])
    assert_same(grad(lambda p: np.sum(np.where(p > 0, p * np.log(p), 0)))(p), np.array([0, 0, 1.0]))
    assert_same(grad(lambda x: np.square(np.linalg.norm(x)))(np.zeros(3)), np.zeros(3))


def test_the_functions_errstate_is_not_about_its_gradient():
    with np.errstate(all="raise"):
        assert_same(
            twice(grad(lambda x: np.sum(np.sqrt(x))), np.array([0.0, 4.0])),
            np.array([np.inf, 0.25]),
        )


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: grad(cubes)(3), TypeError, "argument 0 .* of type int"),
        (lambda: grad(cubes)(np.arange(3)), TypeError, "array of int64"),
        (lambda: grad(cubes)(X + 0j), TypeError, "complex128"),
        (lambda: grad(cubes, 1)(X), TypeError, "has 1 positional"),
        (lambda: grad(cubes, (0, -1))(X), TypeError, "twice"),
        (lambda: grad(cubes, 0.5), TypeError, "argnums must be"),
        (lambda: grad(3), TypeError, "takes a function"),
        (lambda: grad(np.sin)(X), TypeError, r"real scalar .* shape \(4,\)"),
        (lambda: grad(np.argmax)(X), TypeError, "real scalar .* int64"),
        (lambda: grad(lambda x: None)(X), TypeError, "NoneType"),
        (lambda: grad(cubes, has_aux=True)(X), TypeError, "needs a pair"),
        (lambda: grad(lambda x: x[7])(X), IndexError, "out of bounds"),
        (lambda: grad(lambda x: np.unwrap(x)[0])(X), TraceError, "test_gradients.py:"),
        (lambda: grad(lambda x: opaque(x))(X), TraceError, r"py:\d+: .*cubes has no"),
    ],
)
def test_errors(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_an_op_with_no_derivative_may_be_off_the_path():
    g = grad(lambda x, y: np.sum(x) * opaque(y) + opaque(stop_gradient(x)))
    assert_same(twice(g, X, Y), np.full(4, cubes(Y)))


# vjp


def waves(x, k, n=2):
    e = np.exp(x * k)
    return {"e": e, "product": e * x, "count": np.sum(x > 0) * n}


def waves_back(x, k, e_bar, product_bar):
    e = np.exp(x * k)
    total = (e_bar + product_bar * x) * e
    return total * k + product_bar * e, float(np.sum(total * x))


@pytest.mark.parametrize("native", [True, False])
def test_a_pullback(native, monkeypatch):
    monkeypatch.setattr(entry, "is_available", entry.is_available if native else lambda: False)
    for n in (4, 4, 5, 6):
        x, y = normal(n), normal(n, seed=1)
        out, pullback = vjp(partial(waves) if native else waves, x, 0.5, 3)
        assert_same(out, waves(x, 0.5, 3))
        found = pullback({"product": y, "e": x, "count": None}, retain_graph=True)
        assert_same(found, (*waves_back(x, 0.5, x, y), None))
        assert_same(
            pullback({"e": y, "product": None, "count": 0}), (*waves_back(x, 0.5, y, 0), None)
        )
        with pytest.raises(RunError, match="retain_graph=True"):
            pullback(out)


def test_later_edits_do_not_reach_a_pullback():
    weights = Y.copy()

    def f(x):
        y = np.exp(x[::-1] * weights)
        return y[:, None], y * x

    for _ in range(2):
        x, weights[:] = X.copy(), Y
        (a, b), pullback = vjp(f, x)
        (expected,) = pullback((np.ones((4, 1)), Y), retain_graph=True)
        x[:] = weights[:] = a[:] = b[:] = np.nan
        assert_same(pullback((np.ones((4, 1)), Y)), (expected,), exact=True)
        assert_same(
            expected, (np.exp(X[::-1] * Y) * Y * (1 + Y * X))[::-1] + Y * np.exp(X[::-1] * Y)
        )


def test_a_pullback_keeps_only_what_it_needs_and_releases_that():
    _, pullback = vjp(lambda x: np.sum(np.exp((x + 1) * 2 - 3) + 4), X)
    (register,) = pullback._kept[0][0]._registers
    kept = weakref.ref(register)
    del register
    assert_same(pullback(1.0), (2 * np.exp(2 * X - 1),))
    assert kept() is None


def test_a_pullback_through_masks_branches_and_loops():
    def f(x):
        y = np.exp(x[x > 0]) if x[0] > 0 else x[x > 0] * 2
        return y * scan(lambda c, a: (c + a, None), 0.0, y)[0]

    for x in (abs(X), X, -X, normal(7), normal(9)):
        (out, pullback), inner = vjp(f, x), np.exp(x) if x[0] > 0 else 2 * x
        slope = np.exp(x) if x[0] > 0 else 2
        assert_same(
            pullback(np.ones_like(out)), (np.where(x > 0, 2 * inner[x > 0].sum() * slope, 0),)
        )


def test_a_new_lambda_each_time_is_traced_once_and_never_stale():
    found = [vjp(lambda x: x * k, X)[1](Y)[0] for k in (1.0, 2.0, 3.0, 4.0)]  # noqa: B023
    assert_same(found, [Y, 2 * Y, 3 * Y, 4 * Y])


def test_a_wrong_cotangent_spends_nothing():
    _, pullback, aux = vjp(lambda x: ((x * 2, x), "aux"), X, has_aux=True)
    for bad, error in [(Y, TypeError), ((Y, Y[:2]), ValueError), ((Y, Y * 1j), TypeError)]:
        with pytest.raises(error, match="cotangent"):
            pullback(bad)
    assert_same((pullback((Y, [1, 1, 1, 1])), aux), ((2 * Y + 1,), "aux"))


def test_vjp_inside_jit_and_grad():
    def f(x):
        out, pullback = vjp(lambda a: scan(lambda c, r: (c, np.sin(r)), 0.0, a)[1], x)
        return np.sum(pullback(out, retain_graph=True)[0] + pullback(x)[0])

    assert_same(twice(jit(f, strict=True), X), np.sum((np.sin(X) + X) * np.cos(X)))
    assert_same(twice(grad(f), X), np.cos(2 * X) + np.cos(X) - X * np.sin(X))


# custom_vjp and stop_gradient


@custom_vjp
def softplus(x):
    return np.log(1 + np.exp(x))


softplus.defvjp(lambda x: (softplus(x), x), lambda x, g: (g / (1 + np.exp(-x)),))


def test_a_custom_rule():
    assert_same([softplus(X), jit(softplus, strict=True)(X)], [np.log(1 + np.exp(X))] * 2)
    assert softplus.__name__ == "softplus"
    assert twice(grad(softplus), 1000.0) == 1
    assert twice(grad(grad(softplus)), 0.0) == 0.25
    assert_same(vjp(softplus, X)[1](Y), (Y / (1 + np.exp(-X)),))
    in_a_loop = grad(lambda x: scan(lambda c, a: (c + softplus(a), None), 0.0, x)[0])
    assert_same(twice(in_a_loop, X), 1 / (1 + np.exp(-X)))


def test_a_custom_rule_with_options_and_containers():
    @partial(custom_vjp, nondiff_argnums=(0,))
    def limited(limit, pair, count):
        return pair[0] * count, pair[1]

    g = grad(lambda x, y: np.sum(limited(0.5, [x, y], 3)[0] * Y), (0, 1))
    with pytest.raises(TypeError, match="defvjp"):
        g(X, X)
    limited.defvjp(
        lambda *a: (limited(*a), None), lambda k, _, g: ([np.clip(g[0], -k, k), None], None)
    )
    assert_same(g(X, X), (np.clip(Y, -0.5, 0.5), np.zeros(4)))
    limited.defvjp(limited.fwd, lambda k, _, g: ([g[0] * k, g[0]], None))
    assert_same(g(X, X), (Y / 2, Y))


def test_a_custom_rule_around_a_python_op_and_inside_the_function():
    def f(x):
        wrapped = custom_vjp(opaque)
        wrapped.defvjp(lambda a: (opaque(a), a), lambda a, g: (g * a if a[0] > 0 else -g * a,))
        return wrapped(x) * 2

    for x in (abs(X), -abs(X)):
        assert_same(twice(grad(f), x), 2 * abs(X))
        assert_same(vjp(f, x)[1](1.0), (2 * abs(X),))


def test_a_custom_rule_hides_no_variable():
    def f(x):
        scaled = custom_vjp(lambda a: a * x)
        scaled.defvjp(lambda a: (a * x, None), lambda _, g: (g,))
        return scaled(x * 2)

    with pytest.raises(TraceError, match="does not take as an argument"):
        grad(f)(1.0)


def test_a_wrong_custom_rule():
    doubled = custom_vjp(lambda x: 2 * x)
    doubled.defvjp(lambda x: (2 * x, None), lambda _, g: (g[:2],))
    with pytest.raises(ValueError, match=r"shape \(2,\) for an argument of \(4,\)"):
        grad(lambda x: doubled(x).sum())(X)


def test_stop_gradient():
    assert stop_gradient(X) is X
    assert_same(twice(grad(lambda x: np.sum(x * stop_gradient({"x": x})["x"])), X), X)
    assert twice(grad(grad(lambda x: x * x * stop_gradient(x))), 3.0) == 6


def quietly(g, *args):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FallbackWarning)
        return g(*args)


def slow(f):
    return lambda *args: print(end="") or f(*args)


BOTH_PATHS = pytest.mark.parametrize("path", [lambda f: f, slow], ids=["compiled", "slow"])


@BOTH_PATHS
def test_stop_gradient_shares_its_arguments_memory(path):
    def f(x):
        y = x * 1
        held = stop_gradient(y)
        y *= 2
        held[0] = 0
        return held @ x + y.sum()

    value, gradient = quietly(value_and_grad(path(f)), X)
    assert value == pytest.approx(f(X))
    np.testing.assert_allclose(gradient, [0, *(2 * X[1:] + 2)])


@BOTH_PATHS
def test_a_later_write_does_not_reach_a_residual(path):
    square = custom_vjp(lambda x: x * x)
    square.defvjp(lambda x: (x * x, {"x": x}), lambda kept, g: (2 * kept["x"] * g,))

    def f(x):
        y = x * 1
        total = square(y).sum()
        y[:] = 0
        return total

    assert_same(quietly(vjp, path(f), X)[1](1.0), (2 * X,))


# Effects on arguments


def doubling(a, b):
    a *= 2
    return a @ b


@BOTH_PATHS
@pytest.mark.parametrize("argnums", [0, 1, (0, 1)])
def test_a_write_that_an_alias_would_miss_raises(path, argnums):
    g = grad(path(doubling), argnums)
    quietly(g, X.copy(), Y)
    for alias in (lambda x: x, lambda x: x[::-1]):
        with pytest.raises(TraceError, match="shares its memory"):
            quietly(g, x := X.copy(), alias(x))


def test_the_backward_pass_does_not_see_a_write_to_an_overlapping_constant():
    def f(w, data, scratch):
        total = np.sum(np.sin(w) * data)
        scratch[:] = 0
        return total

    g = grad(f)
    g(X, Y, Y.copy())
    np.testing.assert_allclose(quietly(g, X, y := Y.copy(), y[::-1]), np.cos(X) * Y)
    assert not y.any()


def test_parts_of_one_array_may_be_written_and_read():
    def f(x):
        return grad(doubling)(x[:2], x[2:]), grad(doubling, (0, 1))(x[:2], x[2:])[0]

    assert_same(jit(f, strict=True)(x := X.copy()), (2 * X[2:], 2 * X[2:]))
    assert_same(x, X * [4, 4, 1, 1])


def test_writes_stand_when_the_function_raises():
    def f(x):
        x *= 2
        raise KeyError("late")

    with pytest.raises(KeyError, match="late"):
        quietly(grad(f), x := X.copy())
    assert_same(x, 2 * X)


def test_changes_to_containers_reach_the_caller():
    @dataclass
    class Layer:
        w: float

    def f(p):
        p["layer"].w *= 2
        p["layer"].seen = True
        p["items"].append(p.pop("x"))
        del p["items"][0]
        return p["layer"].w * p["items"][-1].sum()

    p = {"layer": Layer(3.0), "items": [1.0, 2.0], "x": X}
    found = quietly(grad(f), p)
    assert vars(found["layer"]) == {"w": pytest.approx(2 * X.sum())}
    assert found["items"] == [0, 0]
    assert_same(found["x"], np.full(4, 6.0))
    assert vars(p["layer"]) == {"w": 6, "seen": True}
    assert list(p) == ["layer", "items"]
    assert p["items"][0] == 2
    assert p["items"][1] is X


def test_containers_that_real_code_has_only_seen_keep_their_items():
    @dataclass
    class Layer:
        w: np.ndarray
        rest: tuple

    def items(p):
        return [*p.values(), *p["list"], *vars(p["layer"]).values()]

    p = {"pair": (X, [Y]), "list": [X, 2.0, {"y": Y}], "layer": Layer(X, (Y, 1.5)), "none": None}
    before = items(p)
    found = quietly(grad(lambda p: print(p) or p["layer"].w @ p["list"][2]["y"]), p)
    assert_same(found["layer"].w, Y)
    assert all(a is b for a, b in zip(items(p), before, strict=True))
