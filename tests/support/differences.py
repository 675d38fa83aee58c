"""Checks gradients against central differences of the plain function."""

import copy

import numpy as np

from jitinterp import grad, jit


def numeric_gradient(f, args, place, step=1e-6):
    x = np.asarray(args[place], float)
    found = np.zeros(x.shape)
    for position in np.ndindex(x.shape):
        values = []
        for sign in (1, -1):
            moved = x.copy()
            moved[position] += sign * step
            given = list(copy.deepcopy(args))
            given[place] = (
                moved if isinstance(args[place], np.ndarray) else type(args[place])(moved)
            )
            values.append(f(*given))
        found[position] = (values[0] - values[1]) / (2 * step)
    return found


def float_places(args):
    return tuple(k for k, x in enumerate(args) if np.asarray(x).dtype.kind == "f")


def check_gradient(f, *calls, order=1, tolerance=1e-5, **options):
    """`f` is scalar. The next order is checked through a weighted sum of the gradients."""
    places = float_places(calls[0])
    g = jit(grad(f, places), strict=True, **options)
    for args in calls:
        for _ in range(2):
            found = g(*copy.deepcopy(args))
        for place, gradient in zip(places, found, strict=True):
            assert type(gradient) is type(args[place])
            expected = numeric_gradient(f, args, place)
            np.testing.assert_allclose(gradient, expected, tolerance, tolerance, strict=True)
    if order > 1:

        def weighted(*args):
            parts = [np.ravel(part) for part in g(*args)]
            return sum(np.sum(part * np.cos(1 + np.arange(len(part)))) for part in parts)

        plain = jit(weighted, strict=True, **options)
        check_gradient(plain, *calls, order=order - 1, tolerance=10 * tolerance, **options)
    return g
