"""Puts off computing large examples, since most traces need only their layout.

Such an example is memory that has not been touched, laid out as NumPy lays out the result for
miniature operands. If a value is asked for after all, every op that was put off runs, in order.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitinterp_ir import Array

LARGE = 1 << 14  # elements
MAX_BYTES = 1 << 32  # of address space, at a time
MAX_OPS = 2000


def miniature(x: Any) -> Any:
    """A view with at most two elements along each axis."""
    return x[(slice(2),) * x.ndim] if type(x) is np.ndarray and x.ndim else x


def order_of(x: Array) -> list[int]:
    """The axes, from the outermost in memory."""
    return sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]))


def long_axes(x: Array) -> list[int]:
    """The same without the axes of one element, whose place means nothing."""
    return [axis for axis in order_of(x) if x.shape[axis] > 1]


class LazyExamples:
    def __init__(self) -> None:
        self._ops: deque[tuple[Callable[..., Any], Sequence[Array], Array]] = deque()
        self._owners: set[int] = set()
        self._bytes = 0
        self.count = 0  # of the ops that have ever been put off

    def holds(self, x: Array) -> bool:
        """Whether the values of `x` are still missing."""
        while isinstance(x.base, np.ndarray):
            x = x.base
        return id(x) in self._owners

    def put_off(
        self, function: Callable[..., Any], operands: Sequence[Array], shape: Sequence[int]
    ) -> Array:
        """Room for `function(*operands)`, which must raise nothing."""
        if self._bytes > MAX_BYTES or len(self._ops) > MAX_OPS:
            self.settle()
        sample = np.asarray(function(*map(miniature, operands)))
        order = order_of(sample)
        owner = np.empty([shape[axis] for axis in order], sample.dtype)
        result = owner.transpose(np.argsort(order).tolist())
        self._ops.append((function, operands, result))
        self._owners.add(id(owner))
        self._bytes += owner.nbytes
        self.count += 1
        return result

    def settle(self) -> None:
        if self._ops:
            with np.errstate(all="ignore"):  # nothing is put off while errors are watched
                while self._ops:
                    function, operands, result = self._ops.popleft()
                    result[...] = function(*operands)
            self._owners.clear()
            self._bytes = 0
