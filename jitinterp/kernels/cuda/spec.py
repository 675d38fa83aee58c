"""All that a CUDA kernel knows of its loops and its operands' layout. The rest is passed to it."""

from typing import NamedTuple

from jitinterp_ir import DType

from ..bodies import Body
from ..ir import Scalar, Type
from ..spec import Number


class Place(NamedTuple):
    """The parameter `name` points to an operand, or is its one element if `is_value`."""

    name: str
    dtype: DType
    steps: tuple[Number, ...] = ()  # along a nest's `sizes`, and then its `reduced`
    indexed: tuple[tuple[Number, Number], ...] = ()  # of a table: each axis's size and step
    is_value: bool = False


class Nest(NamedTuple):
    """One grid-stride loop whose `passes` are the positions in `sizes`.

    With no reductions, a pass computes `width` adjacent elements, and the last size counts passes.

    With reductions, `sizes[lane_axis]` is a number of lanes. The `terms` positions in `reduced` are
    dealt out to the lanes in turn, and a pass reduces those of one lane.

    `places` follows the body's operands. The result of a search has two: its position, and then,
    if `is_partial`, the value there. A search over such results reads the value and the position.
    """

    body: Body
    passes: Number
    sizes: tuple[Number, ...]
    places: tuple[Place, ...]
    width: int = 1
    reduced: tuple[Number, ...] = ()
    terms: Number = 0
    lane_axis: int = 0
    is_partial: bool = False
    failures: str = ""  # points to a flag for each gather, which a bad index sets


class Spec(NamedTuple):
    """The nests are independent, and each thread does its share of all of them."""

    index_type: Scalar  # of every size, step and position
    parameters: tuple[tuple[str, Type], ...]
    nests: tuple[Nest, ...]
