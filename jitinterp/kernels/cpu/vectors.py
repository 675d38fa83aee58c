"""LLVM IR for short vectors of floats, which live in registers.

LLVM cuts a vector of any length into those that the processor has, and touches no memory beyond
its lanes.
"""

from collections.abc import Sequence

from llvmlite import ir

from ..ir.primitives import TRANSPOSED

_LANE = ir.IntType(32)


def spread(builder: ir.IRBuilder, value: ir.Value, kind: ir.VectorType) -> ir.Value:
    first = builder.insert_element(kind(None), value, _LANE(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_LANE, kind.count)(None))


def gathered(builder: ir.IRBuilder, lanes: Sequence[ir.Value]) -> ir.Value:
    vector = ir.VectorType(lanes[0].type, len(lanes))(None)
    for lane, value in enumerate(lanes):
        vector = builder.insert_element(vector, value, _LANE(lane))
    return vector


def transpose_block(
    builder: ir.IRBuilder, to: ir.Value, to_step: ir.Value, start: ir.Value, step: ir.Value
) -> None:
    kind = ir.VectorType(start.type.pointee, TRANSPOSED)

    def run(first: ir.Value, step: ir.Value, number: int) -> ir.Value:
        place = builder.gep(first, [builder.mul(step, step.type(number))], inbounds=True)
        return builder.bitcast(place, kind.as_pointer())

    rows = [builder.load(run(start, step, number), align=1) for number in range(TRANSPOSED)]
    for bit in (1, 2, 4):  # each round swaps one bit of the row's number with the lane's
        for low in (k for k in range(TRANSPOSED) if not k & bit):
            pair = rows[low], rows[low + bit]
            for row, half in ((low, 0), (low + bit, bit)):
                picks = [(k & ~bit) + half + TRANSPOSED * bool(k & bit) for k in range(TRANSPOSED)]
                rows[row] = builder.shuffle_vector(*pair, ir.VectorType(_LANE, TRANSPOSED)(picks))
    for number, row in enumerate(rows):
        builder.store(row, run(to, to_step, number), align=1)
