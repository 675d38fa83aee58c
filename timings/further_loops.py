"""Programs of Python loops from other fields, written after the tuning. numba compiles each."""

import math

import numpy as np

from tuned_loops import positive_definite, rng


def cholesky(a):
    n = len(a)
    lower = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            total = a[i, j]
            for k in range(j):
                total -= lower[i, k] * lower[j, k]
            lower[i, j] = math.sqrt(total) if i == j else total / lower[j, j]
    return lower


def pivoted_lu(a):
    n = len(a)
    order = np.arange(n)
    for k in range(n):
        best = k + np.argmax(np.abs(a[k:, k]))
        if best != k:
            row = a[k].copy()
            a[k] = a[best]
            a[best] = row
            order[k], order[best] = order[best], order[k]
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            for j in range(k + 1, n):
                a[i, j] -= a[i, k] * a[k, j]
    return order


def gram_schmidt(rows):
    q = rows.copy()
    for i in range(len(q)):
        for j in range(i):
            q[i] -= np.sum(q[i] * q[j]) * q[j]
        q[i] /= np.sqrt(np.sum(q[i] ** 2))
    return q


def knapsack(weights, values, capacity):
    best = np.zeros((len(weights) + 1, capacity + 1))
    for i in range(len(weights)):
        for room in range(capacity + 1):
            best[i + 1, room] = best[i, room]
            if weights[i] <= room:
                best[i + 1, room] = max(best[i, room], best[i, room - weights[i]] + values[i])
    return best[-1, -1]


def viterbi(transitions, emissions):
    steps, states = emissions.shape
    scores, back = emissions[0].copy(), np.zeros((steps, states), np.int64)
    for t in range(1, steps):
        new = np.empty(states)
        for state in range(states):
            candidates = scores + transitions[:, state]
            back[t, state] = np.argmax(candidates)
            new[state] = candidates[back[t, state]] + emissions[t, state]
        scores = new
    path = np.empty(steps, np.int64)
    path[-1] = np.argmax(scores)
    for t in range(steps - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path


def time_warp(a, b):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0
    for i in range(len(a)):
        for j in range(len(b)):
            step = np.sum((a[i] - b[j]) ** 2)
            cost[i + 1, j + 1] = step + min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
    return cost[-1, -1]


def steady_heat(u, tolerance):
    new = u.copy()
    for step in range(100_000):  # noqa: B007
        new[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        change = np.abs(new - u).max()
        u, new = new, u
        if change < tolerance:
            break
    return u, step


def pendulum(state):
    return np.array([state[1], -math.sin(state[0]) - 0.01 * state[1]])


def runge_kutta(state, h, steps):
    path = np.empty((steps, 2))
    for t in range(steps):
        k1 = pendulum(state)
        k2 = pendulum(state + h / 2 * k1)
        k3 = pendulum(state + h / 2 * k2)
        k4 = pendulum(state + h * k3)
        state = state + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[t] = state
    return path


def ising(spins, beta, generator, moves):
    n = len(spins)
    for _ in range(moves):
        i, j = generator.integers(0, n), generator.integers(0, n)
        field = spins[i - 1, j] + spins[(i + 1) % n, j] + spins[i, j - 1] + spins[i, (j + 1) % n]
        change = 2 * spins[i, j] * field
        if change <= 0 or generator.random() < math.exp(-beta * change):
            spins[i, j] = -spins[i, j]
    return spins.sum()


def find(parents, k):
    while parents[k] != k:
        parents[k] = parents[parents[k]]
        k = parents[k]
    return k


def components(edges, n):
    parents, count = np.arange(n), n
    for e in range(len(edges)):
        a, b = find(parents, edges[e, 0]), find(parents, edges[e, 1])
        if a != b:
            parents[a] = b
            count -= 1
    return count


def garch(returns, omega, alpha, beta):
    variance, total = returns.var(), 0.0
    for r in returns:
        total -= 0.5 * (math.log(variance) + r * r / variance)
        variance = omega + alpha * r * r + beta * variance
    return total


def primes(limit):
    is_prime, found = np.ones(limit, np.bool_), []
    for k in range(2, limit):
        if is_prime[k]:
            found.append(k)
            is_prime[k * k :: k] = False
    return np.array(found)


def heated_edge():
    u = np.zeros((40, 40))
    u[0] = 1
    return u, 1e-5


PROGRAMS = {
    "cholesky": (cholesky, lambda: (positive_definite(150),)),
    "pivoted_lu": (pivoted_lu, lambda: (rng().standard_normal((120, 120)),)),
    "gram_schmidt": (gram_schmidt, lambda: (rng().standard_normal((100, 150)),)),
    "knapsack": (knapsack, lambda: (rng().integers(1, 60, 150), rng().random(150), 1500)),
    "viterbi": (viterbi, lambda: (rng().random((12, 12)), rng().random((3000, 12)))),
    "time_warp": (time_warp, lambda: tuple(rng().random((2, 200, 3)))),
    "steady_heat": (steady_heat, heated_edge),
    "runge_kutta": (runge_kutta, lambda: (np.array([2.0, 0.0]), 0.01, 10_000)),
    "ising": (ising, lambda: (rng().choice([-1, 1], (32, 32)), 0.4, rng(), 40_000)),
    "components": (components, lambda: (rng().integers(0, 50_000, (60_000, 2)), 50_000)),
    "garch": (garch, lambda: (rng().standard_normal(150_000), 0.05, 0.1, 0.85)),
    "primes": (primes, lambda: (500_000,)),
}
