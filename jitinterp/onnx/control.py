"""Branches, loops and guards."""

from collections.abc import Sequence

from jitinterp_ir import Node

from .blocks import branch, repeat, repeat_while
from .program import OnnxProgram, Tensor
from .table import form, inline, refusal


@form("guard")
def _guard(program: OnnxProgram, node: Node, condition: Tensor) -> None:
    reason = node.attrs.get("reason", "")
    if not reason or node.attrs.get("is_branch"):
        raise refusal(
            node,
            f"the trace took a branch on a value, and holds only if {reason or 'it is taken'}",
            "Use np.where, jitinterp.cond or jitinterp.while_loop",
        )
    program.fail_if(~condition if node.attrs["expect"] else condition, reason)


@form("assume")
def _assume(program: OnnxProgram, node: Node) -> None:
    dim = node.attrs["dim"]
    program.fail_if(program.size(dim) < 0, node.attrs.get("reason") or f"{dim} >= 0")


@form("draw")
def _draw(program: OnnxProgram, node: Node, *operands: Tensor) -> None:
    cause = "ONNX cannot follow the stream of a NumPy generator"
    raise refusal(node, cause, "Draw the numbers outside, and pass them as an argument")


def _keep(program: OnnxProgram, results: list[Tensor], node: Node) -> list[Tensor]:
    """ONNX wants an output of each If and Loop. One that has none is there for its checks."""
    if node.outputs:
        return results
    program.block.checks.append(results[0])
    return []


@form("cond")
def _cond(program: OnnxProgram, node: Node, flag: Tensor, *operands: Tensor) -> list[Tensor]:
    def side(name: str) -> list[Tensor]:
        return inline(program, node.attrs[name], operands) or [program.size(0)]

    results = branch(program, flag, lambda: side("then"), lambda: side("otherwise"))
    return _keep(program, results, node)


@form("while")
def _while(program: OnnxProgram, node: Node, *operands: Tensor) -> list[Tensor]:
    carried = len(node.outputs)

    def run(name: str, state: Sequence[Tensor]) -> list[Tensor]:
        return inline(program, node.attrs[name], [*state[:carried], *operands[carried:]])

    results = repeat_while(
        program,
        lambda *state: run("test", state)[0],
        operands[:carried] or [program.size(0)],
        lambda *state: run("body", state) or state,
    )
    return _keep(program, results, node)


@form("scan")
def _scan(program: OnnxProgram, node: Node, *operands: Tensor) -> list[Tensor]:
    carried = node.attrs["carried"]
    end = carried + node.attrs["scanned"]

    def step(i: Tensor, *state: Tensor) -> Sequence[Tensor]:
        rows = [x.take(i) for x in operands[carried:end]]
        arguments = [*state[:carried], *rows, *operands[end:]]
        return inline(program, node.attrs["body"], arguments) or state

    carry = operands[:carried] if node.outputs else [program.size(0)]
    results = _keep(program, repeat(program, node.attrs["length"], carry, step), node)
    # After no steps, a runtime cannot know the shape of the rows.
    stacks = zip(results[carried:], node.outputs[carried:], strict=True)
    return results[:carried] + [x.reshape(value.shape) for x, value in stacks]
