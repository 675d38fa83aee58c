"""The interpreter for structured frames: it also knows variants, growing lists and loans."""

from __future__ import annotations

import itertools
import math
import operator
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ...calls.guards import MISSING
from ...passes.element_reads import reads_by_place
from ...surface.core import BOOL
from ...surface.numpy.changing_indices import is_changing, strided_places
from ...tracing.python.attributes import class_of
from ...tracing.python.frame import Frame, Generator
from ...tracing.python.interpreter import Interpreter
from ...tracing.python.number_lists import is_numeric_list, window_of
from ...tracing.recording.counted import Counted
from ...tracing.recording.pending import Resizing
from ...tracing.recording.proxies import Bound, Function, Internal, Outside
from ...tracing.recording.recorder import Recorder
from ...tracing.recording.rules import METHODS, RULES, name_of
from ...tracing.recording.traced import Form, Traced
from ...tracing.recording.world import World
from ...tracing.stops import Unsupported
from .. import plain
from ..flags import MayBeStopped
from . import aliases, builtins, draws, elements, functions, ordering, tables
from . import choices as limits
from .branches import fork
from .choices import Choices, Retrace
from .frame import StructuredFrame
from .iterators import counted_range, grid_for
from .list_calls import ListCalls
from .lists import GrowingList
from .patterns import Variant, scalar
from .state import Loan, Ownership, References, roots_of

MAX_TAPED_ELEMENTS = 1 << 27
_IDENTITY_TESTS = (operator.is_, id, np.shares_memory, np.may_share_memory)
_STORES = (list.append, deque.append, list.__setitem__, dict.__setitem__, object.__setattr__)
_ON_CONTAINERS = (iter, len, bool, operator.getitem, operator.setitem)


class StructuredInterpreter(Interpreter):
    frames: list[StructuredFrame]  # type: ignore[assignment]

    def __init__(
        self,
        name: str,
        make_world: Callable[[Recorder], World],
        may_fix_sizes: bool,
        choices: Choices,
    ) -> None:
        super().__init__(name, make_world, may_fix_sizes)
        self.choices, self.budget.is_thrifty = choices, choices.is_thrifty
        self.budget.may_split = choices.may_split
        if choices.is_last_resort:
            self.budget.max_ops = limits.MAX_UNROLLED_COST
        self.loans: list[Loan] = []
        self.refusal: Unsupported | None = None
        self.skipped: Unsupported | None = None  # why the last path that is a guard is one
        self.recorder.before_write = self._check_loans
        self.recorder.draw_in_region = self._draw
        self.lists = ListCalls(self)
        self._leases: dict[int, draws.Lease] = {}
        self._range: Counted | None = None  # the last that stands for a range

    def enter(self, function: Any, guards: Sequence[int], keywords: Sequence[str]) -> Any:
        self.lists.make_tails()
        return super().enter(function, guards, keywords)

    def new_frame(self, function: Function, arguments: list[Any]) -> Frame:
        kind = StructuredFrame if self.choices.is_enabled else Frame
        return kind(self, function, arguments)

    @property
    def may_structure(self) -> bool:
        """Watched errors need each op to run by itself, which only an unrolled loop does well."""
        recorder = self.recorder
        return not recorder.watched and (recorder.region is None or recorder.is_structured)

    @property
    def keeps_loops(self) -> bool:
        return self.choices.is_enabled and self.may_structure

    def roll_a_loop_around(self) -> None:
        """The code here would be costly to repeat, so an unrolled loop around it should not be."""
        for frame in self.frames:
            for loop in frame.open_loops:
                site, is_short = (
                    frame.site(loop.header),
                    (loop.count or math.inf) <= limits.ALWAYS_UNROLLED,
                )
                is_this = frame is self.frames[-1] and loop.header == frame.position
                if loop.can_roll and not (
                    loop.watch or is_short or is_this or site in self.choices.rolled
                ):
                    self.choices.rolled.add(site)
                    raise Retrace

    def check_cost_of_gradient(self, start: int, passes: int | None) -> None:
        """The way back keeps the carry of each pass, apart from arrays that a pass only indexes."""
        if any(tape.is_reversed for tape in self.recorder.tapes):
            loop = next(
                node for node in reversed(self.recorder.builder.nodes[start:]) if node.op == "while"
            )
            indexed = reads_by_place(loop.attrs["body"])
            kept = (value for place, value in enumerate(loop.outputs) if place not in indexed)
            sizes = (math.prod(map(self.recorder.hint, value.shape)) for value in kept)
            if sum(sizes) * (passes or limits.UNKNOWN_COUNT) > MAX_TAPED_ELEMENTS:
                raise Unsupported("the gradient of a long loop would keep too much for each pass")

    # Arrays that may be the same memory.

    def ownership(self, *more: Any) -> Ownership:
        return Ownership([*roots_of(self.frames, self.world.pending), *more], self.loans)

    def _refuse_sharing(self, loan: Loan) -> None:
        self.recorder.require(loan.is_shared, "two variables are not one array", expect=False)

    def _check_loans(self, root: Traced) -> None:
        loans = [loan for loan in self.loans if loan.array is root or id(root) in loan.sources]
        for loan in self.ownership(root).loans if loans else ():
            if any(loan is each for each in loans):
                self._refuse_sharing(loan)

    def finish(self, result: Any) -> None:
        if self.recorder.has_structure and self.recorder.has_watches:
            raise Unsupported("it has a loop, and an np.errstate block that raises")
        seen = References([result, *(x for _, x in self.world.pending.effects())]).objects
        returned = [loan for loan in self.loans if id(loan.array) in seen]
        aliases.check_results(seen, self.lists.of_arrays(), returned)
        for loan in returned:
            has_twin = any(other is not loan and _are_related(loan, other) for other in returned)
            if has_twin or any(
                key in seen or x.guard is not None for key, x in loan.sources.items()
            ):
                self._refuse_sharing(loan)

    def append_to(self, resizing: Resizing, item: Any) -> None:
        if not self.lists.append_to_tail(resizing, item):
            super().append_to(resizing, item)

    def _has_a_loop_ahead(self) -> bool:
        frame = self.frames[-1]
        return self.keeps_loops and any(at >= frame.position for at in frame.graph.ends)

    # Calls.

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, GrowingList):
            owner.method("append" if name == "extend" else name)  # which stops if it has none
            return Bound(Internal(self.lists.call_method), (owner, name))
        if not isinstance(owner, Variant):
            return self.attributes.get(owner, name)
        if name in METHODS:  # a bound method could not leave the branch that made it

            def call(x: Any, /, *args: Any, **kwargs: Any) -> Any:
                return self.split(
                    x, lambda option: self.call(self.attribute(option, name), *args, **kwargs)
                )

            return Bound(Internal(call), (owner,))
        return self.split(owner, lambda option: self.attribute(option, name))

    def split(self, variant: Any, run: Callable[[Any], Any]) -> Any:
        """`run(option)`, for the option that the variant is in each run."""
        if not isinstance(variant, Variant):
            return run(variant)
        if variant.tag.fixed:
            return run(variant.options[int(variant.tag.example)])
        first = partial(run, variant.options[0])
        return fork(self, variant.is_option(0), first, lambda: self.split(variant.without(0), run))

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(function, Variant):
            return self.split(function, lambda option: self.call(option, *args, **kwargs))
        if isinstance(function, Outside) and self.frames:
            if function.object is deque and self._has_a_loop_ahead():
                self.world.pin(function)
                return self.lists.new_deque(*args, **kwargs)
            is_a_grid = function.object is np.ndindex or function.object is np.ndenumerate
            if is_a_grid and self.keeps_loops and self._is_iterated() and not kwargs:
                if found := grid_for(self.world.pin(function).object, args):
                    return found
        if isinstance(function, Outside) and class_of(function) is np.ufunc:
            if (variant := next(_variants_in(args), None)) is not None:
                return self._for_each_option(variant, function, args, kwargs)
        return super().call(function, *args, **kwargs)

    def _call_builtin(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.choices.is_enabled and self.frames and args:
            if function is plain.cond or function is plain.while_loop or function is plain.scan:
                return self._control_function(function, args, kwargs)
            if (result := self._structured_call(function, args, kwargs)) is not MISSING:
                return result
        return super()._call_builtin(function, args, kwargs)

    def _control_function(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """Their own nodes come first, since those are what a graph's reader expects."""
        frame = self.frames[-1]
        site, is_inside = frame.site(frame.position), self.recorder.is_structured
        if (is_inside or site in self.choices.as_python) and self.may_structure:
            return functions.as_python(self, function, *args, **kwargs)
        try:
            return super()._call_builtin(function, args, kwargs)
        except Unsupported as stop:
            if self.may_structure and not isinstance(stop, MayBeStopped):
                self.choices.as_python.add(site)
                raise Retrace from None
            raise

    def _structured_call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        first, is_item = args[0], function is operator.getitem or function is operator.setitem
        if is_item and not self._in_rule and not isinstance(first, Variant):
            key, values = elements.plain_key(args[1]), args[2:]
            if isinstance(first, Traced):
                values = tuple(elements.stored(value, first) for value in values)
            args = (first, key, *values)
            if next(_variants_in(args if isinstance(first, Traced) else key), None) is None:
                result = self._item(function, *args)
                return (
                    super()._call_builtin(function, args, kwargs) if result is MISSING else result
                )
        if any(function is test for test in _IDENTITY_TESTS):
            arrays = [x for x in args if isinstance(x, Traced) and x.form is Form.ARRAY]
            aliases.check_identity_test(
                arrays if len(arrays) == len(args) else (), self.lists.growing
            )
            for x in arrays if len(arrays) == len(args) else ():
                self._check_loans(x.root)
        if (
            (function is min or function is max)
            and args[1:]
            and not kwargs
            and self._are_changing_numbers(args)
        ):
            return reduce(partial(builtins.extreme, self, function), args)
        if self.may_structure and not kwargs:
            if (result := ordering.call(self, function, args)) is not MISSING:
                return result
        is_deep = id(function) in RULES and (
            is_item or all(function is not f for f in _ON_CONTAINERS)
        )
        is_method = isinstance(getattr(function, "__self__", None), list | dict | set)
        is_method |= isinstance(first, Outside) and any(function is f for f in _STORES)
        candidates = (*args, *kwargs.values())
        found = (
            _variants_in(candidates)
            if is_deep
            else (x for x in candidates if isinstance(x, Variant))
        )
        if not is_method and function is not slice and (variant := next(found, None)) is not None:
            return self._on_variant(variant, function, args, kwargs)
        if any(isinstance(x, GrowingList) for x in args) and not is_method:
            if isinstance(first, GrowingList) and _is_drained(function, kwargs):
                return self._drain(function, *args)
            return self.lists.pass_to(function, args, kwargs)
        if function is range and any(isinstance(x, Traced) for x in args) and self._is_iterated():
            self._range = counted_range(self, *args)
            return self._range
        if function is itertools.product and self._is_iterated() and not kwargs:
            return grid_for(function, args) or MISSING
        if function is reversed and self._range and first is self._range:
            return self._range.backwards()
        if _is_drained(function, kwargs) and len(args) <= 1 + (function is sum):
            return self._drain(function, *args)
        return MISSING

    def _are_changing_numbers(self, items: tuple[Any, ...]) -> bool:
        unsure = (
            isinstance(x, Variant)
            or (isinstance(x, Traced) and self.recorder.is_unsure(x) and x.dim is None)
            for x in items
        )
        return any(unsure) and all(map(builtins.is_number, items))

    def _item(self, function: Any, container: Any, key: Any, *value: Any) -> Any:
        if isinstance(container, GrowingList):
            return container.set_item(key, *value) if value else container.item(key)
        if isinstance(container, Traced):
            self.recorder.builder.location = self.location()
            if (
                type(key) is slice
                and is_changing(key.step)
                and self.recorder.loop_depth
                and container.ndim
            ):
                return self._strided(function, container, key, *value)
            return (elements.write_element if value else elements.read_element)(
                container, key, *value
            )
        if not (is_changing(key) and self.recorder.is_guess(key) and self.recorder.loop_depth):
            return MISSING
        if not value and is_numeric_list(self, container):
            return MISSING
        if isinstance(container, Outside) and class_of(container) is list and not value:
            container = tuple(self.world.contents(container))
        if not value and (found := tables.item_at(container, key)) is not MISSING:
            return found
        if type(container) is list:
            self.lists.make_dynamic(container)
        return MISSING

    def _strided(self, function: Any, x: Traced, key: slice, *value: Any) -> Any:
        """What is read is a copy, which stands for the view until either is written."""
        if any(isinstance(item, Traced) and item.root is x.root for item in value):
            return MISSING
        result = self.call(function, x, strided_places(key, x.shape[0]), *value)
        if not value:
            self.loans.append(Loan(result, scalar(True, BOOL), {id(x.root): x.root}))
        return result

    def _on_variant(
        self, variant: Variant, function: Any, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        if any(function is f for f in elements.OPERATORS):
            if (result := elements.on_variants(function, args)) is not MISSING:
                return result
        # These take the value of a number, and ask nothing of its type.
        takes_value = any(function is f for f in (float, range, operator.index)) or name_of(
            function
        ).startswith("math.")
        if takes_value and (same := variant.as_scalar()) is not None and same.dtype.kind != "b":
            return self.call(
                function, *_replaced(args, variant, same.in_form(Form.PYTHON)), **kwargs
            )
        return self._for_each_option(variant, function, args, kwargs)

    def _for_each_option(
        self, variant: Variant, function: Any, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        def run(option: Any) -> Any:
            named = {name: _replaced(item, variant, option) for name, item in kwargs.items()}
            return self.call(function, *_replaced(args, variant, option), **named)

        return self.split(variant, run)

    def _is_iterated(self) -> bool:
        """Whether the range that this instruction makes goes straight to a loop."""
        return self.may_structure and bool(self.frames[-1].iterates_next())

    def _drain(self, function: Any, items: Any, *start: Any) -> Any:
        if not self.may_structure or self.recorder.tapes:
            return MISSING
        if window := window_of(self, items):
            items = window.iterator(self)
        if (
            window
            or isinstance(items, GrowingList)
            or is_numeric_list(self, items)
            or (isinstance(items, Traced) and items.ndim == 1 and self._is_long(items))
        ):
            items = self.call(self.world.known(builtins.each, "each"), items)
        elif (
            type(items) is not Generator
            or id(items.frame.function.code) not in self.choices.consumed
        ):
            return MISSING
        frame: Any = items.frame
        return MISSING if frame.position else builtins.drain(self, function, frame, *start)

    def _is_long(self, x: Traced) -> bool:
        return not isinstance(x.shape[0], int) or x.shape[0] > limits.MAX_UNROLLED

    def _draw(self, name: str, generator: Outside, args: Any, kwargs: dict[str, Any]) -> Any:
        if not (self.recorder.is_structured or generator.guard in self._leases):
            return MISSING
        if generator.guard not in self._leases:
            self._leases[generator.guard] = draws.lease(
                self, generator, is_exact=self.choices.runs_regions
            )
        leased = self._leases[generator.guard]
        return draws.draw(self, leased, class_of(generator), name, args, kwargs)


def _is_drained(function: Any, kwargs: dict[str, Any]) -> bool:
    return any(function is f for f in builtins.CONSUMERS) and not kwargs


def _are_related(a: Loan, b: Loan) -> bool:
    return a.sources is b.sources or not a.sources.keys().isdisjoint(b.sources)


def _variants_in(item: Any) -> Iterator[Variant]:
    if isinstance(item, Variant):
        yield item
    elif type(item) in (tuple, list, slice):
        for part in (item.start, item.stop, item.step) if type(item) is slice else item:
            yield from _variants_in(part)


def _replaced(item: Any, variant: Variant, option: Any) -> Any:
    if type(item) is slice:
        return slice(*_replaced((item.start, item.stop, item.step), variant, option))
    if type(item) in (tuple, list) and any(x is variant for x in _variants_in(item)):
        return type(item)(_replaced(part, variant, option) for part in item)
    return option if item is variant else item
