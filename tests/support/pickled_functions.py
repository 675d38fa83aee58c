"""The functions that the pickles in `tests/dispatch/pickles` name. Their names must stay."""

import numpy as np

import jitinterp


def energy(x):
    return np.sum(x**3)


@jitinterp.jit
def decorated(x):
    return np.sum(x**3)
