"""The graph of the sample file, and ways to compare, forge and mutate graphs and files."""

import math
import re
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from jitinterp import Code, Graph, InputError, InterpreterState, RunError
from jitinterp.files.schema.container_pb2 import Container
from jitinterp.ops import OPS, infer_types
from jitinterp_ir import Opaque, Stage, SymbolicDim, Value
from jitinterp_ir.builder import frozen
from jitinterp_ir.dims import evaluate, symbol, symbols_in

SAMPLE = Path(__file__).parents[1] / "samples" / "version1.jit"
SAMPLE_TEXT = SAMPLE.with_suffix(".txt").read_text("utf-8")


def fingerprint(item):
    """Equal only for exactly equal graphs. It does not rely on the printer."""
    if isinstance(item, Graph):
        values = [*item.inputs, *(value for node in item.nodes for value in node.outputs)]
        known = {value: (k, value.name, value.type) for k, value in enumerate(values)}

        def each(values):
            return [known[value] for value in values]

        def node(n):
            attrs = fingerprint(tuple(n.attrs.items()))
            return n.op, each(n.inputs), each(n.outputs), attrs, n.location

        stages = [(each(s.inputs), [*map(node, s.nodes)], each(s.outputs)) for s in item.stages]
        return item.name, stages
    if isinstance(item, tuple):
        return [fingerprint(part) for part in item]
    if isinstance(item, np.ndarray):
        return item.dtype, item.shape, item.tobytes()
    if isinstance(item, Opaque):
        return item.label, fingerprint(item.spelling)
    return (item.name, "dtype") if isinstance(item, np.dtype) else (type(item), item)


# These follow docs/files.md, and share no code with the reader or the writer.


def split(data):
    """A file's message, and the bytes of its tensors."""
    end = 32 + struct.unpack_from("<Q", data, 16)[0]
    return Container.FromString(data[32:end]), data[end + -end % 16 : -4]


def seal(message, elements=b"", version=1):
    """A file with the right lengths and checksums."""
    raw = message if isinstance(message, bytes) else message.SerializeToString()
    has_tensors = elements or getattr(message, "tensors", None)
    body = raw + bytes(-len(raw) % 16 if has_tensors else 0) + elements
    fields = struct.pack("<IIQQ", version, zlib.crc32(raw), len(raw), len(body) + 36)
    data = b"\x89JIT\r\n\x1a\n" + fields + body
    return data + struct.pack("<I", zlib.crc32(data))


# Mutations. Each takes a `random.Random`.

NUMBERS = [0, 0, 1, 1, 2, 3, 4, 5, 7, 33, -1, -2, -5, 2**40, 2**61, 2**62, 2**63 - 1, -(2**63)]
WORDS = ["", "n", "m", "x", "add", "power", "index", "array", "out", "é", "a\nb", "np.save"]


def mutate_file(data, random):
    message, elements = split(data)
    if random.random() < 0.2:
        raw = bytearray(message.SerializeToString())
        raw[random.randrange(len(raw))] = random.randrange(256)
        return seal(bytes(raw), elements)
    owner, field = random.choice(list(_fields(message)))
    item = getattr(owner, field.name)
    try:
        if random.random() < 0.15 or (field.message_type and not field.is_repeated):
            owner.ClearField(field.name)
        elif not field.is_repeated:
            words = random.choice([WORDS, list(OPS)])
            setattr(owner, field.name, random.choice(words if type(item) is str else NUMBERS))
        elif random.random() < 0.3:
            del item[random.randrange(len(item))]
        elif field.message_type:
            random.choice([item.add, lambda: random.choice(item)])().CopyFrom(random.choice(item))
        else:
            item[random.randrange(len(item))] = random.choice(NUMBERS)
    except (TypeError, ValueError):  # the field cannot hold that
        pass
    return seal(message, elements)


def _fields(message):
    for field, item in message.ListFields():
        yield message, field
        if field.message_type:
            for part in item if field.is_repeated else [item]:
                yield from _fields(part)


def mutate_text(text, random):
    tokens = re.findall(r'"[^"\n]*"|\w+|\S', text)
    place = random.randrange(len(tokens))
    choices = [tokens, ["", "None", "True", "()", "f64[2]{1, 2}", "dtype(i8)"], list(OPS)]
    is_number = tokens[place].isdigit() and random.random() < 0.8
    tokens[place] = str(random.choice(NUMBERS if is_number else random.choice(choices)))
    return " ".join(tokens).replace("/ /", "//")


def mutate_graph(graph, random):
    """Changes a node and infers all types again, so that many mutants get past the verifier."""
    victim, new, stages = random.choice(list(graph.nodes)), {}, []
    for stage in graph.stages:
        new.update({value: value for value in stage.inputs})
        nodes = []
        for node in stage.nodes:
            inputs, attrs = [new[value] for value in node.inputs], dict(node.attrs)
            if node is victim and attrs and random.random() < 0.8:
                key = random.choice(list(attrs))
                attrs[key] = _mutate_attribute(attrs[key], random)
            elif node is victim and inputs:
                inputs[random.randrange(len(inputs))] = random.choice(list(new.values()))
            types = infer_types(node.op, [value.type for value in inputs], attrs)
            outputs = tuple(map(Value, types))
            spare = outputs or list(new.values())
            new.update({v: spare[k % len(spare)] for k, v in enumerate(node.outputs)})
            nodes.append(replace(node, inputs=tuple(inputs), outputs=outputs, attrs=attrs))
        stages.append(Stage(stage.inputs, tuple(nodes), tuple(new[v] for v in stage.outputs)))
    return Graph(graph.name, tuple(stages))


def _mutate_attribute(item, random):
    if isinstance(item, Graph) and list(item.nodes):
        return mutate_graph(item, random)
    if isinstance(item, tuple) and item and random.random() < 0.9:
        k = random.randrange(len(item))
        return (*item[:k], _mutate_attribute(item[k], random), *item[k + 1 :])
    number, n = random.choice(NUMBERS), symbol("n")
    if isinstance(item, int | SymbolicDim) and random.random() < 0.9:
        return random.choice([number, item + number, item * number, n + number, n * number, n * n])
    others = [None, True, False, (), (0, 0), np.dtype("i1"), np.dtype("c16"), number, *WORDS]
    return random.choice([*others, frozen([1, -9]), frozen(99)])


def all_nodes(graph):
    for node in graph.nodes:
        yield node
        for item in node.attrs.values():
            yield from all_nodes(item) if isinstance(item, Graph) else ()


def run_in_both_loops(graph, size, fuse=False):
    """Both fail cleanly or give the same answer, unless the graph is huge or may never end."""
    nodes = list(all_nodes(graph))
    shapes = [v.shape for v in (*graph.inputs, *(v for node in nodes for v in node.outputs))]
    shapes += [(node.attrs["length"],) for node in nodes if node.op == "scan"]
    sizes = dict.fromkeys(symbols_in(tuple(shapes)), size)
    counts = [math.prod(max(abs(evaluate(dim, sizes)), 1) for dim in shape) for shape in shapes]
    if max(counts, default=0) > 10**5 or any(node.op == "while" for node in nodes):
        return
    outcomes = []
    for native in (False, True):
        state, outputs = InterpreterState(Code(graph, fuse=fuse, native=native)), []
        try:
            with np.errstate(all="ignore"):
                for stage in graph.stages:
                    outputs += state.run_stage(*(_input(v, sizes) for v in stage.inputs))
        except (RunError, InputError):
            outputs = None
        outcomes.append(outputs)
    if fuse:
        outcomes = [outputs and [(x.dtype, x.shape) for x in outputs] for outputs in outcomes]
    np.testing.assert_equal(*outcomes)


def _input(value, sizes):
    shape = [max(evaluate(dim, sizes), 0) for dim in value.shape]
    return (np.arange(1, math.prod(shape) + 1) % 3).reshape(shape).astype(value.dtype)
