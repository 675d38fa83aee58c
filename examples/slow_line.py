"""Find a function's slow line with the profiler, change it, and measure the gain."""

import linecache

import numpy as np

from jitinterp import jit, profile


@jit
def leverage(x, precision):
    centred = x - x.mean(axis=0)
    spread = np.diag(centred @ precision @ centred.T)
    return np.sqrt(spread) / np.log1p(len(x))


@jit
def leverage_by_rows(x, precision):
    centred = x - x.mean(axis=0)
    spread = np.sum((centred @ precision) * centred, axis=1)
    return np.sqrt(spread) / np.log1p(len(x))


x = np.random.default_rng(0).normal(size=(1500, 20))
precision = np.linalg.inv(np.cov(x.T))

before = profile(leverage, x, precision, runs=20)
print(before)
line = max(before.lines, key=lambda line: before.lines[line].mean)
text = linecache.getline(*line).strip()
assert "np.diag" in text
print(f"\nLine {line.line} takes {before.lines[line].mean / before.total.mean:.0%} of the time:")
print(f"    {text}")
print("It makes a whole matrix, and keeps the diagonal. A sum for each row gives the same.")

np.testing.assert_allclose(leverage_by_rows(x, precision), leverage(x, precision))
after = profile(leverage_by_rows, x, precision, runs=20)
print(
    f"speed-up {before.total.mean / after.total.mean:.1f}x, "
    f"and {after.peak_bytes / 1e6:.1f} MB at the peak for {before.peak_bytes / 1e6:.1f} MB"
)
