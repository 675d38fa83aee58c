"""What each op becomes when some of its operands have gained a leading axis, of rows.

A form is `form(node, count, *operands)`. It gives the outputs with that axis, or None if it cannot.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jitinterp_ir import Dim, Node
from jitinterp_ir.dims import product

from ..ops import OPS, Kind
from ..ops.reductions import REDUCTIONS, SEARCHES
from ..ops.updates import PATH_ATTRIBUTES
from ..ops.views import whole
from .terms import TESTS, Term


class Operand(NamedTuple):
    term: Term
    has_rows: bool

    @property
    def rank(self) -> int:
        """That of one row."""
        return self.term.ndim - self.has_rows

    def aligned(self, rank: int) -> Term:
        """Ready to broadcast against rows of this rank."""
        return self.term.expand(*range(1, 1 + rank - self.rank)) if self.has_rows else self.term

    def stacked(self, count: Dim) -> Term:
        return self.term if self.has_rows else self.term.broadcast((count, *self.term.shape))

    def rows_last(self) -> Term:
        """Indices and masks select on leading axes, so they find the rows out of their way here."""
        if self.has_rows:
            return self.term.transpose([*range(1, self.term.ndim), 0])
        return self.term.expand(self.rank) if self.rank else self.term


Form = Callable[..., list[Term] | None]
FORMS: dict[str, Form] = {}


def batched(node: Node, count: Dim, operands: list[Operand]) -> list[Term] | None:
    form = _pointwise if OPS[node.op].kind is Kind.POINTWISE else FORMS.get(node.op)
    return form(node, count, *operands) if form else None


def _form(*ops: str) -> Callable[[Form], Form]:
    def register(form: Form) -> Form:
        FORMS.update(dict.fromkeys(ops, form))
        return form

    return register


def _rows_first(x: Term) -> Term:
    return x.transpose([x.ndim - 1, *range(x.ndim - 1)])


def _shifted(name: str, attribute: Any, count: Dim) -> Any:
    """An attribute that speaks of axes, once there is another in front."""
    match name:
        case "axis":
            return attribute + 1
        case "axes":
            return tuple(axis + 1 for axis in attribute)
        case "key":
            return (whole(count), *attribute)
        case "shape":
            return (count, *attribute)
    return attribute


def _step(op: str, attribute: Any, count: Dim) -> tuple[str, Any]:
    shifted = _shifted(PATH_ATTRIBUTES[op], attribute, count)
    return op, (0, *shifted) if op == "transpose" else shifted


def _pointwise(node: Node, count: Dim, *operands: Operand) -> list[Term]:
    terms = [x.aligned(len(node.outputs[0].shape)) for x in operands]
    if len(node.outputs) > 1 or node.op in TESTS:  # a test keeps its own `decides`
        return terms[0].emitter.node(node.op, *terms, **node.attrs)
    return [terms[0].emitter.op(node.op, *terms, **node.attrs)]


@_form(*REDUCTIONS, *SEARCHES, "accumulate", "sort", "argsort", "concatenate", "stack")
@_form("index", "split", "reshape", "part", "diagonal", "det", "slogdet", "cholesky")
@_form("stop_gradient", "windows", "cho_factor", "solve_triangular", "multiply_triangular")
@_form("lu_factor", "pivot_order", "solve_banded", "expm", "cho_solve", "invert_triangular")
def _along_later_axes(node: Node, count: Dim, *operands: Operand) -> list[Term]:
    attrs = {name: _shifted(name, attribute, count) for name, attribute in node.attrs.items()}
    return operands[0].term.emitter.node(node.op, *(x.stacked(count) for x in operands), **attrs)


@_form("fft")
def _fft(node: Node, count: Dim, x: Operand, factor: Operand) -> list[Term] | None:
    attrs = {**node.attrs, "axis": node.attrs["axis"] + 1}
    return None if factor.has_rows else [x.term.op("fft", factor.term, **attrs)]


@_form("transpose")
def _transpose(node: Node, count: Dim, x: Operand) -> list[Term]:
    return [x.term.transpose(_step("transpose", node.attrs["axes"], count)[1])]


@_form("broadcast")
def _broadcast(node: Node, count: Dim, x: Operand) -> list[Term]:
    shape = node.outputs[0].shape
    return [x.aligned(len(shape)).broadcast((count, *shape))]


def _as_matrix(x: Operand, *, is_column: bool) -> Operand:
    if x.rank > 1:
        return x
    return Operand(x.term.expand(x.term.ndim - 1 + is_column), x.has_rows)


def _one_product(stack: Term, other: Term) -> Term:
    flat = stack.reshape((product(stack.shape[:-1]), stack.shape[-1]))
    return (flat @ other).reshape(stack.shape[:-1] + other.shape[1:])


@_form("matmul")
def _matmul(node: Node, count: Dim, a: Operand, b: Operand) -> list[Term]:
    if not b.has_rows and b.rank <= 2:
        return [_one_product(a.term, b.term)]
    if not a.has_rows and a.rank <= 2:
        turned = _one_product(
            b.term.mT if b.rank > 1 else b.term, a.term.mT if a.rank > 1 else a.term
        )
        return [turned.mT if min(a.rank, b.rank) > 1 else turned]
    a, b = _as_matrix(a, is_column=False), _as_matrix(b, is_column=True)
    rank = max(a.rank, b.rank)
    return [(a.aligned(rank) @ b.aligned(rank)).reshape((count, *node.outputs[0].shape))]


@_form("solve")
def _solve(node: Node, count: Dim, a: Operand, b: Operand) -> list[Term]:
    shape, b = node.outputs[0].shape, _as_matrix(b, is_column=True)
    if a.has_rows:
        rank = max(a.rank, b.rank)
        return [a.aligned(rank).op("solve", b.aligned(rank)).reshape((count, *shape))]
    sides = b.rows_last()
    sides = sides.reshape((*sides.shape[:-2], product(sides.shape[-2:])))
    return [_rows_first(a.term.op("solve", sides).reshape((*shape, count)))]


def _row_by_row(indices: Sequence[Operand], count: Dim) -> list[Term]:
    """The indices, after one that picks each row in turn."""
    rank = max(index.rank for index in indices)
    rows = indices[0].term.emitter.iota(count).expand(*range(1, 1 + rank))
    return [rows, *(index.aligned(rank) for index in indices)]


@_form("searchsorted")
def _searchsorted(node: Node, count: Dim, table: Operand, x: Operand) -> list[Term] | None:
    return None if table.has_rows else [table.term.op(node.op, x.term, **node.attrs)]


@_form("guard")
def _guard(node: Node, count: Dim, flag: Operand) -> list[Term]:
    throughout = flag.term.op("all" if node.attrs["expect"] else "any", axes=(0,))
    return flag.term.emitter.node("guard", throughout, **node.attrs)


@_form("gather", "compress")
def _select(node: Node, count: Dim, x: Operand, *indices: Operand) -> list[Term] | None:
    if any(index.has_rows for index in indices):
        if node.op == "compress":
            return None
        return [x.term.op("gather", *_row_by_row(indices, count)[not x.has_rows :])]
    return [_rows_first(x.rows_last().op(node.op, *(i.term for i in indices), **node.attrs))]


def _reads_as_it_writes(write: Node) -> bool:
    """See `source` in the op's rule. That holds for vectors only, and only with unequal strides."""
    if (source := write.attrs.get("source")) is None:
        return False
    paths = (source, write.attrs.get("path", ()))
    keys = [key for path in paths for op, key in path if op == "index"]
    steps = (item[1] for key in keys for item in key if isinstance(item, tuple))
    return len(write.inputs[0].shape) > 1 or any(step != 1 for step in steps)


@_form("write")
def _write(
    node: Node, count: Dim, base: Operand, value: Operand, *indices: Operand
) -> list[Term] | None:
    has_own_places = any(index.has_rows for index in indices)
    if (has_own_places and indices[0].term.dtype == bool) or _reads_as_it_writes(node):
        return None
    path, region = node.attrs.get("path", ()), node.inputs[0].type
    for op, attribute in path:
        region = OPS[op].infer(region, **{PATH_ATTRIBUTES[op]: attribute})  # type: ignore[assignment]
    path = tuple(_step(op, attribute, count) for op, attribute in path)
    if not indices:
        return [base.stacked(count).op("write", value.aligned(region.ndim), path=path)]
    if has_own_places:
        places = _row_by_row(indices, count)
        new = value.aligned(places[0].ndim - 1 + region.ndim - len(indices))
        return [base.stacked(count).op("write", new, *places, **{**node.attrs, "path": path})]
    attrs = {**node.attrs, "path": (*path, ("transpose", (*range(1, region.ndim + 1), 0)))}
    return [base.stacked(count).op("write", value.rows_last(), *(i.term for i in indices), **attrs)]
