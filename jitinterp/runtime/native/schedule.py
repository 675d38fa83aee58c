"""Walks a stage's bytecode with views in the registers, and lists the steps that do its work."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg

from jitinterp_ir import Array, DType, Graph, Node, Shape, Stage, TensorType, Value

from ...calls import errstate
from ...kernels import build
from ...kernels.expressions import fusable
from ...kernels.nests import Nest, Store, split_into_nests
from ...ops import OPS, UFUNCS, Kind, apply
from ...ops.views import Key, split_keys, whole
from ..bytecode import Bytecode, Register
from . import launches, layout
from .layout import Buffer, View
from .opcodes import Op
from .sizes import Sizes, Unlinkable
from .steps import CallbackStep, GuardStep, LaunchStep, SizeStep, Step

# Bounds the time to link. Further groups run op by op, in NumPy's loops.
MAX_KERNELS = 48


class Scheduler:
    def __init__(self, sizes: Sizes, watched: int) -> None:
        self.sizes = sizes
        self.watched = watched
        self.steps: list[Step] = []
        self.kernels: dict[str, int] = {}  # each source, and its number in listings

    def stage(self, bytecode: Bytecode, number: int, arguments: Sequence[View]) -> list[View]:
        """From the carried values and the inputs, to the outputs and the values to carry on."""
        stage, lists = bytecode.stages[number], bytecode.registers
        registers: dict[Register, View] = {
            register: layout.of_constant(array) for register, array in bytecode.constants.items()
        }
        carried = bytecode.stages[number - 1].kept if number else {}
        registers.update(zip((*carried, *lists[stage.inputs.registers]), arguments, strict=True))
        for node, inputs, outputs in stage.instructions:
            operands = [registers[register] for register in lists[inputs.registers]]
            for register in bytecode.freed(inputs):
                del registers[register]
            registers.update(zip(lists[outputs.registers], self.node(node, operands), strict=True))
        return [registers[register] for register in (*lists[stage.outputs.registers], *stage.kept)]

    def node(self, node: Node, inputs: list[View]) -> list[View]:
        kind = OPS[node.op].kind
        if kind is Kind.VIEW:
            return self.view(node, inputs[0])
        if node.op == "fused":
            return self.group(node.attrs["body"], inputs)
        outputs = self.allocate(node, inputs)
        if node.op in UFUNCS and not self.may_take_a_shortcut(node, inputs, outputs[0]):
            self.ufunc(UFUNCS[node.op], [*inputs, *outputs], OPS[node.op].can_fail(node))
        elif node.op == "copy":
            self.copy(inputs[0], outputs[0])
        elif kind is Kind.JOIN:
            for part, place in zip(inputs, self.pieces(node, outputs[0]), strict=True):
                self.copy(part, place)
        elif node.op in ("matmul", "solve"):
            self.linear_algebra(node.op, *inputs, *outputs)
        elif node.op == "cast" and _only_adds_imaginary(inputs[0].dtype, outputs[0].dtype):
            self.make_complex(inputs[0], outputs[0])
        elif node.op == "guard":
            self.steps.append(GuardStep((inputs[0],), node.attrs["expect"], node.describe()))
        elif node.op == "assume":
            if not self.sizes.at_least(node.attrs["dim"], 0):
                raise Unlinkable
        elif node.op == "size":
            self.steps.append(SizeStep((outputs[0],), node.attrs["dim"]))
        elif not (self.is_exact_in_kernel(node) and self.single_kernel(node, inputs, outputs[0])):
            function = _callback(node, self.watched)
            self.steps.append(
                CallbackStep(function, (*self.as_arrays(inputs), *outputs), node.describe())
            )
        return outputs

    def view(self, node: Node, x: View) -> list[View]:
        if node.op == "index":
            return [layout.index(x, node.attrs["key"], self.sizes)]
        if node.op == "split":
            keys = split_keys(x.shape, node.attrs["axis"], node.attrs["sizes"])
            return [layout.index(x, key, self.sizes) for key in keys]
        if node.op == "transpose":
            return [layout.transpose(x, node.attrs["axes"])]
        shape = self.sizes.settle(node.attrs["shape"])
        if node.op == "broadcast":
            return [layout.broadcast(x, shape)]
        result = layout.reshape(x, shape, self.sizes)
        if result is None:
            result = layout.reshape(self.dense_copy(x), shape, self.sizes)
        assert result is not None
        return [result]

    def allocate(self, node: Node, inputs: Sequence[View]) -> list[View]:
        """New memory for a node's outputs, laid out as NumPy would."""
        if not node.outputs:
            return []
        kind, shape = OPS[node.op].kind, self.sizes.settle(node.outputs[0].shape)
        order = list(range(len(shape)))
        if node.op == "cast" or (node.op == "copy" and node.attrs["order"] == "K"):
            order = layout.kept_order(inputs[0], self.sizes)
        elif kind is Kind.POINTWISE and node.op != "copy":
            order = layout.pointwise_order(shape, inputs, self.sizes)
        elif kind is Kind.REDUCTION:
            x, axes = inputs[0], node.attrs["axes"]
            if node.op in ("max", "min") and any(x.shape[axis] == 0 for axis in axes):
                raise Unlinkable
            kept = [axis for axis in range(len(x.shape)) if axis not in axes]
            outer_first = layout.pointwise_order(x.shape, [x], self.sizes)
            order = [kept.index(axis) for axis in outer_first if axis in kept]
        elif kind is Kind.JOIN:
            if node.op == "stack":
                inputs = [self.with_unit_axes(part, [node.attrs["axis"]]) for part in inputs]
            order = layout.joined_order(inputs, self.sizes)
        elif node.op in ("matmul", "solve") and (rank := max(len(x.shape) for x in inputs) - 2) > 0:
            batches = [x.steps_over((1,) * (rank + 2))[:rank] for x in inputs]
            order[:rank] = layout.common_order(rank, batches, self.sizes)
        return [layout.allocate(value.dtype, shape, order) for value in node.outputs]

    def with_unit_axes(self, x: View, axes: Sequence[int]) -> View:
        key = [whole(dim) for dim in x.shape]
        for axis in axes:
            key.insert(axis, None)
        return layout.index(x, tuple(key), self.sizes)

    def pieces(self, join: Node, result: View) -> list[View]:
        """The place of each input of a concatenation or a stack."""
        axis = join.attrs["axis"]
        keys: list[Key]
        if join.op == "stack":
            key = [whole(dim) for dim in result.shape]
            keys = [(*key[:axis], k, *key[axis + 1 :]) for k in range(len(join.inputs))]
        else:
            keys = split_keys(result.shape, axis, tuple(part.shape[axis] for part in join.inputs))
        return [layout.index(result, key, self.sizes) for key in keys]

    # NumPy's own loops.

    def ufunc(self, ufunc: np.ufunc, views: list[View], can_fail: bool = False) -> None:
        if 0 not in views[-1].shape:
            watch = self.watched
            step = launches.ufunc_launch(ufunc, views, self.sizes, watch=watch, can_fail=can_fail)
            self.steps.append(step)

    def may_take_a_shortcut(self, node: Node, inputs: Sequence[View], out: View) -> bool:
        """Whether an array would reach the loop of `power` or `clip` with a stride of 0.

        Those then compute otherwise: `(-inf) ** 0.5` is NaN. Whether NumPy would pass that stride
        depends on its buffering, so only a call to NumPy is sure to give its result.
        """
        if node.op not in ("power", "clip") or out.dtype.kind != "f":
            return False
        order = layout.pointwise_order(out.shape, [out], self.sizes)
        loops = [axis for axis in order if out.shape[axis] != 1]
        arrays = [view for view in inputs[1:] if view.shape]
        return any(not loops or view.steps_over(out.shape)[loops[-1]] == 0 for view in arrays)

    def copy(self, source: View, target: View) -> None:
        """`positive` of integers moves bits of any meaning."""
        size = source.dtype.itemsize
        carrier = source.dtype if source.dtype.kind == "c" else np.dtype(f"u{size}")
        self.ufunc(np.positive, [replace(view, dtype=carrier) for view in (source, target)])

    def make_complex(self, x: View, result: View) -> None:
        zero = np.zeros((), x.dtype)
        self.copy(x, layout.part(result, imaginary=False))
        self.copy(layout.of_constant(zero), layout.part(result, imaginary=True))

    def dense_copy(self, x: View) -> View:
        result = layout.allocate(x.dtype, x.shape, range(len(x.shape)))
        self.copy(x, result)
        return result

    def as_arrays(self, views: Sequence[View]) -> list[View]:
        """The same values, in memory that an array object may point to."""
        return [self.dense_copy(view) if view.buffer.is_scalar else view for view in views]

    def linear_algebra(self, op: str, a: View, b: View, out: View) -> None:
        if len(b.shape) == 1:
            b, out = self.with_unit_axes(b, [1]), self.with_unit_axes(out, [len(out.shape)])
        if len(a.shape) == 1:
            a, out = self.with_unit_axes(a, [0]), self.with_unit_axes(out, [len(out.shape) - 1])
        if 0 in (out.shape if op == "matmul" else out.shape[:-1]):
            return
        ufunc: np.ufunc
        core: Shape
        if op == "matmul":
            ufunc, core, watch = np.matmul, (*a.shape[-2:], b.shape[-1]), self.watched
        else:  # LAPACK's wrapper reports a singular matrix as an invalid operation
            ufunc, core, watch = _umath_linalg.solve, b.shape[-2:], errstate.FLAGS["invalid"]
        step = launches.gufunc_launch(ufunc, [a, b, out], (2, 2, 2), core, self.sizes)
        self.steps.append(replace(step, watch=watch))

    # Kernels.

    def is_exact_in_kernel(self, node: Node) -> bool:
        """Whether a kernel gives NumPy's very bits, and misses no error that is watched."""
        before, after = node.inputs[0].dtype, node.outputs[0].dtype
        if self.watched and node.op != "where" and not np.can_cast(before, after):
            return False
        is_rounded = OPS[node.op].kind is Kind.REDUCTION and after.kind == "f"
        return fusable(node) and not is_rounded

    def single_kernel(self, node: Node, inputs: Sequence[View], output: View) -> bool:
        views = dict(zip(node.inputs, inputs, strict=True))
        body = Graph("kernel", (Stage(tuple(views), (node,), node.outputs),))
        return self.nest(split_into_nests(body)[0], views | {node.outputs[0]: output}, {})

    def group(self, body: Graph, inputs: list[View]) -> list[View]:
        # Inner values get a layout too, which the outputs' follow. No step uses their memory.
        views = dict(zip(body.inputs, inputs, strict=True))
        pieces: dict[Value, list[View]] = {}
        for node in body.nodes:
            (result,) = node.outputs
            (views[result],) = self.allocate(node, [views[value] for value in node.inputs])
            if OPS[node.op].kind is Kind.JOIN:
                pieces[result] = self.pieces(node, views[result])
        start = len(self.steps)
        if not all(self.nest(nest, views, pieces) for nest in split_into_nests(body)):
            del self.steps[start:]
            for node in body.nodes:
                (views[node.outputs[0]],) = self.node(node, [views[v] for v in node.inputs])
        return [views[value] for value in body.outputs]

    def nest(self, nest: Nest, views: dict[Value, View], pieces: dict[Value, list[View]]) -> bool:
        """Add the launches of one nest. Returns False if there is no room for its kernel."""

        def place(store: Store) -> View:
            return views[store.output] if store.piece is None else pieces[store.output][store.piece]

        shape = self.sizes.settle(nest.shape)
        targets = [place(store) for store in nest.stores]
        leader = views[nest.reduction.inputs[0]] if nest.reduction else targets[0]
        if nest.reduction:
            result = views[nest.reduction.outputs[0]]
            targets.append(self.with_unit_axes(result, nest.reduction.attrs["axes"]))
        if all(0 in target.shape for target in targets):
            return True
        operands = [views[value] for value in nest.sources] + targets
        order = layout.pointwise_order(shape, [leader], self.sizes)
        plan = launches.plan_kernel(nest, shape, order, operands, self.sizes)
        if plan.source not in self.kernels and (
            len(self.kernels) >= MAX_KERNELS or not build.has_room_for(plan.source)
        ):
            return False
        if plan.partial:  # the parts' results are rows, each laid out as the result is
            rows = replace(
                result,
                buffer=Buffer(result.buffer.bytes * plan.parts),
                shape=(plan.parts, *result.shape),
                strides=(result.buffer.bytes, *result.strides),
            )
            operands[-1] = rows
        note = f"kernel {self.kernels.setdefault(plan.source, len(self.kernels))}"
        function = build.kernel_address(plan.source)
        self.steps.append(
            LaunchStep(
                Op.KERNEL,
                function,
                tuple(operands),
                plan.total,
                plan.parts,
                plan.mode,
                plan.call,
                note,
            )
        )
        if not (plan.partial and nest.reduction):
            return True
        partials = Value(TensorType(rows.dtype, rows.shape))
        total = Value(TensorType(rows.dtype, result.shape))
        return self.single_kernel(
            Node(nest.reduction.op, (partials,), (total,), {"axes": (0,)}), [rows], result
        )


def _only_adds_imaginary(before: DType, after: DType) -> bool:
    return before.kind == "f" and after.kind == "c" and after.itemsize == 2 * before.itemsize


def _callback(node: Node, watched: int) -> Callable[..., None]:
    count = len(node.inputs)

    def run(*arrays: Array) -> None:
        with errstate.raising(watched):
            results: list[Any] = apply(node.op, node.attrs, arrays[:count], {})
        for target, result in zip(arrays[count:], results, strict=True):
            target[...] = result

    return run
