"""Matrix products, and factorisations as loops over the columns of a batch of matrices."""

from jitinterp_ir import Dim, Node, Shape
from jitinterp_ir.dims import product, symbols_in

from .blocks import branch, repeat
from .program import FLOAT32, FLOAT64, INT64, OnnxProgram, Tensor, concatenate, where
from .selection import length
from .table import form


def _shielded(x: Tensor) -> Tensor:
    """A Sum of one term keeps onnxruntime from folding a neighbour into a MatMul.

    It would round a constant factor to float32, and it crashes on a Transpose behind a Cast.
    """
    is_at_risk = x.dtype == FLOAT64 or (x.dtype == FLOAT32 and x.program.has_casts)
    return x.op("Sum") if is_at_risk and x.known is None else x


@form("matmul")
def _matmul(program: OnnxProgram, node: Node, a: Tensor, b: Tensor) -> Tensor:
    left, right = (value.shape for value in node.inputs)
    shape = node.outputs[0].shape
    a, b = (x.widen() if x.dtype.kind == "f" else x.cast(INT64) for x in (a, b))

    def multiply() -> list[Tensor]:
        # onnxruntime folds a Transpose into a MatMul, and then misreads it beside a vector.
        rows = a.unsqueeze(0) if len(left) == 1 else a
        columns = b.unsqueeze(1) if len(right) == 1 else b
        result = _shielded(_shielded(rows).op("MatMul", _shielded(columns)))
        return [result if min(len(left), len(right)) > 1 else result.reshape(shape)]

    def zeros() -> list[Tensor]:
        return [program.full(shape, 0, a.dtype)]

    # onnxruntime gets empty products wrong, but for those of two matrices.
    if 0 in left + right:
        return zeros()[0]
    if len(left) == len(right) == 2 or not symbols_in(left + right):
        return multiply()[0]
    if len(right) == 2:
        rows = a.reshape([product(left[:-1]), left[-1]])
        return _shielded(_shielded(rows).op("MatMul", _shielded(b))).reshape(shape)
    return branch(program, (length(a) > 0) & (length(b) > 0), multiply, zeros)[0]


def _eliminate(matrices: Tensor, count: Dim, n: Dim, width: Dim) -> tuple[Tensor, Tensor, Tensor]:
    """Gaussian elimination with partial pivoting, on a [count, n, width] tensor.

    Gives the rows, which are valid from the diagonal on, the pivots, and the permutations' signs.
    """
    program = matrices.program
    rows = program.iota(n).reshape([1, n, 1])

    def step(k: Tensor, a: Tensor, sign: Tensor) -> list[Tensor]:
        sizes = where(rows < k, -1, abs(a.slice(k, k + 1, 2)))
        best = sizes.op("ArgMax", dtype=INT64, axis=1)
        order = where(rows.equals(k), best, where(rows.equals(best), k, rows))
        a = a.op("GatherElements", order.expand([count, n, width]), axis=1)
        top = a.slice(k, k + 1, 1)
        pivot = top.slice(k, k + 1, 2)
        factors = a.slice(k, k + 1, 2) / where(pivot.equals(0), 1, pivot)
        return [where(rows > k, a - factors * top, a), where(best.equals(k), sign, -sign)]

    start = [matrices, program.full([count, 1, 1], 1, FLOAT64)]
    upper, sign = repeat(program, program.size(n) * (length(matrices) > 0).cast(INT64), start, step)
    diagonal = program.iota(n) * program.size(width + 1)
    return upper, upper.reshape([count, n * width]).take(diagonal, 1), sign.reshape([count])


def solve(a: Tensor, b: Tensor, batch: Shape, n: Dim, columns: Dim) -> Tensor:
    """For a [*batch, n, n] and a [*batch, n, columns] tensor."""
    program, count = a.program, product(batch)
    joined = concatenate([a.reshape([count, n, n]), b.reshape([count, n, columns])], 2)
    upper, pivots, _ = _eliminate(joined, count, n, n + columns)
    program.fail_if(pivots.equals(0).any(), "the matrix is not singular")
    rows = program.iota(n).reshape([1, n, 1])

    def step(i: Tensor, x: Tensor) -> list[Tensor]:
        k = program.size(n - 1) - i
        column = upper.slice(k, k + 1, 2)
        found = x.slice(k, k + 1, 1) / column.slice(k, k + 1, 1)
        return [where(rows < k, x - column * found, where(rows.equals(k), found, x))]

    return repeat(program, n, [upper.slice(n, n + columns, 2)], step)[0]


@form("solve")
def _solve(program: OnnxProgram, node: Node, a: Tensor, b: Tensor) -> Tensor:
    n, shape = node.inputs[0].shape[-1], node.outputs[0].shape
    if len(node.inputs[1].shape) == 1:
        b, full = b.unsqueeze(1), (*shape, 1)
    else:
        full = shape
    batch = full[:-2]
    return solve(a.expand([*batch, n, n]), b.expand(full), batch, n, full[-1]).reshape(shape)


@form("det", "slogdet")
def _determinant(program: OnnxProgram, node: Node, a: Tensor) -> list[Tensor]:
    """As in NumPy, the determinant comes from its logarithm, so no partial product overflows."""
    batch, n = node.outputs[0].shape, node.inputs[0].shape[-1]
    count, axis = product(batch), program.vector([1])
    _, pivots, sign = _eliminate(a.reshape([count, n, n]), count, n, n)
    sign = sign * where(pivots < 0, -1, 1).op("ReduceProd", axis, keepdims=0)
    logarithm = abs(pivots).op("Log").op("ReduceSum", axis, keepdims=0)
    is_singular = pivots.equals(0).cast(FLOAT64).op("ReduceSum", axis, keepdims=0) > 0
    sign, logarithm = where(is_singular, 0, sign), where(is_singular, float("-inf"), logarithm)
    results = [sign * logarithm.op("Exp")] if node.op == "det" else [sign, logarithm]
    return [x.reshape(batch) for x in results]


@form("cholesky")
def _cholesky(program: OnnxProgram, node: Node, a: Tensor) -> Tensor:
    shape = node.inputs[0].shape
    count, n = product(shape[:-2]), shape[-1]
    flip = [0, 2, 1] if node.attrs["upper"] else [0, 1, 2]
    rows, columns = program.iota(n).reshape([1, n, 1]), program.iota(n)

    def step(k: Tensor, x: Tensor) -> list[Tensor]:
        column = x.slice(k, k + 1, 2)
        pivot = column.slice(k, k + 1, 1)
        program.fail_if((pivot <= 0).any(), "the matrix is positive definite")
        root = pivot.op("Sqrt")
        column = where(rows.equals(k), root, column / root)
        rest = x - column * column.transpose([0, 2, 1])
        return [where(columns > k, rest, where(columns.equals(k), column, x))]

    (lower,) = repeat(program, n, [a.reshape([count, n, n]).transpose(flip)], step)
    return where(rows < columns, 0, lower).transpose(flip).reshape(shape)
