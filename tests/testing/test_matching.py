"""`jitinterp.testing.assert_matches_numpy`."""

from types import SimpleNamespace

import numpy as np
import pytest

from jitinterp import jit
from jitinterp.testing import assert_matches_numpy, matching
from oracle import normal


@pytest.fixture
def report(monkeypatch):
    """The message for a compiler that turns `f` into `wrong`."""

    def report(f, wrong, *args, **options):
        def planted(function, **_):
            def call(*args, **kwargs):
                return wrong(*args, **kwargs)

            call.stats = SimpleNamespace(calls=1, traces=1, fallbacks=0)
            return call

        monkeypatch.setattr(matching, "jit", planted)
        with pytest.raises(AssertionError) as caught:
            assert_matches_numpy(f, *args, **options)
        return str(caught.value)

    return report


def test_rounding_and_cancellation_in_kernels_are_no_difference():
    assert_matches_numpy(jit(lambda x: (np.tanh(x) - x).sum()), normal(50, dtype="f4"), cases=12)


def test_writes_errors_and_nested_arguments_match_and_the_callers_arrays_are_kept():
    def f(x, parts, *, by):
        x[parts["at"]] += 1 / by
        parts["box"].y[...] = 0
        return x[1:], {"top": x.max()}

    x, box = normal(4, 3), SimpleNamespace(y=np.ones(2))
    assert_matches_numpy(f, x, {"at": np.arange(2), "box": box}, kwargs={"by": 2.0}, fuse=False)
    assert np.array_equal(x, normal(4, 3)) and box.y.all()


def test_variations_keep_equal_sizes_and_reach_awkward_cases(report):
    seen = []

    def spy(a, b, c):
        seen.append((a, b, c))
        return len(seen) > 150

    report(lambda a, b, c: False, spy, x := normal(4, 3), normal(3, 1), x, cases=80)
    assert all(a is c and b.shape == (a.shape[1], 1) for a, b, c in seen)
    arrays = [a for a, _, _ in seen[:150]]
    assert {0, 1, 17} <= {len(a) for a in arrays}
    assert any(np.isnan(a).any() for a in arrays) and any(np.isinf(a).any() for a in arrays)
    assert any(a.strides[0] < 0 for a in arrays) and any(np.isfortran(a) for a in arrays)


def test_a_planted_difference_is_shrunk_and_repeats(report):
    messages = {report(np.maximum, np.fmax, normal(6, 7), np.abs(normal(7))) for _ in range(2)}
    (message,) = messages
    assert "result at [0, 0] differs\n  jit:   0.0\n  NumPy: nan" in message
    assert message.endswith(
        (
            "args[0] = array([[nan]])\n  args[1] = array([0.])",
            "args[0] = array([[0.]])\n  args[1] = array([nan])",
        )
    )


@pytest.mark.parametrize(
    ("f", "wrong", "words"),
    [
        (lambda x: x.sum(), lambda x: np.asarray(x.sum()), "the type of result"),
        (lambda x: x + 1, lambda x: (x + 1).astype("f4"), "the dtype of result"),
        (lambda x: x + 1, lambda x: (x + 1)[None], "the shape of result"),
        (lambda x: x * 2, lambda x: x * 2.000000001, "result at [0, 0]"),
        (lambda x: [x], lambda x: (x,), "the form of result"),
        (lambda x: x.T, lambda x: x.T.copy(), "what result is a view of"),
        (lambda x: x.fill(1), lambda x: None, "args[0] after the call at [0, 0]"),
        (np.max, lambda x: x.max(initial=-np.inf), "NumPy: raises ValueError"),
        (lambda x: x.flatten(), lambda x: x.flatten("A"), "is Fortran order"),
    ],
)
def test_each_kind_of_difference_is_named(report, f, wrong, words):
    assert words in report(f, wrong, normal(3, 4))


def test_special_values_can_be_left_out():
    def f(x):
        seen.append(np.isfinite(x).all())

    seen = []
    assert_matches_numpy(f, normal(5), special_values=False)
    assert seen and all(seen)


def test_a_function_that_never_compiles_is_an_error():
    with pytest.raises(AssertionError, match=r"no call of .* was compiled.*TraceError"):
        assert_matches_numpy(lambda x: repr(x), normal(5))


def test_misuse_is_explained():
    random = np.random.default_rng(0)
    with pytest.raises(AssertionError, match="does not repeat itself"):
        assert_matches_numpy(lambda x: x + random.random(), normal(3))
    with pytest.raises(TypeError, match="takes a function"):
        assert_matches_numpy(normal(3))
    with pytest.raises(ValueError, match="cases"):
        assert_matches_numpy(np.sum, normal(3), cases=-1)
