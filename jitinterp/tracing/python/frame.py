"""Runs one function's instructions. `decoding` lists them, and `Interpreter` does their work."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

from jitinterp_ir import Location

from ...calls.guards import MISSING, Read
from ..recording.budget import LoopStart
from ..recording.pending import Place
from ..recording.proxies import Cell, Function, Proxy
from ..recording.stores import store
from ..recording.traced import Traced
from ..stops import PythonOnly, Raised
from . import patterns
from .decoding import REFUSED, Advance, Handler, decode
from .host import Host

NULL = object()  # an empty place on the stack, or an unbound local
DONE = object()


class Frame:
    def __init__(self, host: Host, function: Function, arguments: list[Any]) -> None:
        self.host, self.function = host, function
        self.instructions, self.positions, self.names, iterates_at_once = decode(
            function.code, closes_generators=host.recorder.is_live
        )
        if iterates_at_once:
            arguments = [host.call(iter, *arguments)]
        unbound = len(self.names) - len(arguments) - len(function.closure)
        self.locals: list[Any] = [*arguments, *[NULL] * unbound, *function.closure]
        self.stack: list[Any] = []
        self.position = 0
        self.line = function.code.co_firstlineno
        self.keywords: tuple[str, ...] = ()
        self.finished = False
        self.loops: dict[int, LoopStart] = {}
        self._temporaries: dict[int, Traced] = {}  # by place: arrays that only the stack holds

    @property
    def location(self) -> Location:
        return Location(self.function.code.co_filename, self.line)

    def run(self) -> Any:
        """Run to the next `return` or `yield`, and give its value."""
        frames = self.host.frames
        frames.append(self)
        depth = len(frames)
        while (name := self.step(depth)) not in ("return", "yield"):
            pass
        self.finished = name == "return"
        frames.pop()
        return self.stack.pop()

    def step(self, depth: int) -> str:
        """Run one instruction, and give its name. A `return` or a `yield` is left to the caller."""
        frames, orders = self.host.frames, self.host.recorder.orders
        del frames[depth:]  # an error leaves its frames, to be located by, until it is caught
        name, argument, self.line, handler = self.instructions[self.position]
        self.position += 1
        self.host.budget.spend_instruction()
        if name in ("return", "yield"):
            return name
        orders.newest = None
        try:
            getattr(self, "do_" + name)(argument)
            if self._temporaries or orders.newest is not None:
                self._track_temporaries(name, orders.newest)
        except BaseException as error:
            if (raised := self.as_raised(error)) is None:
                raise
            del frames[depth:]
            self.unwind(raised, handler)
        return name

    def _track_temporaries(self, name: str, newest: Traced | None) -> None:
        stack, known = self.stack, {} if name == "copy" else self._temporaries
        self._temporaries = {k: x for k, x in known.items() if k < len(stack) and stack[k] is x}
        if newest is not None and stack and stack[-1] is newest:
            self._temporaries[len(stack) - 1] = newest

    def is_taking_temporary(self, x: Traced) -> bool:
        """Whether an operator of this frame has just taken the only reference to `x`."""
        is_operator = self.instructions[self.position - 1].name == "binary"
        return is_operator and any(x is item for item in self._temporaries.values())

    def as_raised(self, error: BaseException) -> Raised | None:
        """The error as one of the function's own, if it is one."""
        return error if isinstance(error, Raised) else None

    def unwind(self, raised: Raised, handler: Handler | None) -> None:
        if handler is None:
            self.finished = True
            raise raised
        del self.stack[handler.depth :]
        self.stack += [self.position] * handler.wants_position + [raised.error]
        self.do_jump(handler.target)

    def is_about_to_raise(self, position: int | None = None) -> bool:
        """Whether straight-line code leads from here to a `raise` that this frame lets out."""
        start = position or self.position
        for name, argument, _, handler in self.instructions[start:]:
            if name == "jump" and self.positions[argument] > start:  # as after `a < b < c`
                return self.is_about_to_raise(self.positions[argument])
            if name in ("raise", "return", "yield", "jump", "jump_if", "next"):
                return name == "raise" and handler is None
        return False

    def may_raise_at_this_branch(self) -> bool:
        """Whether the test that is running only decides between going on and a `raise`."""
        for position in range(self.position - 1, min(self.position + 2, len(self.instructions))):
            name, argument = self.instructions[position][:2]
            if name == "jump_if":
                return any(map(self.is_about_to_raise, (position + 1, self.positions[argument[1]])))
        return False

    def has_constant(self, item: object) -> bool:
        """Whether the function's code spells out this number or text."""
        groups = ((int, float), (str,), (bytes,))
        kinds = next((group for group in groups if type(item) in group), ())
        return any(type(x) in kinds and x == item for x in self.function.code.co_consts)

    def pop(self, count: int) -> list[Any]:
        items = self.stack[len(self.stack) - count :]
        del self.stack[len(self.stack) - count :]
        return items

    def push_call(self, function: Any, /, *args: Any, **kwargs: Any) -> None:
        self.stack.append(self.host.call(function, *args, **kwargs))

    # The stack and the variables.

    def do_unknown(self, name: str) -> None:
        syntax = REFUSED.get(name, name)
        raise PythonOnly(
            f"it uses syntax that the tracer does not follow ({syntax})", "Rewrite that line"
        )

    def do_constant(self, value: Any) -> None:
        self.stack.append(value)

    def do_null(self, _: None) -> None:
        self.stack.append(NULL)

    def do_pop(self, _: None) -> None:
        self.stack.pop()

    def do_copy(self, depth: int) -> None:
        self.stack.append(self.stack[-depth])

    def do_swap(self, depth: int) -> None:
        self.stack[-1], self.stack[-depth] = self.stack[-depth], self.stack[-1]

    def do_load(self, index: int) -> None:
        if self.locals[index] is NULL:
            raise Raised(UnboundLocalError(self.names[index]))
        self.stack.append(self.locals[index])

    def do_take(self, index: int) -> None:
        self.stack.append(self.locals[index])
        self.locals[index] = NULL

    def do_store(self, index: int) -> None:
        self.locals[index] = self.stack.pop()

    def do_delete(self, index: int) -> None:
        self.do_load(index)
        self.stack.pop()
        self.locals[index] = NULL

    def do_make_cell(self, index: int) -> None:
        self.locals[index] = Cell(MISSING if self.locals[index] is NULL else self.locals[index])

    def do_load_cell(self, index: int) -> None:
        cell, name = self.locals[index], self.names[index]
        value = cell.contents if isinstance(cell, Cell) else self.host.load_cell(cell, name)
        if value is MISSING:
            raise NameError(name)
        self.stack.append(value)

    def do_store_cell(self, index: int) -> None:
        cell, name = self.locals[index], self.names[index]
        if isinstance(cell, Cell):
            cell.contents = self.stack.pop()
        else:
            store(self.host.world, Place(Read.CELL, cell, None, name), self.stack.pop())

    def do_load_global(self, name: str) -> None:
        self.stack.append(self.host.load_global(self.function, name))

    def do_set_global(self, name: str) -> None:
        place = Place(Read.ITEM, self.function.globals, name, name)
        store(self.host.world, place, self.stack.pop())

    def do_attribute(self, name: str) -> None:
        self.stack.append(self.host.attributes.get(self.stack.pop(), name))

    def do_set_attribute(self, name: str) -> None:
        value, owner = self.pop(2)
        self.host.attributes.set(owner, name, value)

    def do_import(self, name: str) -> None:
        level, names = self.pop(2)
        self.stack.append(self.host.import_module(self.function, name, names, level))

    def do_import_from(self, name: str) -> None:
        self.stack.append(self.host.import_from(self.stack[-1], name))

    # Operators and collections.

    def do_unary(self, function: Callable[[Any], Any]) -> None:
        self.push_call(function, self.stack.pop())

    def do_binary(self, function: Callable[[Any, Any], Any]) -> None:
        self.push_call(function, *self.pop(2))

    def do_is(self, negate: int) -> None:
        self.stack.append(self.host.call(operator.is_, *self.pop(2)) != bool(negate))

    def do_contains(self, negate: int) -> None:
        item, container = self.pop(2)
        self.stack.append(bool(self.host.call(operator.contains, container, item)) != bool(negate))

    def do_set_item(self, _: None) -> None:
        value, container, key = self.pop(3)
        self.host.call(operator.setitem, container, key, value)

    def do_slice(self, count: int) -> None:
        self.stack.append(slice(*self.pop(count)))

    def do_collect(self, argument: tuple[Callable[[list[Any]], Any], int]) -> None:
        if isinstance(argument[0], type):
            self.stack.append(argument[0](self.pop(argument[1])))
        else:  # the parts of an f-string
            self.push_call(argument[0], tuple(self.pop(argument[1])))

    def do_add_to(self, argument: tuple[str, int]) -> None:
        item = self.stack.pop()
        self.host.call(getattr(self.stack[-argument[1]], argument[0]), item)

    def do_dict(self, count: int) -> None:
        items = self.pop(2 * count)
        self.stack.append(dict(zip(items[::2], items[1::2], strict=True)))

    def do_dict_of_keys(self, count: int) -> None:
        *values, keys = self.pop(count + 1)
        self.stack.append(dict(zip(keys, values, strict=True)))

    def do_dict_add(self, depth: int) -> None:
        key, value = self.pop(2)
        self.stack[-depth][key] = value

    def do_merge_keywords(self, depth: int) -> None:
        more = self._as_mapping(self.stack.pop())
        if not more.keys().isdisjoint(self.stack[-depth]):
            raise TypeError("a keyword is given twice")
        self.stack[-depth].update(more)

    def _as_mapping(self, item: Any) -> dict[Any, Any]:
        """The operand of `**`. Unlike `dict`, that takes no list of pairs."""
        if type(item) is not dict and not self.host.call(hasattr, item, "keys"):
            raise TypeError("the operand of ** must be a mapping")
        entries: dict[Any, Any] = self.host.call(dict, item)
        return entries

    def do_merge(self, depth: int) -> None:
        more = self._as_mapping(self.stack.pop())
        self.stack[-depth].update(more)

    def do_unpack(self, count: int) -> None:
        iterator = self.host.call(iter, self.stack.pop())
        items = [item for _, item in zip(range(count + 1), iterator, strict=False)]
        if len(items) != count:
            raise Raised(ValueError(f"expected {count} values to unpack"))
        self.stack += reversed(items)

    def do_unpack_starred(self, counts: tuple[int, int]) -> None:
        items = list(self.host.call(iter, self.stack.pop()))
        before, after = counts[0], len(items) - counts[1]
        if after < before:
            raise Raised(ValueError("not enough values to unpack"))
        self.stack += reversed([*items[:before], items[before:after], *items[after:]])

    # Control flow.

    def do_jump(self, target: int) -> None:
        self.position = self.positions[target]

    def do_jump_if(self, argument: tuple[bool, int]) -> None:
        condition = self.stack.pop()
        if (condition if type(condition) is bool else self.host.call(bool, condition)) == argument[
            0
        ]:
            self.do_jump(argument[1])

    def do_next(self, step: Advance) -> None:
        iterator = self.stack[-step.depth]
        self.host.budget.begin_pass(self.loops, self.position, iterator)
        self.stack.append(next(iterator, DONE))
        if self.stack[-1] is DONE:
            self.do_jump(step.end)
            if not step.is_popped_there:
                self.pop(2)

    def do_delegate(self, step: Advance) -> None:
        """One step of `yield from`."""
        iterator = self.stack[-1 - step.depth]
        self.stack[-1] = next(iterator, DONE)
        if self.stack[-1] is DONE:
            self.pop(1 if step.is_popped_there else 2)
            self.stack.append(iterator.result if isinstance(iterator, Generator) else None)
            self.do_jump(step.end)

    def do_match_kind(self, flag: int) -> None:
        self.stack.append(patterns.has_flag(self.host, self.stack[-1], flag))

    def do_match_keys(self, _: None) -> None:
        self.stack.append(patterns.match_keys(self.host, self.stack[-2], self.stack[-1]))

    def do_match_class(self, count: int) -> None:
        subject, cls, names = self.pop(3)
        self.stack.append(patterns.match_class(self.host, subject, cls, names, count))

    # Calls.

    def do_keywords(self, _: None) -> None:
        self.keywords = self.stack.pop()

    def do_call(self, count: int) -> None:
        function, *args = [item for item in self.pop(count + 2) if item is not NULL]
        names, self.keywords = self.keywords, ()
        split = len(args) - len(names)
        if function is super and not args:
            args, split = self._super_arguments(), 2
        self.push_call(function, *args[:split], **dict(zip(names, args[split:], strict=True)))

    def do_call_unpacked(self, _: None) -> None:
        kwargs = self.stack.pop()
        function, args = [item for item in self.pop(3) if item is not NULL]
        self.push_call(function, *self.host.call(iter, args), **{} if kwargs is NULL else kwargs)

    def do_call_super(self, _: None) -> None:
        self.push_call(*self.pop(3))

    def _super_arguments(self) -> list[Any]:
        self.do_load_cell(self.names.index("__class__"))
        first = self.locals[0]
        return [self.stack.pop(), first.contents if isinstance(first, Cell) else first]

    def do_function(self, _: None) -> None:
        self.stack.append(Function(self.stack.pop(), self.function.globals))

    def do_function_part(self, name: str) -> None:
        value, function = self.pop(2)
        setattr(function, name, value)
        self.stack.append(function)

    # Exceptions and `with`.

    def do_raise(self, count: int) -> None:
        error = self.pop(count)[0] if count else self.host.handling
        if not isinstance(error, BaseException):
            error = self.host.call(error)
        raise Raised(error) if isinstance(error, BaseException) else TypeError("not an exception")

    def do_begin_handler(self, _: None) -> None:
        self.stack.insert(-1, self.host.handling)
        self.host.handling = self.stack[-1]

    def do_end_handler(self, _: None) -> None:
        self.host.handling = self.stack.pop()

    def do_match_error(self, _: None) -> None:
        self.push_call(isinstance, self.stack[-2], self.stack.pop())

    def do_special(self, name: str) -> None:
        self.stack.append(self.host.attributes.special(self.stack.pop(), name))
        if self.stack[-1] is MISSING:
            raise TypeError("not a context manager")

    def do_exit_with_error(self, depth: int) -> None:
        error = self.stack[-1]
        traceback = Proxy()  # which is not None, and stops the trace if it is used
        cls = self.host.attributes.class_value(type(error))
        self.push_call(self.stack[-depth], cls, error, traceback)


class Generator(Proxy):
    """A generator, for iteration only. It has no `try`, so nothing is owed when it is dropped."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.result: Any = None  # what it has just returned

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        self.result = None
        if self.frame.finished:
            raise StopIteration
        try:
            value = self.frame.run()
        except Raised as raised:
            if isinstance(raised.error, StopIteration):
                raise RuntimeError("a generator raised StopIteration") from None
            raise
        if self.frame.finished:
            self.result = value
            raise StopIteration
        self.frame.stack.append(None)  # the value of the `yield`
        return value
