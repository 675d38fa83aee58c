"""What a loop's kernel calls: NumPy's inner loops and samplers, and Python for any other op."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jitinterp_ir import Array, Dim, Node
from jitinterp_ir.dims import symbol, symbols_in

from ...kernels.ir import INT32, INT64, Expr, Name, Operand, cast
from ...kernels.ir.expressions import c_call
from ...ops import OPS, UFUNCS, apply_checked
from ...ops.complexes import transform_routine
from ...ops.evaluate import resolve
from ...vm import abi
from .. import layout
from ..layout import View
from ..transforms import is_odd
from .kernel import Item, LoopKernel, real
from .scope import Scope, form

_BASE = 8  # ctypes gives no array at address 0
_MEMORY = memoryview((ctypes.c_char * (1 << 62)).from_address(_BASE)).cast("B")
_QUIETLY: Any = np.errstate(all="ignore")(lambda function, *args: function(*args))
MAX_FRAMES = 256


def words_of(kernel: LoopKernel, values: Sequence[Operand]) -> Name:
    words = kernel.out.allocate(
        kernel.out.fresh("words", INT64).name, INT64, max(len(values), 1), ""
    )
    for place, value in enumerate(values):
        kernel.out.store(words, place, value)
    return words


def _call_loop(
    kernel: LoopKernel,
    loop: abi.InnerLoop,
    addresses: Sequence[Expr],
    sizes: Sequence[Dim],
    strides: Sequence[Dim],
) -> None:
    kernel.owners.append(loop.owner)
    numbers = ([kernel.dim(dim) for dim in dims] for dims in (sizes, strides))
    lists = [cast(words_of(kernel, words), INT64) for words in (addresses, *numbers)]
    function, context, auxiliary = (kernel.address_word(address) for address in loop[:3])
    kernel.fail_if(c_call(INT32, function, context, *lists, auxiliary) < 0)


def by_inner_loop(scope: Scope, node: Node, operands: list[Item]) -> Sequence[Item]:
    """A pointwise op by NumPy's own loop, along the last axis."""
    kernel = scope.kernel
    ufunc = node.attrs["function"].object if node.op == "ufunc" else UFUNCS.get(node.op)
    # With a stride of 0, these two take short cuts that NumPy might not have taken.
    is_stretched = node.op in ("power", "clip") and any(
        v.shape not in ((), node.outputs[0].shape) for v in node.inputs
    )
    if ufunc is None or is_stretched or node.attrs.get("library") == "math":
        return in_python(scope, node, operands)
    loop = abi.inner_loop(ufunc, tuple(value.dtype for value in node.inputs + node.outputs))
    if loop.needs_gil:
        return in_python(scope, node, operands)
    inputs, outputs = (
        list(map(scope.view, operands, node.inputs)),
        list(map(scope.new, node.outputs)),
    )
    if node.op == "power" and node.inputs[0].dtype.kind == "i":
        with kernel.each(inputs[1].shape) as indices:
            kernel.fail_if(real(kernel.load(inputs[1], indices)) < 0)
    shape = outputs[0].shape or (1,)
    views = [layout.broadcast(view, shape) for view in inputs + outputs]
    with kernel.each(shape[:-1]) as indices:
        addresses = [kernel.address(view, [*indices, 0]) for view in views]
        _call_loop(kernel, loop, addresses, shape[-1:], [view.strides[-1] for view in views])
    return outputs


@form("fft")
def _fft(scope: Scope, node: Node, operands: list[Item]) -> Sequence[Item]:
    kernel, axis = scope.kernel, node.attrs["axis"]
    x, factor = map(scope.view, operands, node.inputs)
    if (odd := is_odd(node, x, kernel.sizes)) is None:
        return in_python(scope, node, [x, factor])
    result, routine = scope.new(node.outputs[0]), transform_routine(node.attrs["kind"], is_odd=odd)
    loop = abi.inner_loop(routine, (x.dtype, factor.dtype, result.dtype))
    order = [*(k for k in range(len(x.shape)) if k != axis), axis]
    rows, results = (layout.with_unit_axes(layout.transpose(v, order), [0]) for v in (x, result))
    with kernel.each(rows.shape[:-2]) as indices:
        start, to = (kernel.address(view, [*indices, 0, 0]) for view in (rows, results))
        strides = [rows.strides[-2], 0, results.strides[-2], rows.strides[-1], results.strides[-1]]
        sizes = (*rows.shape[-2:], results.shape[-1])
        _call_loop(kernel, loop, [start, kernel.address(factor), to], sizes, strides)
    kernel.spend(1 << 10)
    return [result]


def call_matmul(scope: Scope, node: Node, operands: list[Item], result: View) -> list[Item]:
    kernel, (a, b) = scope.kernel, map(scope.view, operands, node.inputs)
    views = layout.as_matrices(a, b, result)
    batch, loop = views[2].shape[:-2], abi.inner_loop(np.matmul, (result.dtype,) * 3)
    core = [stride for view in views for stride in view.strides[-2:]]
    with kernel.each(batch) as indices:
        stacks = (layout.broadcast(view, batch + view.shape[-2:]) for view in views)
        addresses = [kernel.address(view, [*indices, 0, 0]) for view in stacks]
        _call_loop(
            kernel, loop, addresses, (1, *views[0].shape[-2:], views[1].shape[-1]), [0, 0, 0, *core]
        )
    kernel.spend(1 << 10)
    return [result]


class _Frame(NamedTuple):
    """What follows from the words of a call."""

    function: Callable[..., Any]
    sizes: dict[str, int]
    inputs: list[Array]
    outputs: list[Array]


@dataclass(eq=False)
class _Callback:
    """Runs one node under NumPy. The kernel hands it the address of some words.

    They are a phase, the symbols' values, and the addresses of the inputs and of the outputs. If
    the node binds symbols, a first call finds their values, and a second delivers the outputs.
    """

    node: Node
    names: list[str]
    views: list[View]
    waiting: dict[int, list[Array]] = field(default_factory=dict)  # by the address of the words
    frames: dict[tuple[int, ...], _Frame] = field(default_factory=dict)

    def __call__(self, address: int) -> None:
        node, (phase, *words) = self.node, self.packing.unpack_from(_MEMORY, address - _BASE)
        if (frame := self.frames.get(key := (phase == _MEASURE, *words))) is None:
            if len(self.frames) >= MAX_FRAMES:
                self.frames.clear()
            frame = self.frames[key] = self._frame(words, has_outputs=phase != _MEASURE)
        function, sizes, inputs, outputs = frame
        if node.op == "python":  # code from outside may keep its arguments
            inputs = [x.copy() for x in inputs] if phase != _DELIVER else []
        if phase == _MEASURE:
            sizes = dict(sizes)
            self.waiting[address] = _QUIETLY(apply_checked, node, inputs, sizes)
            struct.pack_into(f"{len(sizes)}q", _MEMORY, address - _BASE + 8, *sizes.values())
            return
        results: Any = (
            self.waiting.pop(address) if phase == _DELIVER else _QUIETLY(function, *inputs)
        )
        is_several = phase == _DELIVER or OPS[node.op].multiple
        for output, result in zip(outputs, results if is_several else [results], strict=True):
            if result.dtype != output.dtype or result.shape != output.shape:
                raise ValueError(f"{node.op} has given another type than it did when traced")
            output[...] = result

    @cached_property
    def packing(self) -> struct.Struct:
        return struct.Struct(f"{1 + len(self.names) + len(self.views)}q")

    def _frame(self, words: list[int], *, has_outputs: bool) -> _Frame:
        node, sizes = self.node, dict(zip(self.names, words, strict=False))
        count, arrays = len(node.inputs), []
        views = self.views if has_outputs else self.views[:count]
        for view, start in zip(views, words[len(sizes) :], strict=False):
            shape, strides = (resolve(dims, sizes) for dims in (view.shape, view.strides))
            arrays.append(np.ndarray(shape, view.dtype, _MEMORY, max(start - _BASE, 0), strides))
        attrs = {key: x if key == "types" else resolve(x, sizes) for key, x in node.attrs.items()}
        return _Frame(OPS[node.op].function(attrs), sizes, arrays[:count], arrays[count:])


_ALL, _MEASURE, _DELIVER = range(3)


@form("")
def in_python(scope: Scope, node: Node, operands: list[Item]) -> Sequence[Item]:
    kernel, binds = scope.kernel, node.attrs.get("binds", ())
    inputs = list(map(scope.view, operands, node.inputs))
    described = (
        *node.attrs.values(),
        *(x.shape + x.strides for x in inputs),
        *(v.shape for v in node.outputs),
    )
    names = [*binds, *sorted(symbols_in(described) - set(binds))]
    callback = _Callback(node, names, list(inputs))
    kernel.owners.append(callback)
    values = [0 if name in binds else kernel.dim(symbol(name)) for name in names]
    words = words_of(
        kernel,
        [
            _MEASURE if binds else _ALL,
            *values,
            *map(kernel.address, inputs),
            *[0] * len(node.outputs),
        ],
    )

    def call() -> None:
        outcome = kernel.call_vm(
            "call_python", kernel.address_word(id(callback)), cast(words, INT64)
        )
        kernel.fail_if(outcome.equals(0))

    if binds:
        call()
        typical = node.attrs.get("typical", ())
        for place, name in enumerate(binds):
            kernel.bind(name, kernel.out.let("found", words[1 + place]), typical[place : place + 1])
        kernel.out.store(words, 0, _DELIVER)
    outputs = list(map(scope.new, node.outputs))
    callback.views += outputs
    for place, view in enumerate(outputs, 1 + len(names) + len(inputs)):
        kernel.out.store(words, place, kernel.address(view))
    call()
    return outputs
