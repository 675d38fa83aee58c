"""LLVM IR for the functions, the statements and the memory accesses of the kernel IR."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from llvmlite import ir

from ...machine.loader import SYMBOL_PREFIX
from ...machine.target import has_feature
from ..ir import (
    BOOLEAN,
    VOID,
    Allocate,
    Assign,
    Break,
    Call,
    Cast,
    Choice,
    Const,
    Continue,
    Do,
    Expr,
    For,
    ForeignCall,
    Function,
    If,
    Load,
    Name,
    Pointer,
    Primitive,
    Return,
    Statement,
    Store,
    Symbol,
    Vector,
    While,
)
from ..ir.expressions import element_of
from ..ir.statements import Block, walk
from . import avx512, vectors
from .primitives import BYTE, EMITTERS, WORD, convert, declared, memory_type, value_type

FUNCTION_PREFIX = "jitinterp_"
MAX_STACK_BYTES = 1 << 14  # of one local array, since a thread's whole stack may be 128 kB
_CACHE_LINE = 64


def render(module: ir.Module, functions: Sequence[Function]) -> list[ir.Function]:
    """Add verified functions to a module. Their names there start with FUNCTION_PREFIX."""
    made = []
    for function in functions:
        parameters = [value_type(name.type) for name in function.parameters]
        kind = ir.FunctionType(value_type(function.result), parameters)
        made.append(ir.Function(module, kind, FUNCTION_PREFIX + function.name))
        made[-1].attributes.add("nounwind")
        if function.is_inlined:
            made[-1].attributes.add("alwaysinline")
    for function, empty in zip(functions, made, strict=True):
        _Renderer(function, empty).render()
    return made


class _Loop(NamedTuple):
    next_pass: ir.Block
    after: ir.Block


class _Renderer:
    def __init__(self, function: Function, target: ir.Function) -> None:
        self.function, self.target, self.module = function, target, target.module
        self.prologue = ir.IRBuilder(target.append_basic_block())  # allocates, before any loop
        self.builder = ir.IRBuilder(target.append_basic_block())
        self.loops: list[_Loop] = []
        self.borrowed: list[ir.Value] = []  # from the heap
        self.exit = target.append_basic_block()
        self.results: list[tuple[ir.Value, ir.Block]] = []
        # A name that is assigned once is a plain value. Any other gets a slot, which LLVM removes.
        self.values: dict[str, ir.Value] = {}
        statements = list(walk(function.body))
        assigned = [s.target for s in statements if isinstance(s, Assign | Allocate)]
        bound = [*function.parameters, *(s.index for s in statements if isinstance(s, For))]
        counts = Counter(name.name for name in assigned + bound)
        kinds = {name.name: name.type for name in assigned if counts[name.name] > 1}
        self.slots = {name: self.prologue.alloca(value_type(kinds[name])) for name in kinds}
        self.allocations = {s: self.stack(s) for s in statements if isinstance(s, Allocate)}

    def render(self) -> None:
        first = self.builder.block
        for statement, room in self.allocations.items():
            if room is None:
                self.allocations[statement] = self.heap(statement)
        self.prologue.branch(first)
        for name, value in zip(self.function.parameters, self.target.args, strict=True):
            self.define(name, value)
        self.block(self.function.body, self.exit if self.function.result is VOID else None)
        builder = ir.IRBuilder(self.exit)
        result = None
        if self.function.result is not VOID:
            kind = value_type(self.function.result)
            result = builder.phi(kind) if self.results else kind(None)
            for value, block in self.results:
                result.add_incoming(value, block)
        for memory in self.borrowed:
            builder.call(declared(self.module, "free", ir.VoidType(), [memory]), [memory])
        builder.ret_void() if result is None else builder.ret(result)

    def stack(self, statement: Allocate) -> ir.Value | None:
        element = element_of(statement.target)
        if statement.count * element.bytes > MAX_STACK_BYTES:
            return None
        room = self.prologue.alloca(memory_type(element), statement.count)
        if statement.count * element.bytes >= 4 * _CACHE_LINE:
            room.align = _CACHE_LINE
        return room

    def heap(self, statement: Allocate) -> ir.Value:
        """A kernel cannot raise MemoryError, so it takes the stack if the heap is full."""
        builder = self.prologue
        size = WORD(statement.count * element_of(statement.target).bytes + _CACHE_LINE)
        memory = builder.call(declared(self.module, "malloc", BYTE.as_pointer(), [size]), [size])
        self.borrowed.append(memory)
        asked = builder.block
        with builder.if_then(builder.icmp_unsigned("==", memory, memory.type(None)), likely=False):
            spare, refused = builder.alloca(BYTE, size), builder.block
        start = builder.phi(memory.type)
        start.add_incoming(memory, asked)
        start.add_incoming(spare, refused)
        padding = builder.and_(builder.neg(builder.ptrtoint(start, WORD)), WORD(_CACHE_LINE - 1))
        return builder.bitcast(builder.gep(start, [padding]), value_type(statement.target.type))

    def define(self, name: Name, value: ir.Value) -> None:
        if name.name in self.slots:
            self.builder.store(value, self.slots[name.name])
        else:
            self.values[name.name] = value

    def new_blocks(self, count: int) -> list[ir.Block]:
        return [self.target.append_basic_block() for _ in range(count)]

    def block(self, block: Block, then: ir.Block | None) -> None:
        """`then` is where control goes from the end. With None, no path reaches the end."""
        for statement in block:
            self.statement(statement)
        if not self.builder.block.is_terminated:
            self.builder.unreachable() if then is None else self.builder.branch(then)

    def statement(self, statement: Statement) -> None:
        builder = self.builder
        match statement:
            case Assign(target, value):
                self.define(target, self.value(value))
            case Store(pointer, index, value):
                self.store(pointer, self.place(pointer, index), value)
            case If(condition, then, otherwise):
                yes, no, after = self.new_blocks(3)
                self.branch(condition, yes, no, is_rare=statement.is_rare)
                for start, block in ((yes, then), (no, otherwise)):
                    builder.position_at_end(start)
                    self.block(block, after)
                builder.position_at_end(after)
            case For():
                self.counted_loop(statement)
            case While(condition, block):
                test, body, after = self.new_blocks(3)
                builder.branch(test)
                builder.position_at_end(test)
                self.branch(condition, body, after)
                builder.position_at_end(body)
                self.loop_body(block, _Loop(test, after))
                builder.position_at_end(after)
            case Allocate(target):
                self.define(target, self.allocations[statement])
            case Do(value):
                self.value(value)
            case Return(result):
                if result is not None:
                    self.results.append((self.value(result), builder.block))
                builder.branch(self.exit)
            case Break():
                builder.branch(self.loops[-1].after)
            case Continue():
                builder.branch(self.loops[-1].next_pass)

    def branch(
        self, condition: Expr, yes: ir.Block, no: ir.Block, *, is_rare: bool = False
    ) -> None:
        if isinstance(condition, Const):
            self.builder.branch(yes if condition.value else no)
        else:
            branch = self.builder.cbranch(self.value(condition), yes, no)
            if is_rare:
                branch.set_weights([1, 2000])

    def loop_body(self, block: Block, loop: _Loop) -> None:
        self.loops.append(loop)
        self.block(block, loop.next_pass)
        self.loops.pop()

    def counted_loop(self, loop: For) -> None:
        builder, sign = self.builder, "<" if loop.step > 0 else ">"
        start, stop = self.value(loop.start), self.value(loop.stop)
        before, (body, latch, after) = builder.block, self.new_blocks(3)
        builder.cbranch(builder.icmp_signed(sign, start, stop), body, after)
        builder.position_at_end(body)
        index = builder.phi(WORD)
        self.define(loop.index, index)
        self.loop_body(loop.body, _Loop(latch, after))
        builder.position_at_end(latch)
        following = builder.add(index, WORD(loop.step), flags=("nsw",))
        index.add_incoming(start, before)
        index.add_incoming(following, latch)
        back = builder.cbranch(builder.icmp_signed(sign, following, stop), body, after)
        back.set_metadata("llvm.loop", self.hints(loop))
        builder.position_at_end(after)

    def hints(self, loop: For) -> ir.MDValue:
        """Unrolling a loop of unknown length takes long to compile, and gains next to nothing."""
        hints: list[list[object]] = [["llvm.loop.unroll.runtime.disable"]]
        if interleave := _interleave(loop):
            hints.append(["llvm.loop.interleave.count", ir.IntType(32)(interleave)])
        if loop.is_masked and avx512.is_available():  # elsewhere a masked store may be very slow
            hints.append(["llvm.loop.vectorize.predicate.enable", ir.IntType(1)(1)])
        if loop.is_compact:
            hints = [["llvm.loop.unroll.disable"], ["llvm.loop.vectorize.enable", ir.IntType(1)(0)]]
        nodes = [self.module.add_metadata(hint) for hint in hints]
        identity = ir.MDValue(self.module, [], str(len(self.module.metadata)))
        identity.operands = (identity, *nodes)
        return identity

    def value(self, expr: Expr) -> ir.Value:
        builder = self.builder
        match expr:
            case Name(_, name):
                return builder.load(self.slots[name]) if name in self.slots else self.values[name]
            case Const(kind, number):
                return value_type(kind)(number)
            case Primitive(_, name, operands):
                return EMITTERS[name](builder, operands[0].type, *map(self.value, operands))
            case Load():
                return self.load(expr)
            case Cast(kind, operand):
                return convert(builder, self.value(operand), operand.type, kind)
            case Choice():
                return self.choice(expr)
            case Call(_, name, operands):
                callee = self.module.globals[FUNCTION_PREFIX + name]
                return builder.call(callee, [self.value(operand) for operand in operands])
            case ForeignCall():
                return self.foreign_call(expr)
            case Symbol(_, name):
                symbol = self.module.globals.get(SYMBOL_PREFIX + name)
                symbol = symbol or ir.GlobalVariable(self.module, WORD, SYMBOL_PREFIX + name)
                return builder.ptrtoint(symbol, WORD)
        raise TypeError(f"{expr!r} is no expression")

    def choice(self, expr: Choice) -> ir.Value:
        builder, (yes, no, after), results = self.builder, self.new_blocks(3), []
        self.branch(expr.condition, yes, no)
        for start, operand in ((yes, expr.then), (no, expr.otherwise)):
            builder.position_at_end(start)
            results.append((self.value(operand), builder.block))
            builder.branch(after)
        builder.position_at_end(after)
        chosen = builder.phi(value_type(expr.type))
        for result in results:
            chosen.add_incoming(*result)
        return chosen

    def foreign_call(self, call: ForeignCall) -> ir.Value:
        values, result = [self.value(operand) for operand in call.operands], value_type(call.type)
        if isinstance(call.address, Symbol):
            callee = declared(self.module, SYMBOL_PREFIX + call.address.name, result, values)
        else:
            kind = ir.FunctionType(result, [value.type for value in values])
            callee = self.builder.inttoptr(self.value(call.address), kind.as_pointer())
        return self.builder.call(callee, values)

    def place(self, pointer: Expr, index: Expr) -> ir.Value:
        return self.builder.gep(self.value(pointer), [self.value(index)], inbounds=True)

    def load(self, expr: Load) -> ir.Value:
        builder, place, kind = self.builder, self.place(expr.pointer, expr.index), expr.type
        if isinstance(kind, Vector) and expr.step != 1:
            places = (builder.gep(place, [WORD(lane * expr.step)]) for lane in range(kind.lanes))
            lanes = [self.tagged(builder.load(each), expr.pointer) for each in places]
            return vectors.gathered(builder, lanes)
        place = builder.bitcast(place, memory_type(kind).as_pointer())
        value = self.tagged(builder.load(place, align=element_of(expr.pointer).bytes), expr.pointer)
        return builder.icmp_unsigned("!=", value, BYTE(0)) if kind is BOOLEAN else value

    def store(self, pointer: Expr, place: ir.Value, expr: Expr) -> None:
        builder, value = self.builder, self.value(expr)
        value = builder.zext(value, BYTE) if expr.type is BOOLEAN else value
        place = builder.bitcast(place, value.type.as_pointer())
        self.tagged(builder.store(value, place, align=element_of(pointer).bytes), pointer)

    def tagged(self, access: ir.Instruction, pointer: Expr) -> ir.Instruction:
        """Each region is a class in LLVM's type-based alias analysis."""
        assert isinstance(pointer.type, Pointer)
        if region := pointer.type.region:
            add = self.module.add_metadata
            alias_class = add([region, add(["jitinterp"]), WORD(0)])
            access.set_metadata("tbaa", add([alias_class, alias_class, WORD(0)]))
        return access


def _interleave(loop: For) -> int:
    """A sum needs as many totals as NumPy's eight to be as accurate, so four 16-byte vectors."""
    values = (item.value for item in loop.body if isinstance(item, Assign))
    is_sum = any(isinstance(x, Primitive) and x.name == "add_in_any_order" for x in values)
    if loop.is_masked and avx512.is_available():
        return 1
    return 4 if is_sum and not has_feature("avx") else loop.interleave
