"""The native forms of the ops of `ops/complexes.py`. An FFT is a launch of NumPy's own routine."""

from dataclasses import replace

from jitinterp_ir import Array, Node
from jitinterp_ir.dims import product

from ..ops import apply
from ..ops.complexes import LONG_TRANSFORM, transform_routine
from ..ops.selection import INT64
from ..vm.opcodes import Mode
from . import launches, layout, placement
from .forms import form
from .layout import View
from .sizes import Sizes
from .steps import Call
from .work import Work

POINT_COST = 40  # of a transform of some hundreds of points, for each of them
FEWEST_PARTS = 4
ROWS_PER_PART = 4  # each part works out the routine's table of sines again


@form("complex")
def _complex(work: Work, node: Node, inputs: list[View]) -> list[View]:
    (out,) = placement.allocate(node, inputs, work.sizes)
    for x, imaginary in zip(inputs, (False, True), strict=True):
        work.copy(x, layout.part(out, imaginary=imaginary))
    return [out]


@form("component")
def _component(work: Work, node: Node, inputs: list[View]) -> list[View]:
    (out,) = placement.allocate(node, inputs, work.sizes)
    work.copy(layout.part(inputs[0], imaginary=node.attrs["imaginary"]), out)
    return [out]


def is_odd(node: Node, x: View, sizes: Sizes) -> bool | None:
    """Checks the sizes of an `fft`, and says which routine it needs. None if only a run can."""
    (points,) = sizes.settle((node.attrs["points"],))
    sizes.require(points - 1)
    sizes.require(x.shape[node.attrs["axis"]] - 1)
    if node.attrs["kind"] != "rfft":
        return False
    return None if sizes.is_data_dependent(points) else sizes.at_least(points - points // 2 * 2, 1)


def _of_any_length(work: Work, node: Node, inputs: list[View]) -> list[View]:
    """Python picks the routine, once the number of points is known."""

    def transform(x: Array, factor: Array, points: Array) -> Array:
        return apply("fft", {**node.attrs, "points": int(points)}, [x, factor], {})[0]

    points = layout.allocate(INT64, (), ())
    work.put_size(node.attrs["points"], points)
    call = Call(transform, *work.as_arrays(inputs), points)
    return work.adopt(node, call, note=work.note_python(node))


def _is_better_in_scipy(node: Node, x: View, sizes: Sizes) -> bool:
    """NumPy's routine works out its tables in each call, which shows if there are few rows."""
    if "in_scipy" not in node.attrs or sizes.is_data_dependent(node.outputs[0].shape):
        return False
    rows = product(n for axis, n in enumerate(x.shape) if axis != node.attrs["axis"])
    is_long = sizes.at_least(node.attrs["points"], LONG_TRANSFORM)
    return is_long and x.is_c_contiguous and not sizes.at_least(rows, 2 * ROWS_PER_PART)


@form("fft")
def _fft(work: Work, node: Node, inputs: list[View]) -> list[View]:
    (x, factor), (result,), axis, sizes = inputs, node.outputs, node.attrs["axis"], work.sizes
    if (odd := is_odd(node, x, sizes)) is None:
        return _of_any_length(work, node, inputs)
    if not work.watched and _is_better_in_scipy(node, x, sizes):
        function, points = node.attrs["in_scipy"], layout.allocate(INT64, (), ())
        work.put_size(node.attrs["points"], points)
        call = Call(function.object, x, Call(int, points), axis)
        return work.adopt(node, call, note=work.note_python(node, function.label), watch=None)
    order = layout.kept_order(x, sizes)
    out = layout.allocate(result.dtype, sizes.settle(result.shape), order)
    if 0 in out.shape:
        return [out]
    rows, results = (
        layout.transpose(v, [*(k for k in order if k != axis), axis]) for v in (x, out)
    )
    routine, core = (
        transform_routine(node.attrs["kind"], is_odd=odd),
        (x.shape[axis], out.shape[axis]),
    )
    step = launches.gufunc_launch(routine, [rows, factor, results], (1, 0, 1), core, sizes)
    elements, parts = product(out.shape), 1
    if (is_long := launches.count_parts(elements, POINT_COST, sizes) > 1) and not work.watched:
        many = launches.count_parts(elements, POINT_COST // 8, sizes)
        parts = max(many, FEWEST_PARTS) if step.total != 1 else 1
        while parts > 1 and not sizes.at_least(product(results.shape[:-1]), parts * ROWS_PER_PART):
            parts //= 2
    mode = Mode.THREADS if parts > 1 else Mode.RELEASE_GIL if is_long else Mode.HOLD_GIL
    work.steps.append(replace(step, parts=parts, mode=mode, watch=work.watched))
    return [out]
