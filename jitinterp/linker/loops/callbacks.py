"""An op with no native form, which a loop's kernel calls back into Python for."""

import ctypes
import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from jitinterp_ir import Array, Node
from jitinterp_ir.dims import symbol, symbols_in

from ...kernels.ir import FLOAT64, INT64, Expr, Name, Operand, cast
from ...ops import OPS, apply_checked, listed
from ...ops.evaluate import reference, resolve
from ..layout import View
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


class _Frame(NamedTuple):
    """What follows from the sizes in a call."""

    function: Callable[..., Any]
    sizes: dict[str, int]
    layouts: list[tuple[Any, ...]]  # the shape, dtype and strides of each view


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

    def __call__(self, address: int) -> None:
        node, count = self.node, len(self.names)
        words = self.packing.unpack_from(_MEMORY, address - _BASE)
        phase, (function, sizes, layouts) = words[0], self.frame(words[1 : 1 + count])
        arrays = [
            np.ndarray(shape, dtype, _MEMORY, max(start - _BASE, 0), strides)
            for (shape, dtype, strides), start in zip(layouts, words[1 + count :], strict=True)
        ]
        inputs, outputs = arrays[: len(node.inputs)], arrays[len(node.inputs) :]
        if node.op == "python" and not node.attrs["function"].spelling:  # which may keep them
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

    def _frame(self, values: tuple[int, ...]) -> _Frame:
        node, sizes = self.node, dict(zip(self.names, values, strict=True))
        layouts = [
            (resolve(x.shape, sizes), x.dtype, resolve(x.strides, sizes)) for x in self.views
        ]
        return _Frame(reference(node.op, node.attrs, sizes), sizes, layouts)

    @cached_property
    def frame(self) -> Callable[[tuple[int, ...]], _Frame]:
        return lru_cache(MAX_FRAMES)(self._frame)


_ALL, _MEASURE, _DELIVER = range(3)


def _function_of_floats(node: Node) -> Callable[..., float] | None:
    """One of `math`, which costs so little that no array must be made around it."""
    if any(value.shape or value.dtype != np.float64 for value in node.inputs + node.outputs):
        return None
    if node.op == "hypot" and node.attrs.get("library") == "math":
        return math.hypot
    if node.op != "python" or not (spelling := node.attrs["function"].spelling):
        return None
    name, arguments, keywords, result = spelling
    places = [term[1:] if type(term) is tuple else None for term in arguments]
    is_flat = places == [(k,) for k in range(len(node.inputs))] and result == ("output",)
    return (
        listed.functions()[name] if name.startswith("math.") and is_flat and not keywords else None
    )


def _call_back(kernel: LoopKernel, callback: Callable[[int], None], buffer: Name) -> None:
    outcome = kernel.call_vm("call_python", kernel.address_word(id(callback)), cast(buffer, INT64))
    kernel.fail_if(outcome.equals(0))


def _call_on_floats(
    kernel: LoopKernel, function: Callable[..., float], operands: list[Item]
) -> Expr:
    out = kernel.out
    numbers = out.allocate(out.fresh("numbers", INT64).name, FLOAT64, len(operands), "")
    for place, operand in enumerate(operands):
        out.store(numbers, place, real(operand))
    read, write = struct.Struct(f"{len(operands)}d").unpack_from, struct.Struct("d").pack_into

    def callback(address: int) -> None:
        write(_MEMORY, address - _BASE, function(*read(_MEMORY, address - _BASE)))

    kernel.owners.append(callback)
    _call_back(kernel, callback, numbers)
    return out.let("found", numbers[0])


@form("")
def in_python(scope: Scope, node: Node, operands: list[Item]) -> Sequence[Item]:
    kernel, binds = scope.kernel, node.attrs.get("binds", ())
    if function := _function_of_floats(node):
        return [_call_on_floats(kernel, function, operands)]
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

    if binds:
        _call_back(kernel, callback, words)
        typical = node.attrs.get("typical", ())
        for place, name in enumerate(binds):
            kernel.bind(name, kernel.out.let("found", words[1 + place]), typical[place : place + 1])
        kernel.out.store(words, 0, _DELIVER)
    outputs = list(map(scope.new, node.outputs))
    callback.views += outputs
    for place, view in enumerate(outputs, 1 + len(names) + len(inputs)):
        kernel.out.store(words, place, kernel.address(view))
    _call_back(kernel, callback, words)
    return outputs
