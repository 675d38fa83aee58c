"""ONNX's If and Loop, whose bodies are built by calling Python functions."""

from collections.abc import Callable, Sequence

from jitinterp_ir import Dim, DType

from .program import BOOL, INT64, Block, OnnxProgram, Tensor


def _body(
    program: OnnxProgram, dtypes: Sequence[DType], build: Callable[..., Sequence[Tensor]]
) -> Block:
    outer = program.block
    program.block = inner = Block(dict(outer.sizes))
    inner.inputs = [program.fresh("carry", dtype) for dtype in dtypes]
    inner.outputs = [x.op("Identity") for x in program.finish(build(*inner.inputs))]
    program.block = outer
    return inner


def branch(
    program: OnnxProgram,
    flag: Tensor,
    then: Callable[[], Sequence[Tensor]],
    otherwise: Callable[[], Sequence[Tensor]],
) -> list[Tensor]:
    yes, no = _body(program, [], then), _body(program, [], otherwise)
    dtypes = [x.dtype for x in yes.outputs]
    return program.node("If", [flag], dtypes, then_branch=yes, else_branch=no)


def repeat(
    program: OnnxProgram,
    times: Dim | Tensor,
    carry: Sequence[Tensor],
    step: Callable[..., Sequence[Tensor]],
) -> list[Tensor]:
    """`step(i, *carry)` gives the next carry, and then any rows to collect."""
    return _loop(program, program.size(times), program.constant(True), carry, step, None)


def repeat_while(
    program: OnnxProgram,
    test: Callable[..., Tensor],
    carry: Sequence[Tensor],
    step: Callable[..., Sequence[Tensor]],
) -> list[Tensor]:
    return _loop(program, None, test(*carry), carry, lambda _, *state: step(*state), test)


def _loop(
    program: OnnxProgram,
    times: Tensor | None,
    start: Tensor,
    carry: Sequence[Tensor],
    step: Callable[..., Sequence[Tensor]],
    test: Callable[..., Tensor] | None,
) -> list[Tensor]:
    def build(i: Tensor, going: Tensor, *state: Tensor) -> list[Tensor]:
        program.scalars |= {i.name, going.name}
        results = step(i, *state)
        return [test(*results) if test else going, *results]

    body = _body(program, [INT64, BOOL, *(x.dtype for x in carry)], build)
    dtypes = [x.dtype for x in body.outputs[1:]]
    return program.node("Loop", [times, start, *carry], dtypes, body=body)
