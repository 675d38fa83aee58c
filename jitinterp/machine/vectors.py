"""Short vectors of floats, for kernels whose sizes are constants. They live in registers.

LLVM cuts a vector of any length into those that the processor has, and touches no memory beyond
its lanes. `x` is an operand from `elements`, and `step` and `lanes` must be literals.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from .elements import element, tag
from .memory import WORD

BLOCK = 8
_LANE = ir.IntType(32)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.suffix = f"v{lanes}f{dtype.bitwidth}"  # of LLVM's intrinsics
        super().__init__(f"vector({dtype}, {lanes})")


class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, kind.lanes))


register_model(_Vector)(_Model)


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    callee = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(callee, values, **options)


def _spread(builder: Any, value: Any, kind: Any) -> Any:
    if value.type == kind:
        return value
    first = builder.insert_element(kind(None), value, _LANE(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_LANE, kind.count)(None))


def _zeros(_: Any, dtype: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return _Vector(dtype.instance_type, lanes.literal_value)(dtype, lanes), generate


def _load(_: Any, x: Any, start: Any, step: Any, lanes: Any) -> Any:
    """The elements `x[start]`, `x[start + step]` and so on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        first, size = element(builder, *values[:2]), x.dtype.bitwidth // 8
        if step.literal_value == 1:
            vector = builder.load(builder.bitcast(first, kind.as_pointer()), align=size)
            tag(vector, builder, x)
            return vector
        vector = kind(None)
        for lane in range(kind.count):
            value = builder.load(builder.gep(first, [WORD(lane * step.literal_value)]))
            tag(value, builder, x)
            vector = builder.insert_element(vector, value, _LANE(lane))
        return vector

    return _Vector(x.dtype, lanes.literal_value)(x, types.int64, step, lanes), generate


def _store(_: Any, x: Any, start: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, value = element(builder, *values[:2]), values[2]
        place = builder.bitcast(first, value.type.as_pointer())
        tag(builder.store(value, place, align=x.dtype.bitwidth // 8), builder, x)
        return context.get_dummy_value()

    return types.none(x, types.int64, vector), generate


def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once where the processor can. `a` may be a scalar."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = values[2].type
        factor = _spread(builder, values[0], kind)
        return _call(builder, f"llvm.fmuladd.{c.suffix}", kind, factor, *values[1:])

    return c(a, c, c), generate


def _divide(_: Any, vector: Any, divisor: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fdiv(values[0], _spread(builder, values[1], values[0].type))

    return vector(vector, vector.dtype), generate


def _add_lanes(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name, lane = f"llvm.vector.reduce.fadd.{vector.suffix}", values[0].type.element
        return _call(builder, name, lane, lane(-0.0), values[0], fastmath=("reassoc",))

    return vector.dtype(vector), generate


def _transpose_block(
    _: Any, to: Any, to_start: Any, to_step: Any, x: Any, start: Any, step: Any
) -> Any:
    """Copy eight runs of eight elements, `step` apart, as the columns of eight rows of `to`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lane = context.get_data_type(x.dtype)
        kind, size = ir.VectorType(lane, BLOCK), context.get_abi_sizeof(lane)

        def run(first: int, number: int) -> Any:
            array, start, step = values[first : first + 3]
            place = element(builder, array, builder.add(start, builder.mul(step, WORD(number))))
            return builder.bitcast(place, kind.as_pointer())

        rows = [builder.load(run(3, number), align=size) for number in range(BLOCK)]
        for bit in (1, 2, 4):  # each round swaps one bit of the row's number with the lane's
            for low in (k for k in range(BLOCK) if not k & bit):
                pair = rows[low], rows[low + bit]
                for row, half in ((low, 0), (low + bit, bit)):
                    picks = [(k & ~bit) + half + BLOCK * bool(k & bit) for k in range(BLOCK)]
                    rows[row] = builder.shuffle_vector(*pair, ir.VectorType(_LANE, BLOCK)(picks))
        for number, row in enumerate(rows):
            builder.store(row, run(0, number), align=size)
        return context.get_dummy_value()

    return types.none(to, types.int64, types.int64, x, types.int64, types.int64), generate


transpose_block = intrinsic(_transpose_block)
zeros, load = map(intrinsic(prefer_literal=True), (_zeros, _load))
store, multiply_add, divide, add_lanes = map(
    intrinsic, (_store, _multiply_add, _divide, _add_lanes)
)
