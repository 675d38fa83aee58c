"""What the three functions mean, and how they run outside `jit`.

They take nested tuples, named tuples, lists and dicts of arrays and numbers. The arrays that they
return are always new, and a loop works on a copy of its carry, so its body may write to that.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..calls.trees import flatten, unflatten

T = TypeVar("T")


def _copied(tree: T) -> T:
    leaves, structure = flatten(tree)
    result: T = unflatten(structure, (x.copy() if isinstance(x, np.ndarray) else x for x in leaves))
    return result


def cond(p: Any, then: Callable[..., T], otherwise: Callable[..., T], *operands: Any) -> T:
    """`then(*operands)` if `p` is true, and else `otherwise(*operands)`.

    Python numbers in the result become NumPy scalars, so that `0.0` matches a float64.
    """
    leaves, structure = flatten((then if p else otherwise)(*operands))
    numbers = (np.array(x)[()] if type(x) in (bool, int, float, complex) else x for x in leaves)
    result: T = _copied(unflatten(structure, numbers))
    return result


def while_loop(test: Callable[[T], Any], body: Callable[[T], T], carry: T) -> T:
    """`carry = body(carry)`, for as long as `test(carry)` is true. Returns the last carry."""
    carry = _copied(carry)
    while test(carry):
        carry = body(carry)
    return _copied(carry)


def scan(
    body: Callable[[T, Any], tuple[T, Any]], carry: T, xs: Any = None, length: int | None = None
) -> tuple[T, Any]:
    """`carry, y = body(carry, x)` for each row `x` of `xs`. Returns the last carry and the `y`s.

    The `y`s are stacked, or are None if there are no rows. Without `xs`, give the `length`.
    """
    sequences, structure = flatten(xs)
    for sequence in sequences:
        if not np.ndim(sequence):
            raise ValueError(f"scan takes arrays with rows as xs, not the scalar {sequence!r}")
    lengths = {*map(len, sequences), *([] if length is None else [length])}
    if len(lengths) != 1:
        found = f"the lengths {sorted(lengths)} differ" if lengths else "there is no xs or length"
        raise ValueError(f"scan needs one number of rows, but {found}")
    carry, rows = _copied(carry), []
    for step in range(lengths.pop()):
        carry, y = body(carry, unflatten(structure, (x[step] for x in sequences)))
        rows.append(flatten(_copied(y)))
        if rows[-1][1] != rows[0][1]:
            raise ValueError(f"the body of scan gave outputs of another structure at step {step}")
    columns = zip(*(leaves for leaves, _ in rows), strict=True)
    return _copied(carry), unflatten(rows[0][1], map(np.stack, columns)) if rows else None
