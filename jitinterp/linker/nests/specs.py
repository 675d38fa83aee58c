"""Decides which facts of its layout are written into a kernel, and what each launch passes to it.

Sizes and steps are passed, so one kernel serves every size. The exceptions are short inner loops
and small steps: written out, they let LLVM unroll the one and vectorise the loop around it.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from jitinterp_ir import Dim
from jitinterp_ir.dims import product

from ...kernels.bodies import Body
from ...kernels.build import Kernel
from ...kernels.complexes import component
from ...kernels.expressions import cost
from ...kernels.schedules.nests import nests_kernel
from ...kernels.schedules.reductions import BLOCK, block_size
from ...kernels.spec import Argument, KernelSpec, Loops, Number, Place, Role
from ...vm.opcodes import Mode
from ..launches import Axis, KernelPlan, merge_axes
from ..layout import Buffer, View
from ..sizes import Sizes
from .loop_nests import SHORT, Access, LoopNest

TILE = (128, 200)
MIN_TILED = 64
CACHE_LINE = 64
MAX_STREAMS, FEW_NODES = 16, 4
LONG_ROW, STREAMED = 128, 1 << 19  # elements


def plan_kernel(
    nests: Sequence[LoopNest],
    sizes: Sizes,
    parts: int,
    *,
    is_long: bool,
    shared: int = 0,
    local: Collection[Buffer] = (),
) -> tuple[KernelPlan, list[View]]:
    """The kernel and its operands. The nests run inside their first `shared` axes.

    The `local` buffers are small enough for the stack, and no one else reads them.
    """
    every = [access for nest in nests for access in nest.accesses]
    outer = merge_axes(nests[0].shape, range(shared), [access.strides for access in every])
    arguments = _Arguments(nests, local)
    outer_sizes = [arguments.size(axis, loop) for loop, axis in enumerate(outer)]
    loops, first, total = [], 0, outer[0].size if outer else None
    heaviest = max(nests, key=lambda nest: sum(map(cost, nest.body.nodes)))
    for nest in nests:
        own = slice(first, first := first + len(nest.accesses))
        axes = [axis._replace(strides=axis.strides[own]) for axis in outer]
        axes += _inner_axes(nest, shared)
        tile = (
            None if shared or nest.reduced or nest.is_general else _arrange_tiles(axes, nest, sizes)
        )
        total = total if total is not None else axes[0].size if axes else 1
        inner_sizes = [arguments.size(axes[loop], loop) for loop in range(len(outer), len(axes))]
        if tile and len(axes) == 2:
            inner_sizes[0], total = arguments.size(axes[0], 1), (total + tile[0] - 1) // tile[0]
        places = tuple(
            arguments.place(access, [axis.strides[k] for axis in axes])
            for k, access in enumerate(nest.accesses)
        )
        along = [loop for loop, axis in enumerate(axes) if axis.reduced]
        reduced = range(along[0], along[-1] + 1) if along else range(0)
        terms = product(axis.size for axis in [axes[loop] for loop in along] or axes[-1:])
        has_blocks = _has_blocks(nest.body, terms, sizes)
        loop_sizes = (*outer_sizes, *inner_sizes)
        has_rows = len(axes) > len(outer) and not tile
        is_ahead = has_rows and is_long and nest is heaviest and _streams(nest, axes, sizes)
        is_masked = has_rows and _suits_masks(nest, axes, sizes)
        schedule = (has_blocks, tile, nest.is_tiny, is_masked, is_ahead)
        loops.append(Loops(nest.body, loop_sizes, places, reduced, *schedule))
    spec = KernelSpec(tuple(arguments.arrays), tuple(arguments.numbers), tuple(loops), len(outer))
    mode = Mode.THREADS if is_long else Mode.HOLD_GIL
    call, can_fail = arguments.words(), any(access.indexed for access in every)
    plan = KernelPlan(Kernel.of(nests_kernel(spec)), total or 0, parts, mode, call, can_fail)
    return plan, arguments.operands()


def _suits_masks(nest: LoopNest, axes: Sequence[Axis], sizes: Sizes) -> bool:
    """Whether it has short, dense rows, and enough work for each element.

    A sum down columns has not: it loads what it has just stored, which waits if that was masked.
    """
    if len(axes) < 2 or axes[-1].size in range(SHORT + 1) or sizes.is_data_dependent(nest.shape):
        return False
    body, is_down_columns = nest.body, bool(nest.reduced) and not axes[-1].reduced
    is_light = not body.is_heavy and (bool(nest.reduced) or len(body.nodes) < FEW_NODES)
    if is_light or is_down_columns or nest.is_general or body.may_stay_scalar:
        return False
    for access, stride in zip(nest.accesses, axes[-1].strides, strict=True):
        if access.indexed or stride not in (0, component(access.view.dtype).bytes):
            return False
    return not sizes.at_least(axes[-1].size, LONG_ROW)


def _streams(nest: LoopNest, axes: Sequence[Axis], sizes: Sizes) -> bool:
    """Whether it takes long rows from beyond the second-level cache."""
    if len(nest.accesses) > MAX_STREAMS or sizes.is_data_dependent(nest.shape):
        return False
    return sizes.at_least(product(nest.shape), STREAMED) and sizes.at_least(axes[-1].size, LONG_ROW)


def _has_blocks(body: Body, terms: Dim, sizes: Sizes) -> bool:
    """Asking ties the program to a range of sizes, so ask only if the kernel would differ."""
    if not (body.reductions or body.is_heavy):
        return False
    return sizes.is_data_dependent(terms) or sizes.at_least(terms, min(BLOCK, block_size(body)) + 1)


def _inner_axes(nest: LoopNest, shared: int) -> list[Axis]:
    strides = [access.strides for access in nest.accesses]
    if nest.is_general:
        return list(map(Axis, nest.shape, zip(*strides, strict=True)))
    axes = merge_axes(nest.shape, range(shared, len(nest.shape)), strides, nest.reduced)
    if nest.reduced and not any(axis.reduced for axis in axes):
        axes.append(Axis(1, (0,) * len(strides), True))
    return axes


def _arrange_tiles(axes: list[Axis], nest: LoopNest, sizes: Sizes) -> tuple[int, int] | None:
    """If an operand is dense along an outer loop only, make that the last but one, and tile."""
    if len(axes) < 2 or not sizes.at_least(axes[-1].size, MIN_TILED):
        return None
    for k, access in enumerate(nest.accesses):
        steps = [abs(sizes.hint(axis.strides[k])) for axis in axes]
        if steps[-1] > CACHE_LINE and access.view.dtype.itemsize in steps:
            axes.insert(-1, axes.pop(steps.index(access.view.dtype.itemsize)))
            return TILE
    return None


class _Arguments:
    def __init__(self, nests: Sequence[LoopNest], local: Collection[Buffer]) -> None:
        self.arrays: list[Argument] = []
        self.numbers: dict[str, Dim] = {}
        self._starts: list[Access] = []  # of each array
        self._steps: dict[tuple[int, int, Dim], Number] = {}
        self._local = local
        self._written = [a for nest in nests for a in nest.accesses if a.is_written]
        self._has_classes_by_buffer = len(nests) > 1
        self._is_general = nests[0].is_general

    def size(self, axis: Axis, loop: int) -> Number:
        return self._number("size", axis.size) if loop else "end"

    def place(self, access: Access, strides: Sequence[Dim]) -> Place:
        view, width = access.view, component(access.view.dtype).bytes
        array, offset = self._array(access)

        def step(loop: int, stride: Dim) -> Number:
            if view.buffer in self._local:
                return int(stride // width)  # type: ignore[arg-type]
            key = (array, loop, stride)
            if key not in self._steps:
                self._steps[key] = self._number("step", stride // width)
            return self._steps[key]

        steps = tuple(step(loop, stride) for loop, stride in enumerate(strides))
        indexed = tuple((self._given("size", n), step(-1, stride)) for n, stride in access.indexed)
        return Place(array, offset, steps, step(-2, access.part_stride), indexed)

    def operands(self) -> list[View]:
        return self._views(Role.SOURCE) + self._views(Role.TARGET)

    def words(self) -> tuple[Dim, ...]:
        constants = (_bits(view) for view in self._views(Role.CONSTANT))
        return (*constants, *self.numbers.values())

    def _views(self, role: Role) -> list[View]:
        pairs = zip(self.arrays, self._starts, strict=True)
        return [start.view for array, start in pairs if array.role is role]

    def _number(self, prefix: str, value: Dim) -> Number:
        if isinstance(value, int) and abs(value) <= SHORT and not self._is_general:
            return value
        return self._given(prefix, value)

    def _given(self, prefix: str, value: Dim) -> str:
        name = f"{prefix}{len(self.numbers)}"
        self.numbers[name] = value
        return name

    def _array(self, access: Access) -> tuple[int, int]:
        """The array that an access goes through, and its offset there."""
        view = access.view
        if self._is_general:
            return self._add(access, self._describe(access)), 0
        if view.buffer in self._local:
            access = Access(replace(view, offset=0), ())
        elif view.buffer.constant is not None and view.buffer.constant.size == 1:
            is_a_word = view.dtype == view.buffer.constant.dtype and view.dtype.kind != "c"
            if is_a_word and not access.indexed:
                return self._add(access, Argument(view.dtype, Role.CONSTANT)), 0
        found = (k for k, start in enumerate(self._starts) if _are_interleaved(start, access))
        array = next(found, None)
        if array is None:
            array = self._add(access, self._describe(access))
        offset = (view.offset - self._starts[array].view.offset) // component(view.dtype).bytes
        assert isinstance(offset, int)
        if access.is_written and self.arrays[array].role is Role.SOURCE:
            self.arrays[array] = self._describe(access)
        return array, offset

    def _add(self, start: Access, array: Argument) -> int:
        self._starts.append(start)
        self.arrays.append(array)
        return len(self.arrays) - 1

    def _describe(self, access: Access) -> Argument:
        view = access.view
        if view.buffer in self._local:
            assert isinstance(view.buffer.bytes, int)
            count = view.buffer.bytes // component(view.dtype).bytes
            return Argument(view.dtype, Role.LOCAL, count)
        for number, written in enumerate(self._written):
            if written.view.buffer is view.buffer:
                if self._has_classes_by_buffer or written is access or _is_twin(written, access):
                    return Argument(view.dtype, Role.TARGET, number)
        return Argument(view.dtype, Role.SOURCE)


def _is_twin(a: Access, b: Access) -> bool:
    return (a.view.offset, a.strides) == (b.view.offset, b.strides)


def _are_interleaved(a: Access, b: Access) -> bool:
    """Whether two accesses are the same, or are fields of one small record, as x and y are."""
    if a.view.buffer is not b.view.buffer or a.view.dtype != b.view.dtype or a[1::2] != b[1::2]:
        return False
    gap, limit = b.view.offset - a.view.offset, SHORT * a.view.dtype.itemsize
    records = (stride for stride in a.strides if isinstance(stride, int) and abs(stride) <= limit)
    return gap == 0 or (isinstance(gap, int) and any(abs(gap) < abs(size) for size in records))


def _bits(constant: View) -> int:
    assert constant.buffer.constant is not None
    return int.from_bytes(constant.buffer.constant.tobytes(), "little", signed=True)
