"""From messages to verified graphs. Nothing in a message is taken on trust."""

from collections.abc import Iterable
from typing import Any

from jitinterp_ir import Dim, Graph, GraphError, Location, Node, Stage, TensorType, Value
from jitinterp_ir.dims import expansion, symbol, terms
from jitinterp_ir.types import MAX_RANK

from ..errors import FormatError
from ..graphs import verify
from ..ops import OPS, named
from . import limits
from .container import Contents
from .limits import require, short_text, within
from .refusals import admit
from .schema import graph_pb2 as pb
from .tensors import check_extent, dtype_of


class GraphReader:
    """Reads graphs from the table of one file."""

    def __init__(self, contents: Contents) -> None:
        self._contents, self._table = contents, contents.message.graphs
        within(len(self._table.graphs), limits.GRAPHS, "graphs")
        nodes = 0
        for graph in self._table.graphs:
            within(len(graph.stages), limits.STAGES, "stages")
            nodes += sum(len(stage.nodes) for stage in graph.stages)
        within(nodes, limits.NODES, "nodes")
        self._files: dict[int, str] = {}
        self._taken: set[int] = set()

    def graph(self, place: int) -> Graph:
        """The graph at this position in the table. Each can be asked for once."""
        try:
            graph = self._graph(place, len(self._table.graphs), 0)
            verify(graph)
        except GraphError as error:
            raise FormatError(f"its graph is not valid: {error}") from None
        return graph

    def _graph(self, place: int, before: int, depth: int) -> Graph:
        within(depth, limits.GRAPH_DEPTH, "levels of subgraphs")
        require(place < before, f"it refers to graph {place}, which is missing or out of order")
        # With sharing, a few bytes could stand for more nodes than any pass could visit.
        require(place not in self._taken, f"it uses graph {place} twice")
        self._taken.add(place)
        message, stages = self._table.graphs[place], []
        values: list[Value] = []
        for stage in message.stages:
            inputs = tuple(Value(_type(item.type), short_text(item.name)) for item in stage.inputs)
            values += inputs
            nodes = []
            for item in stage.nodes:
                nodes.append(self._node(item, values, place, depth))
                values += nodes[-1].outputs
            stages.append(Stage(inputs, tuple(nodes), _use(stage.outputs, values)))
        return Graph(short_text(message.name), tuple(stages))

    def _node(self, message: pb.Node, values: list[Value], place: int, depth: int) -> Node:
        require(message.op in OPS, f"it has the op {message.op[:40]!r}, which may be too new")
        attrs: dict[str, Any] = {}
        for item in message.attributes:
            key = short_text(item.name)
            require(key.isidentifier() and key not in attrs, "an attribute is misnamed or repeated")
            if item.value.HasField("graph"):
                attrs[key] = self._graph(item.value.graph, place, depth + 1)
            else:
                attrs[key] = self._attribute(item.value, 0)
        outputs = tuple(Value(_type(kind)) for kind in message.outputs)
        location = self._location(message.location) if message.HasField("location") else None
        node = Node(message.op, _use(message.inputs, values), outputs, attrs, location)
        admit(node)
        return node

    def _location(self, message: pb.Location) -> Location:
        if message.file not in self._files:
            require(message.file < len(self._table.source_files), "a location names no file")
            self._files[message.file] = short_text(self._table.source_files[message.file])
        return Location(self._files[message.file], message.line)

    def _attribute(self, message: pb.Attribute, depth: int) -> Any:
        within(depth, limits.TUPLE_DEPTH, "levels of tuples")
        match message.WhichOneof("kind"):
            case "none":
                return None
            case "flag":
                return message.flag
            case "dim":
                return _dim(message.dim)
            case "text":
                return short_text(message.text)
            case "dtype":
                return dtype_of(message.dtype)
            case "tensor":
                return self._contents.tensor(message.tensor)
            case "tuple":
                return tuple(self._attribute(item, depth + 1) for item in message.tuple.items)
            case "function":
                call = (self._attribute(item, depth + 1) for item in message.function.call)
                return named.resolve((message.function.name, *call))
        raise FormatError("an attribute is empty, or has a graph inside a tuple")


def _use(numbers: Iterable[int], values: list[Value]) -> tuple[Value, ...]:
    try:
        return tuple(values[number] for number in numbers)
    except IndexError:
        raise FormatError("it uses a value that is not yet defined") from None


def _type(message: pb.Type) -> TensorType:
    within(len(message.shape), MAX_RANK, "axes")
    kind = TensorType(dtype_of(message.dtype), tuple(map(_dim, message.shape)))
    within(expansion(kind.shape), limits.SHAPE_FACTORS, "factors in a shape")
    check_extent(kind.dtype, (sum(abs(scale) for _, scale in terms(dim)) for dim in kind.shape))
    return kind


def _dim(message: pb.Dim) -> Dim:
    if not message.terms:
        return message.constant
    _count_factors(message, 0)
    return _polynomial(message)


def _count_factors(message: pb.Dim, depth: int) -> int:
    within(depth, limits.DIVISION_DEPTH, "levels of divisions")
    within(len(message.terms) + bool(message.constant), limits.TERMS, "terms in a dimension")
    count = 0
    for term in message.terms:
        require(term.factors, "a term of a dimension has no factor")
        for factor in term.factors:
            count += 1
            within(len(factor.symbol), limits.SYMBOL_LENGTH, "characters in a symbol")
            if factor.HasField("quotient"):
                count += _count_factors(factor.quotient.dividend, depth + 1)
            within(count, limits.FACTORS, "factors in a dimension")
    return count


def _polynomial(message: pb.Dim) -> Dim:
    total: Dim = message.constant
    for term in message.terms:
        product: Dim = term.scale
        for factor in term.factors:
            is_quotient = factor.HasField("quotient")
            product *= _quotient(factor.quotient) if is_quotient else symbol(factor.symbol)
        total += product
    return total


def _quotient(message: pb.Quotient) -> Dim:
    """In lowest terms it stays one factor, so a product of many cannot multiply out."""
    dividend = _polynomial(message.dividend)
    is_reduced = all(0 < scale < message.divisor for _, scale in terms(dividend))
    require(is_reduced and not isinstance(dividend, int), "a division is not in its lowest terms")
    return dividend // message.divisor
