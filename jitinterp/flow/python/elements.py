"""Short cuts for what loops do most: reading and writing one element, and arithmetic on a variant.

Each gives what the general way would, in fewer nodes. Each returns MISSING if it does not apply.
"""

import operator
from typing import Any

import numpy as np

from ...calls.guards import MISSING
from ...surface.core import BOOL, FLOAT64, INT64, call, cast, element, op
from ...surface.numpy.changing_indices import calculate, integer, is_changing
from ...tracing.python.protocols import IN_PLACE
from ...tracing.recording.recorder import current
from ...tracing.recording.traced import Form, Traced
from .patterns import Variant

COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
# On floats these never raise, and Python and NumPy give the same bits.
_TOTAL = (operator.add, operator.sub, operator.mul, operator.neg, operator.abs, abs)
OPERATORS = (*COMPARISONS, *_TOTAL, *IN_PLACE, *IN_PLACE.values())


def plain_key(key: Any) -> Any:
    """An index means the same whether it is an int or an np.int64."""
    if isinstance(key, Variant):
        same = key.as_scalar()
        return same if same is not None and same.dtype == INT64 else key
    if type(key) is slice:
        return slice(*plain_key((key.start, key.stop, key.step)))
    return tuple(map(plain_key, key)) if type(key) is tuple else key


def _indices(x: Traced, key: Any) -> list[Traced] | None:
    items = key if type(key) is tuple else (key,)

    def is_integer(item: Any) -> bool:
        if isinstance(item, Traced):
            return item.form is not Form.ARRAY and item.dtype.kind in "iu"
        return type(item) is int and abs(item) < 2**63

    fits = x.form is Form.ARRAY and len(items) == x.ndim and all(map(is_integer, items))
    return list(map(integer, items)) if fits and any(map(is_changing, items)) else None


def read_element(x: Traced, key: Any) -> Any:
    indices = _indices(x, key)
    return MISSING if indices is None else op("gather", x, *indices).in_form(Form.SCALAR)


def write_element(x: Traced, key: Any, value: Any) -> Any:
    is_number = type(value) in (bool, int, float) or (
        isinstance(value, Traced) and value.form is not Form.ARRAY
    )
    is_lossy = isinstance(value, Traced) and value.dtype.kind == "c" and x.dtype.kind != "c"
    if not is_number or is_lossy or (indices := _indices(x, key)) is None:
        return MISSING
    current().write(x, element(value, x.dtype), *indices)
    return None


def stored(value: Any, x: Traced) -> Any:
    """What a variant is when it goes into an array of its own dtype."""
    same = value.as_scalar() if isinstance(value, Variant) else None
    return same if same is not None and same.dtype == x.dtype else value


def on_variants(function: Any, operands: tuple[Any, ...]) -> Any:
    """An operator on a float that may be an np.float64, or on an int that may be an np.int64."""
    function = IN_PLACE.get(function, function) if isinstance(operands[0], Variant) else function
    values = [x.as_scalar() if isinstance(x, Variant) else x for x in operands]
    variants = [x for x in operands if isinstance(x, Variant)]
    if any(x is None for x in values) or any(len(x.options) != 2 for x in variants):
        return MISSING
    dtypes = {x.options[0].dtype for x in variants}
    others = [x for x in operands if not isinstance(x, Variant)]
    if len(dtypes) > 1 or (dtype := dtypes.pop()) not in (FLOAT64, INT64):
        return MISSING
    if any(isinstance(x, Traced) and x.form is not Form.PYTHON for x in others):
        is_wide = others[0].dtype in (dtype, FLOAT64) and function not in (
            operator.pow,
            operator.ipow,
        )
        return call(function, *values) if is_wide else MISSING
    function = IN_PLACE.get(function, function)
    is_total = function in COMPARISONS or (function in _TOTAL and dtype == FLOAT64)
    if not is_total or not all(_is_exact_in(dtype, x) for x in others):
        return MISSING
    result = call(function, *values)
    tags = [_numpy_tag(x) for x in variants]
    tag = calculate("bitwise_or", *tags) if tags[1:] else tags[0]
    return Variant(tag.in_form(Form.SCALAR), (result.in_form(Form.PYTHON), result))


def _is_exact_in(dtype: np.dtype[Any], x: Any) -> bool:
    if isinstance(x, Traced):
        return x.dtype in (dtype, BOOL)
    return (type(x) is float and dtype == FLOAT64) or (type(x) is int and abs(x) < 2**53)


def _numpy_tag(x: Variant) -> Traced:
    """1 where it is NumPy's scalar, and 0 where it is Python's number."""
    return x.tag if x.options[0].form is Form.PYTHON else cast(x.is_option(0), INT64)
