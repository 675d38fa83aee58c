"""The programs of Python loops that the compiler was tuned on. numba compiles each as it stands."""

import math

import numpy as np
import scipy.sparse


def rng():
    return np.random.default_rng(0)


def positive_definite(n):
    a = rng().standard_normal((n, n))
    return a @ a.T / n + np.eye(n)


def smooth(x, alpha):
    y = np.empty_like(x)
    level = x[0]
    for i, value in enumerate(x):
        level += alpha * (value - level)
        y[i] = level
    return y


def edit_distance(a, b):
    d = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int64)
    d[:, 0] = np.arange(len(a) + 1)
    d[0, :] = np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            d[i, j] = min(d[i - 1, j] + 1, d[i, j - 1] + 1, d[i - 1, j - 1] + cost)
    return d[-1, -1]


def tridiagonal(lower, middle, upper, rhs):
    n = len(rhs)
    middle, x = middle.copy(), rhs.copy()
    for i in range(1, n):
        w = lower[i] / middle[i - 1]
        middle[i] -= w * upper[i - 1]
        x[i] -= w * x[i - 1]
    x[-1] /= middle[-1]
    for i in range(n - 2, -1, -1):
        x[i] = (x[i] - upper[i] * x[i + 1]) / middle[i]
    return x


def escape_time(c, limit):
    z = 0j
    for n in range(limit):
        if z.real * z.real + z.imag * z.imag > 4:
            return n
        z = z * z + c
    return limit


def fractal(size, limit):
    image = np.zeros((size, size), dtype=np.int32)
    for row in range(size):
        for column in range(size):
            c = complex(3 * column / size - 2, 2 * row / size - 1)
            image[row, column] = escape_time(c, limit)
    return image


def relax(u, tolerance):
    sweeps, change = 0, math.inf
    while change > tolerance:
        change = 0.0
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                new = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
                change = max(change, abs(new - u[i, j]))
                u[i, j] = new
        sweeps += 1
    return sweeps


def eliminate(a):
    for k in range(len(a) - 1):
        for i in range(k + 1, len(a)):
            a[i, k] /= a[k, k]
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]


def row_sums_of_squares(starts, columns, values, scale):
    out = np.zeros(len(starts) - 1)
    for row in range(len(out)):
        lo, hi = starts[row], starts[row + 1]
        out[row] = np.sum((values[lo:hi] * scale[columns[lo:hi]]) ** 2)
    return out


def insertion_sort(x):
    for i in range(1, len(x)):
        key, j = x[i], i - 1
        while j >= 0 and x[j] > key:
            x[j + 1] = x[j]
            j -= 1
        x[j + 1] = key


def string_steps(u, steps):
    old = u.copy()
    for _ in range(steps):
        new = np.zeros_like(u)
        new[1:-1] = 2 * u[1:-1] - old[1:-1] + 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])
        old, u = u, new
    return u


def track(readings, f, h, q, r):
    x, p = np.zeros(4), np.eye(4)
    path = np.empty((len(readings), 4))
    for t in range(len(readings)):
        x, p = f @ x, f @ p @ f.T + q
        if not np.isnan(readings[t, 0]):
            gain = np.linalg.solve(h @ p @ h.T + r, h @ p).T
            x, p = x + gain @ (readings[t] - h @ x), p - gain @ h @ p
        path[t] = x
    return path


def log_density(x):
    return -0.5 * x * x - 0.1 * x**4


def metropolis(generator, n):
    chain, x, accepted = np.empty(n), 0.0, 0
    for i in range(n):
        proposal = x + generator.normal()
        if math.log(generator.random()) < log_density(proposal) - log_density(x):
            x = proposal
            accepted += 1
        chain[i] = x
    return chain, accepted / n


def rolling_hash(data):
    h = 5381
    for byte in data:
        h = ((h << 5) + h ^ int(byte)) & 0xFFFFFFFF
    return h


def peaks(x, floor):
    found = []
    for i in range(1, len(x) - 1):
        if x[i] < floor:
            continue
        if x[i - 1] < x[i] > x[i + 1]:
            found.append(i)
    return np.array(found)


def neighbour_counts(points, radius):
    counts = np.zeros(len(points), dtype=np.int64)
    for i in range(len(points)):
        for j in range(i):
            if np.linalg.norm(points[i] - points[j]) < radius:
                counts[i] += 1
                counts[j] += 1
    return counts


def tracking_arguments():
    readings = rng().standard_normal((3000, 2)).cumsum(axis=0)
    readings[rng().random(3000) < 0.1] = np.nan
    return readings, np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4), 0.01 * np.eye(4), np.eye(2)


def sparse_arguments():
    m = scipy.sparse.random_array((20_000, 20_000), density=5e-4, format="csr", rng=0)
    return m.indptr, m.indices, m.data, rng().random(20_000)


PROGRAMS = {
    "smooth": (smooth, lambda: (rng().random(300_000), 0.1)),
    "edit_distance": (edit_distance, lambda: tuple(rng().integers(0, 4, (2, 300)))),
    "tridiagonal": (
        tridiagonal,
        lambda: tuple(rng().random((4, 50_000)) + np.array([[0], [3], [0], [0]])),
    ),
    "fractal": (fractal, lambda: (120, 100)),
    "relax": (relax, lambda: (rng().random((30, 30)), 5e-4)),
    "eliminate": (eliminate, lambda: (positive_definite(200),)),
    "row_sums_of_squares": (row_sums_of_squares, sparse_arguments),
    "insertion_sort": (insertion_sort, lambda: (rng().random(1000),)),
    "string_steps": (string_steps, lambda: (np.sin(np.linspace(0, np.pi, 400)), 20_000)),
    "track": (track, tracking_arguments),
    "metropolis": (metropolis, lambda: (rng(), 50_000)),
    "rolling_hash": (rolling_hash, lambda: (rng().integers(0, 256, 300_000, dtype=np.uint8),)),
    "peaks": (peaks, lambda: (rng().standard_normal(300_000), 0.5)),
    "neighbour_counts": (neighbour_counts, lambda: (rng().random((250, 3)), 0.2)),
}
