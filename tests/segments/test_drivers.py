"""A driver whose segments all decline does just what its function does."""

import ast
import dataclasses
import difflib
import dis
import json.decoder
import json.encoder
import re._parser
import textwrap
import types

import pytest

from jitinterp.dispatch.splitting import _SUSPENDS
from jitinterp.segments.assembly import assemble, disassemble
from jitinterp.segments.driver import Driver
from jitinterp.segments.points import Points

MODULES = [ast, dataclasses, difflib, json.decoder, json.encoder, re._parser, textwrap]
DECLINES = types.SimpleNamespace(run=lambda *_: None)
KEEPS = types.SimpleNamespace(run=lambda callee: callee)


def functions(module):
    classes = [x for x in vars(module).values() if isinstance(x, type)]
    items = [x for owner in (module, *classes) for x in vars(owner).values()]
    own = {x for x in items if type(x) is types.FunctionType and x.__globals__ is vars(module)}
    return [x for x in own if not x.__code__.co_flags & _SUSPENDS]


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_assembling_gives_the_same_code(module):
    for code in (function.__code__ for function in functions(module)):
        again = assemble(code, [x for label, _, own in disassemble(code) for x in (label, own)])
        assert again.co_code == code.co_code
        assert list(again.co_positions()) == list(code.co_positions())
        assert dis.Bytecode(again).exception_entries == dis.Bytecode(code).exception_entries


def exercise():
    source = textwrap.dedent("""
        def f(a, *b, c={1: 2}):
            with a as d: return [f"{x!r:>{c}}" for x in b if not x < 2.5 <= d]
    """)
    made = dataclasses.make_dataclass("Made", ["a", ("b", int, 2)], order=True, slots=True)
    with pytest.raises(ValueError) as caught:
        json.decoder.py_scanstring('"\\q"', 1)
    return [
        ast.unparse(ast.parse(source)),
        repr(dataclasses.asdict(dataclasses.replace(made([1]), b=3))),
        difflib.SequenceMatcher(None, source, source[::-1]).get_opcodes(),
        json.encoder.JSONEncoder(indent=1).encode({"a": [1.5, None]}),
        repr(re._parser.parse(r"(?P<a>[a-z]+?)\d{2,}|(?!x)$")),
        textwrap.fill(source, 20, max_lines=3),
        str(caught.value),
    ]


@pytest.mark.parametrize("is_open", [None, True])
def test_the_standard_library_works_through_drivers(monkeypatch, is_open):
    want = exercise()
    drivers = {f: Driver(Points(f.__code__)) for module in MODULES for f in functions(module)}
    with monkeypatch.context() as patch:
        for function, driver in drivers.items():
            kinds = (
                (driver.gates, DECLINES),
                (driver.loop_gates, DECLINES),
                (driver.call_gates, KEEPS),
            )
            for gates, target in kinds:
                for gate in gates.values():
                    gate.is_open, gate.target = is_open, target
            patch.setattr(function, "__code__", driver.code)
        got = [exercise() for _ in range(20)]  # so that CPython specialises them
    assert got == [want] * 20


def test_no_segment_begins_with_a_function_that_is_half_made():
    def f(x):
        return map(lambda u, scale=2: scale * u + x, x * x + 1)

    points = Points(f.__code__)
    names = [points.graph.instructions[position].name for position in points.at]
    assert "binary" in names or "constant" in names
    assert "function_part" not in names
