"""An item of a tuple or a list, such as a table of moves, at an index that a loop changes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...calls.guards import MISSING
from ...surface.core import asarray, op
from ...surface.numpy.changing_indices import integer
from ...tracing.python.attributes import class_of
from ...tracing.recording.plain import is_plain
from ...tracing.recording.recorder import current
from ...tracing.recording.traced import Form, Traced


def item_at(items: Any, index: Traced) -> Any:
    """MISSING unless the items are numbers, or tuples of them, with one type in each place."""
    is_a_table = type(items) is tuple or (type(items) is list and is_plain(tuple(items)))
    return _gathered(items, index) if is_a_table and items else MISSING


def _gathered(items: Sequence[Any], index: Traced) -> Any:
    if all(type(x) is tuple and len(x) == len(items[0]) > 0 for x in items):
        parts = tuple(_gathered(column, index) for column in zip(*items, strict=True))
        return MISSING if any(part is MISSING for part in parts) else parts
    traced = [x for x in items if isinstance(x, Traced) and x.form is not Form.ARRAY]
    plain = [x for x in items if type(x) in (bool, int, float)]
    if len(traced) + len(plain) < len(items) or len(set(map(class_of, items))) > 1:
        return MISSING
    if any(type(x) is int and abs(x) >= 2**63 for x in plain):
        return MISSING
    if traced:
        table = op("stack", *map(asarray, items), axis=0)
    else:
        table = current().constant(np.array(items))
    return op("gather", table, integer(index)).in_form(traced[0].form if traced else Form.PYTHON)
