"""The recorder: adds ops to the graph, runs them on this call's values, and takes decisions."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from jitinterp_ir import Array, Dim, Graph, Node, Stage, TensorType, Value
from jitinterp_ir.builder import Builder, frozen
from jitinterp_ir.dims import evaluate, symbol, symbols_in, terms

from ...calls.guards import MISSING
from ...ops import OPS, Kind, apply, infer_types
from ...ops.updates import Path
from ...ops.views import counts_taken, split_keys
from ..stops import NeedsValues, Raised, Unsupported, VariesByPass
from .budget import MAX_NESTING, Budget
from .lazy_examples import LARGE, LazyExamples, long_axes
from .memory_order import MemoryOrder
from .region import Contents, Region
from .shadows import large_zeros, private_copy
from .traced import ACTIVE, Form, Traced, ViewOf


class _Builder(Builder):
    @property
    def count(self) -> int:
        return len(self._nodes)

    def take_from(self, start: int) -> list[Node]:
        taken, self._nodes = self._nodes[start:], self._nodes[:start]
        return taken

    @property
    def nodes(self) -> list[Node]:
        return self._nodes

    def splice(self, start: int, stop: int, nodes: list[Node]) -> None:
        """Put nodes that were made elsewhere in the place of these."""
        self._nodes[start:stop] = nodes
        self._defined.update(value for node in nodes for value in node.outputs)

    def placeholder(self, kind: TensorType) -> Value:
        """A value that will be an input of a subgraph."""
        value = Value(kind)
        self._defined.add(value)
        return value


class _Reshape(NamedTuple):
    result: Traced
    step: ViewOf
    version: int  # of the memory that it read

    @property
    def is_written(self) -> bool:
        """Whether either side has been since."""
        is_copy_written = not self.result.view and self.result.version > 0
        return is_copy_written or self.step.root.version != self.version


class Recorder:
    def __init__(self, name: str, call: Callable[..., Any], *, may_fix_sizes: bool) -> None:
        self.builder = _Builder(infer_types, name)
        self.call = call  # calls a function as the traced program would
        self.sizes: dict[str, int] = {}  # the value of each symbol in this call
        self.reads_layout = False  # the trace holds only for inputs with these strides
        self.is_live = False  # the call is performed as it is recorded, and never run again
        self.is_for_jit = False  # so the graph is never saved, exported or differentiated later
        self.watched = 0  # the floating-point errors that must drop a run
        self.filtered = 0  # the warnings that may be errors, as `calls.filters` has them
        self.heard = 0  # those of them that were given while tracing
        self.may_fix_sizes = may_fix_sizes
        self._assumed: set[Dim] = set()
        self.symbol_numbers = count()  # for the symbols that a gradient's nodes bind
        self.budget = Budget()
        self.lazy = LazyExamples()
        self.orders = MemoryOrder(self.at_least)
        self.record: Callable[[Any, list[Any]], Any] = tuple.__new__  # makes a named tuple
        self.captured: dict[Value, Traced] = {}  # what regions have read, with its example
        self._lost: set[str] = set()  # data-dependent symbols that were bound inside a region
        self.region: Region | None = None
        self._open_regions = 0
        # The values whose examples only have the right type, since they come from a Python loop or
        # branch that was recorded and not run.
        self.guesses: set[Value] = set()
        self.prologue: list[Node] = []  # goes before all other nodes
        self._integers: dict[Hashable, Traced] = {}  # the scalars that `_integer_key` describes
        self.is_speculating = False  # in a branch that this call does not take
        self.loop_depth = 0
        self.next_stage: Stage | None = None  # one that the caller runs later, as a pullback does
        self.tapes: list[Any] = []  # of the functions that are being differentiated
        self.before_outside_write: Callable[[Traced], None] = lambda root: None
        self.before_write: Callable[[Traced], None] = lambda root: None
        # It records a draw in a Python loop or after one, and returns MISSING for any other.
        self.draw_in_region: Callable[..., Any] = lambda *_: MISSING
        self.has_structure = False  # a Python loop or branch has become a subgraph
        self.has_scalar_views = False  # 0-d arrays, which see writes as scalars do not
        self.reads_as_it_writes = False  # a NumPy call does, and its nodes read everything first
        self.has_watches = False
        self.has_gradients = False  # which read values again, after writes that may overlap them
        self._has_reshapes = self._has_writes = False
        self._unsure: dict[int, _Reshape] = {}  # views at some sizes only, by their result's id
        self._copies: list[_Reshape] = []  # copies in this call
        self._data_dependent: set[str] = set()
        self._guessed_sizes: set[str] = set()
        self._dimensions: dict[Value, Dim] = {}
        self._caught_up: list[Traced] = []

    @property
    def only_runs(self) -> bool:
        """Whether the nodes are just for `jit` to run later, so any way to the result will do."""
        return self.is_for_jit and not (self.tapes or self.is_live)

    def node(
        self, op: str, /, *operands: Traced, examples: Sequence[Array] | None = None, **attrs: Any
    ) -> list[Traced]:
        """Record an op. Unless its `examples` are given, it is run to get them."""
        values = [x.value for x in operands]
        key = _integer_key(op, values, attrs) if self.is_structured else None
        if (twin := self._integers.get(key)) is not None:
            return [twin.in_form(Form.ARRAY)]
        self.budget.spend_op(is_decision=bool(attrs.get("is_branch")))
        if self.region is not None:
            self.capture(operands)
        is_plain = OPS[op].reference is not None and not OPS[op].is_opaque and "binds" not in attrs
        is_symbolic = bool(self.sizes and symbols_in(tuple(attrs.values())))
        fixed = is_plain and not is_symbolic and all(x.fixed for x in operands)
        is_guess = bool(self.guesses) and not self.guesses.isdisjoint(values)
        if examples is None:
            try:
                examples = self._examples(
                    op, operands, attrs, may_wait=is_plain and not is_symbolic
                )
            except (ArithmeticError, IndexError, ValueError):
                if fixed or not (is_guess or self.is_structured):
                    raise
                types = infer_types(op, [value.type for value in values], attrs)
                examples, is_guess = list(map(self.any_example, types)), True
        results = []
        for value, example in zip(self.builder.node(op, *values, **attrs), examples, strict=True):
            results.append(Traced(value, example, Form.ARRAY, fixed))
            results[-1].region = self.region
        if is_guess:
            self.guesses.update(x.value for x in results)
        if key is not None:
            self._integers[key] = results[0].in_form(Form.ARRAY)
        for tape in self.tapes:
            tape.note(op, operands, results)
        if OPS[op].kind is Kind.VIEW and operands[0].form is Form.ARRAY:
            self._link_views(operands[0], op, attrs, results)
        if not self.is_live and (op, attrs.get("order")) != ("copy", "C"):
            self.orders.note(op, operands, results)
        return results

    @property
    def is_structured(self) -> bool:
        """Whether this is a Python loop or branch, which need not run with these values."""
        return self.region is not None and self.region.written is not None

    def is_guess(self, x: Traced) -> bool:
        return x.value in self.guesses

    def is_unsure(self, x: Traced) -> bool:
        """Whether it would be no error of this call's if the example of `x` were out of range."""
        return not x.fixed and (self.is_structured or x.value in self.guesses)

    def any_example(self, kind: TensorType) -> Array:
        return np.ones([self.hint(dim) for dim in kind.shape], kind.dtype)

    def need_value(self, x: Traced) -> None:
        if self.is_guess(x):
            stop = VariesByPass if self.region else NeedsValues
            raise stop("it needs a value that a loop computes as a plain Python value")

    def _examples(
        self, op: str, operands: Sequence[Traced], attrs: dict[str, Any], *, may_wait: bool
    ) -> Sequence[Array]:
        kind, layouts = OPS[op].kind, [x.layout for x in operands]
        if op == "copy" and attrs.get("order") == "C" and operands[0].fixed:
            if zeros := large_zeros(layouts[0]):
                return zeros
        if kind is Kind.VIEW:
            views = apply(op, attrs, layouts, self.sizes)
            if op != "reshape" or np.may_share_memory(views[0], layouts[0]):
                return views
        elif may_wait and not self.watched and (kind is not Kind.OTHER or op == "matmul"):
            is_large = math.prod(x.size for x in layouts) >= LARGE
            if is_large or any(map(self.lazy.holds, layouts)):
                types = infer_types(op, [x.value.type for x in operands], attrs)
                node = Node(op, tuple(x.value for x in operands), tuple(map(Value, types)), attrs)
                shape = [self.hint(dim) for dim in types[0].shape]
                is_large = max(math.prod(shape), *(x.size for x in layouts)) >= LARGE
                is_safe = not (OPS[op].multiple or OPS[op].can_fail(node))
                if is_safe and (is_large or any(map(self.lazy.holds, layouts))):
                    return [self.lazy.put_off(OPS[op].function(attrs), layouts, shape)]
        return apply(op, attrs, [x.example for x in operands], self.sizes)

    def _link_views(
        self, parent: Traced, op: str, attrs: dict[str, Any], results: list[Traced]
    ) -> None:
        steps = [attrs]
        if op == "split":
            op, steps = "index", [{"key": key} for key in split_keys(parent.shape, **attrs)]
        if op == "reshape" and results[0].shape != parent.shape:
            self._has_reshapes = True
            if _long_dims(parent) != _long_dims(results[0]):
                self.orders.may_share(parent, results[0])
            made = _Reshape(results[0], ViewOf(parent, parent.root, op, attrs), parent.root.version)
            if self.sizes and _may_copy(parent, results[0]):
                self._unsure[id(results[0])] = made
            if parent.layout.size and not np.may_share_memory(results[0].layout, parent.layout):
                self._copies.append(made)
                return
        for result, step in zip(results, steps, strict=True):
            result.view, result.version = ViewOf(parent, parent.root, op, step), parent.root.version

    def catch_up(self, x: Traced) -> None:
        """Take a view again, of the value that its array has now."""
        assert x.view is not None
        again = self.op(x.view.op, x.view.parent, **x.view.attrs)
        if x.view.stops_gradient and self.tapes:
            again = self.op("stop_gradient", again)
        x.set(again.value, again.example, again.fixed)
        x.version = x.root.version
        self._caught_up.append(x)

    def write(
        self, target: Traced, value: Traced, *indices: Traced, combine: str | None = None
    ) -> None:
        """`target[indices] = value`, as the op `write` has it."""
        root, path = target.root, _path_to(target)
        if path is None:
            raise ValueError("the destination is read-only")
        if root.why_read_only:
            raise Unsupported(root.why_read_only, "Copy it first")
        self.note_write(root)
        self.before_write(root)
        self.orders.check_write(root)
        if root.guard is not None:
            self.before_outside_write(root)
        is_performed = not (self.is_structured or any(map(self.is_guess, (root, value, *indices))))
        if is_performed:
            self.lazy.settle()  # what is put off may read the elements that this changes
        if is_performed and not root.version:  # the example may be the caller's, or be shared
            root.set(root.value, private_copy(root.example), root.fixed)
        attrs: dict[str, Any] = {"path": path}
        if value.root is root and value.ndim == target.ndim == 1 and not indices:
            attrs["source"] = _path_to(value)
        attrs |= {"combine": combine} if combine else {}
        operands = (root, value, *indices)
        result = self.op("write", *operands, examples=[root.layout], **attrs)
        if is_performed:
            apply("write", {**attrs, "in_place": True}, [x.example for x in operands], self.sizes)
        else:
            result.set(result.value, result.layout, False)
            self.guesses.add(result.value)
        self.replace(root, result)
        self._has_writes = True

    def note_write(self, root: Traced) -> None:
        """Call this before an array gets a new value."""
        if self.region is not None and root.region is not self.region:
            if self.region.written is None:
                raise Unsupported(
                    "a branch or a loop body writes to an array from outside it",
                    "Pass the array in the carry",
                )
            self.region.written.setdefault(id(root), Contents.of(root))

    def replace(self, root: Traced, new: Traced) -> None:
        root.set(new.value, new.example, new.fixed)
        root.version += 1

    @property
    def depends_on_layout(self) -> bool:
        """Whether a reshape is a view depends on the strides, and shows once there is a write."""
        return self.reads_layout or (self._has_reshapes and self._has_writes)

    def guard_reshapes(self) -> None:
        """It depends on the sizes too. So hold them, where a write has come after the reshape."""
        if not (self.may_fix_sizes and self._has_writes and self.depends_on_layout):
            return
        for name in sorted(self.sizes.keys() - self._data_dependent):
            if not self.at_least(symbol(name), 2):  # a shorter axis has no place in the order
                self.fix(symbol(name))
        for reshape in list(self._unsure.values()):
            if reshape.is_written:
                self._hold(reshape)

    def guard_reshapes_behind(self, x: Traced) -> None:
        """The strides of `x` are asked for, and follow from whether each of those has copied."""
        if id(x) in self._unsure:
            self._hold(self._unsure[id(x)])
        if x.view:
            self.guard_reshapes_behind(x.view.parent)

    def _hold(self, reshape: _Reshape) -> None:
        for dim in (*reshape.step.parent.sizes_behind, *reshape.result.shape):
            if self._lost.isdisjoint(symbols_in(dim)):
                self.fix(dim)

    def possible_views(self) -> dict[int, ViewOf]:
        """By id, the reshapes that have copied in this call, and may be views in another."""
        return {id(r.result): r.step for r in self._copies if not r.is_written}

    @contextmanager
    def inner_region(self, region: Region | None = None) -> Iterator[list[Node]]:
        """Record a branch or a loop body. The list has its nodes afterwards, and the graph none."""
        if self._open_regions >= MAX_NESTING and self.is_for_jit:
            raise Unsupported(f"its loops and branches on values nest over {MAX_NESTING} deep")
        self._open_regions += 1
        outer = (self.region, self._assumed, self._dimensions, self._caught_up)
        watched, integers = self.watched, self._integers
        self.region = region = region or Region()
        region.loop_depth = self.loop_depth
        self._assumed, self._integers = set(self._assumed), dict(integers)
        self._dimensions, self._caught_up = dict(self._dimensions), []
        start, nodes, found = self.builder.count, list[Node](), set(self._data_dependent)
        try:
            yield nodes
        except Raised as raised:
            # The region's guards go with it, so a handler outside must not take this for certain.
            if region.written is None and any(
                OPS[node.op].can_fail(node) for node in self.builder.nodes[start:]
            ):
                name = type(raised.error).__name__
                raise RuntimeError(f"{name} was raised for these values") from None
            raise
        finally:
            self._open_regions -= 1
            nodes += self.builder.take_from(start)
            self.watched, self._integers, region.is_closed = watched, integers, True
            self._lost |= self._data_dependent - found
            for view in self._caught_up:
                view.version = -1  # its value has gone with the region
            self.region, self._assumed, self._dimensions, self._caught_up = outer

    @contextmanager
    def in_prologue(self) -> Iterator[None]:
        """Record what must be there on every path, whichever path needs it first."""
        region, start, self.region = self.region, self.builder.count, None
        try:
            yield
        finally:
            self.region = region
            self.prologue += self.builder.take_from(start)

    def build(self) -> Graph:
        self.builder.splice(0, 0, self.prologue)
        return self.builder.build()

    def capture(self, operands: Sequence[Traced]) -> None:
        """Keep the examples of what a region reads, since it will be run again as a whole."""
        for x in operands:
            self.captured[x.value] = Traced(x.value, x.layout, x.form, x.fixed)

    def known_sizes(self) -> dict[str, int]:
        return {name: size for name, size in self.sizes.items() if name not in self._lost}

    def data_dependent_symbols(self) -> list[str]:
        return sorted(self._data_dependent - self._lost)

    def has_lost_symbols(self, values: Sequence[Value]) -> bool:
        return not self._lost.isdisjoint(symbols_in(tuple(value.shape for value in values)))

    def new_symbols(self, sizes: Sequence[int]) -> dict[str, Any]:
        """The attributes of an op that binds a data-dependent symbol for each of these sizes."""
        names = tuple(f"_k{len(self.sizes) + index}" for index in range(len(sizes)))
        self.sizes.update(zip(names, sizes, strict=True))
        self._data_dependent.update(names)
        return {"binds": names, "typical": tuple(sizes)} if sizes else {}

    def dimension(self, x: Traced, typical: int | None = None) -> Dim:
        """An integer scalar, as a size or a position. With `typical` it must not be negative."""
        if x.dim is not None or x.fixed:
            return int(x.example) if x.dim is None else x.dim
        if x.value not in self._dimensions:
            if typical is None and self.region is None:
                self.need_value(x)
            example = int(x.example) if typical is None else typical
            sign, wide = -1 if example < 0 else 1, self.op("cast", x, dtype=np.dtype(np.int64))
            attrs = self.new_symbols([abs(example)])
            operand = x if x.dtype == wide.dtype else wide
            self.node("dimension", operand, examples=[], sign=sign, **attrs)
            self._dimensions[x.value] = sign * symbol(attrs["binds"][0])
            if self.is_guess(x):
                self._guessed_sizes.update(attrs["binds"])
        return self._dimensions[x.value]

    def bind_sizes(self, sizes: Sequence[int], *sources: Traced) -> dict[str, Any]:
        """As `new_symbols`, for sizes that follow from the values of `sources`."""
        attrs = self.new_symbols(sizes)
        if any(map(self.is_guess, sources)):
            self._guessed_sizes.update(attrs.get("binds", ()))
        return attrs

    def op(self, op: str, /, *operands: Traced, **attrs: Any) -> Traced:
        (result,) = self.node(op, *operands, **attrs)
        return result

    def constant(self, array: Array, form: Form = Form.ARRAY) -> Traced:
        if array.flags.f_contiguous and not array.flags.c_contiguous:
            return self.op("transpose", self.constant(array.T), axes=tuple(range(array.ndim))[::-1])
        return self.op("constant", value=frozen(array)).in_form(form)

    def watch(self, flags: int) -> None:
        """Enter or leave an np.errstate block."""
        if flags != self.watched:
            self.has_watches = True
            self.watched = flags
            self.node("watch", examples=[], flags=flags)

    def size(self, dim: Dim) -> int | Traced:
        """A dimension as the function sees it: a Python int."""
        if isinstance(dim, int):
            return dim
        result = self.op("size", dim=dim).in_form(Form.PYTHON)
        if self._guessed_sizes.isdisjoint(symbols_in(dim)):
            result.dim = dim
        else:  # a test of it must be a branch, and not an assumption
            self._dimensions[result.value] = dim
            self.guesses.add(result.value)
        return result

    # Decisions. Each is taken as in this call, and a guard holds later calls to it.

    def branch(self, condition: Traced, reason: str = "") -> bool:
        """With a `reason`, it is a rule that decides, and not the user's code."""
        self.need_value(condition)
        taken = bool(condition.example)
        if not condition.fixed:
            attrs: dict[str, Any] = {} if reason else {"is_branch": True}
            reason = reason or f"this condition is {taken}"
            self.node("guard", condition, expect=taken, reason=reason, **attrs)
        return taken

    def require(self, condition: Traced, reason: str, *, expect: bool = True, **marks: Any) -> None:
        """A guard for what a rule takes for granted. Other calls are left to NumPy."""
        if not self.is_unsure(condition) and bool(condition.example) != expect:
            raise ValueError(f"this holds only if {reason}")
        if not condition.fixed:
            self.node("guard", condition, examples=[], expect=expect, reason=reason, **marks)

    def assume(self, margin: Dim, reason: str) -> None:
        """A guard that a size is not negative, whatever its example says."""
        if margin not in self._assumed and any(scale < 0 for _, scale in terms(margin)):
            self._assumed.add(margin)
            self.node("assume", examples=[], dim=margin, reason=reason)

    def concrete(self, x: Any) -> Any:
        """The plain value of a scalar."""
        if not isinstance(x, Traced):
            return x
        if x.dim is not None:
            return self.fix(x.dim)
        if not x.fixed:
            if x.ndim or x.dtype.kind not in "biu":
                raise Unsupported("it needs a traced array or float as a plain Python value")
            self.need_value(x)
            same = self.op("equal", x, self.constant(x.example))
            self.node(
                "guard", same, expect=True, reason=f"this value is {x.example}", is_branch=True
            )
        return x.real()

    def hint(self, dim: Dim) -> int:
        return evaluate(dim, self.sizes)

    def at_least(self, a: Dim, b: Dim) -> bool:
        holds = self.hint(a - b) >= 0
        self.assume(a - b if holds else b - a - 1, f"{a} {'>=' if holds else '<'} {b}")
        return holds

    def equal(self, a: Dim, b: Dim) -> bool:
        if self.hint(a - b) > 0:
            return self.at_least(b, a)
        return self.at_least(a, b) and self.at_least(b, a)

    def fix(self, dim: Dim) -> int:
        value = self.hint(dim)
        if not self.may_fix_sizes and symbols_in(dim) - self._data_dependent:
            raise Unsupported(
                f"it works only if the dynamic size {dim} is {value}",
                "Name every axis of that size in dynamic_axes, and do not loop over it",
            )
        self.equal(dim, value)
        return value


def _integer_key(op: str, values: Sequence[Value], attrs: dict[str, Any]) -> Hashable | None:
    """In a loop, `a[i + 1 :]` and `b[i + 1 :]` must get one size. So index arithmetic is shared."""
    if op == "constant":
        array = attrs["value"]
        return (array.dtype, array.item()) if not array.ndim and array.dtype.kind in "bi" else None
    if op != "size" and (OPS[op].kind is not Kind.POINTWISE or OPS[op].multiple):
        return None
    is_integer = all(not value.shape and value.dtype.kind in "bi" for value in values)
    return (op, *values, *attrs.items()) if is_integer else None


def _long_dims(x: Traced) -> list[Dim]:
    return [dim for dim in x.shape if dim != 1]


def _may_copy(x: Traced, reshaped: Traced) -> bool:
    """False only if the reshape is a view whatever the sizes."""
    before = _long_dims(x)
    if before == _long_dims(reshaped):
        return False
    sizes = zip(x.shape, x.layout.shape, strict=True)
    is_thin = len(before) > 1 and any(size < 2 and not isinstance(dim, int) for dim, size in sizes)
    if is_thin or not x.layout.flags.c_contiguous:
        return True
    while x.view:  # a part of an inner axis leaves no gaps if it happens to be the whole of it
        if x.view.op == "index":
            parent, counts = x.view.parent, counts_taken(x.view.attrs["key"])
            inner = set(range(parent.ndim)) - set(long_axes(parent.layout)[:1])
            if any(counts[axis] != parent.shape[axis] for axis in inner):
                return True
        x = x.view.parent
    return False


def _path_to(x: Traced) -> Path | None:
    """The steps from the root to a view, or None if one is a broadcast."""
    steps = []
    while x.view:
        if x.view.op == "broadcast":
            return None
        steps.append((x.view.op, *x.view.attrs.values()))
        x = x.view.parent
    return tuple(reversed(steps))


def current() -> Recorder:
    recorder: Recorder = ACTIVE.get()
    return recorder
