"""The list of steps that a stage becomes, and the ways of adding the plainest ones."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from jitinterp_ir import Dim, Location, Node, SymbolicDim

from ..kernels.build import Kernel
from ..ops import OPS
from . import launches, layout
from .layout import Buffer, View
from .sizes import Sizes
from .steps import (
    Call,
    CallStep,
    CheckStep,
    ControlStep,
    CopyStep,
    LaunchStep,
    NativeStep,
    SizeStep,
)


class Work:
    def __init__(self, sizes: Sizes, watched: int, *, prefers_blas: bool = False) -> None:
        self.sizes = sizes
        self.watched = watched
        self.steps: list[NativeStep] = []
        self.marks: list[tuple[int, Node]] = []  # each instruction, after the count of steps so far
        self.reserved: set[Kernel] = set()  # the kernels that may have to be compiled
        self.kernels: dict[str, int] = {}  # each kernel's text, and its number in listings
        self.in_python: list[tuple[str, Location | None]] = []  # the calls that run Python
        # Whether a step wakes BLAS's threads, and whether a kernel stands in for one that would.
        self.wakes_blas = self.spares_blas = False
        self.prefers_blas = prefers_blas
        sizes.check_later = lambda dim: self.steps.append(CheckStep(dim))

    def ufunc(self, ufunc: np.ufunc, views: Sequence[View], can_fail: bool = False) -> None:
        if 0 not in views[-1].shape:
            step = launches.ufunc_launch(ufunc, views, self.sizes, self.watched, can_fail)
            self.steps.append(step)

    def copying(self, source: View, target: View) -> LaunchStep:
        """`positive` of integers moves bits of any meaning."""
        size = source.dtype.itemsize
        carrier = source.dtype if source.dtype.kind == "c" else np.dtype(f"u{size}")
        views = [replace(view, dtype=carrier) for view in (source, target)]
        launch = launches.ufunc_launch(np.positive, views, self.sizes, 0, False)
        return CopyStep(**vars(replace(launch, note="copy")))

    def copy(self, source: View, target: View) -> None:
        if 0 not in target.shape:
            self.steps.append(self.copying(source, target))

    def dense_copy(self, x: View, *, keep_order: bool = False) -> View:
        order = layout.kept_order(x, self.sizes) if keep_order else range(len(x.shape))
        result = layout.allocate(x.dtype, x.shape, order)
        self.copy(x, result)
        return result

    def put_size(self, dim: Dim, target: View) -> None:
        is_calculated = isinstance(dim, SymbolicDim) and dim.name is None
        self.steps.append(
            SizeStep((target,), dim, self.sizes.is_data_dependent(dim) and is_calculated)
        )

    def new_flag(self) -> View:
        """A word that is 0 until a kernel sets it."""
        self.put_size(0, flag := layout.allocate(np.dtype(np.int64), (), ()))
        return flag

    @contextmanager
    def only_if(self, flag: View) -> Iterator[None]:
        """The steps that are added inside run only if the flag is set."""
        end = -len(self.steps)  # a label that no instruction of the bytecode has
        self.steps += [ControlStep("enter", end), ControlStep("jump_unless", end, (flag,), to=end)]
        yield
        self.steps.append(ControlStep("leave", end))

    def place_of(self, step: NativeStep) -> Location | None:
        """In the source, of the instruction that added this step."""
        number = next(k for k, other in enumerate(self.steps) if other is step)
        return next((node.location for k, node in reversed(self.marks) if k <= number), None)

    def note_python(self, node: Node, name: str = "") -> str:
        """Note that a step runs Python for `node`, and give what a listing says of it."""
        self.in_python.append((name := name or node.op, node.location))
        return f"Python: {name} at {node.location}" if node.location else f"Python: {name}"

    def as_arrays(self, views: Sequence[View]) -> list[View]:
        """The same values, in memory that an array object may point to."""
        return [self.dense_copy(view) if view.buffer.is_scalar else view for view in views]

    def call(self, node: Node, call: Call, **options: Any) -> None:
        """Call one of NumPy's builtins, which works on `node`'s behalf."""
        defaults = {"can_fail": OPS[node.op].can_fail(node), "watch": self.watched}
        self.steps.append(CallStep(call, **{"note": node.describe(), **defaults, **options}))

    def adopt(
        self,
        node: Node,
        call: Call,
        *,
        is_ours: bool = True,
        parts: Sequence[Call] = (),
        **options: Any,
    ) -> list[View]:
        """Make a call that returns `node`'s outputs. Those that are ours may be written to.

        `parts` take each output, as an array in C order, from a result of any other structure.
        """
        binds = node.attrs.get("binds", ())
        self.sizes.define(binds, node.attrs.get("typical", ()))
        results = []
        for index, value in enumerate(node.outputs):
            part = call
            if parts:
                part = parts[index]
            elif OPS[node.op].multiple:
                part = Call(operator.getitem, call, index)
            view = layout.allocate(
                value.dtype, self.sizes.settle(value.shape), range(len(value.shape))
            )
            buffer = Buffer(view.buffer.bytes, is_given=True, is_shared=not is_ours)
            dense = Call(np.asarray, part, None, "C") if is_ours and not parts else part
            results.append((dense, replace(view, buffer=buffer)))
        self.call(node, call, results=tuple(results), binds=binds, **options)
        return [view for _, view in results]
