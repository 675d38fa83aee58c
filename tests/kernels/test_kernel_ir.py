"""The kernel IR, tested from files of its text.

In `ir_files`, a comment above a function is a call and its result, or in `refused.kir` the error.
Each file in `schedules` has a graph, a line of dashes, and the kernels that the graph must become.
"""

import ast
import ctypes
import re
from pathlib import Path

import pytest

import jitinterp
from jitinterp.interpreter.code import kernel_sources
from jitinterp.kernels.build import module_addresses
from jitinterp.kernels.cpu.primitives import EMITTERS
from jitinterp.kernels.ir import KernelError, parse, text_of, verify
from jitinterp.kernels.ir.primitives import SIGNATURES
from jitinterp.vm import entry
from jitinterp.vm.language import parse_modules

FOLDER = Path(__file__).with_name("ir_files")
PROGRAMS = sorted(path.name for path in FOLDER.glob("*.kir") if path.stem != "refused")
REFUSED = (FOLDER / "refused.kir").read_text().split("\n\n\n")
SCHEDULES = sorted(Path(__file__).with_name("schedules").glob("*.txt"))


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_call_gives_its_result(name):
    text = (FOLDER / name).read_text()
    calls = re.findall(r"^# (\w+)\((.*)\) == (.*)$", text, re.MULTILINE)
    names = list(dict.fromkeys(call[0] for call in calls))
    addresses = dict(zip(names, module_addresses(text, lambda: parse(text), names), strict=True))
    assert calls
    for function, listed, result in calls:
        arguments = ast.literal_eval(f"[{listed}]")
        compiled = ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + len(arguments)))(addresses[function])
        assert compiled(*arguments) == int(result), (function, arguments)


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_printer_writes_what_the_parser_read(name):
    text = (FOLDER / name).read_text()
    assert text_of(*parse(text)) == re.sub(r"(?m)^#.*\n", "", text)


def test_the_vm_survives_its_text_form():
    text = text_of(*parse_modules(entry._SOURCE))
    verify(*parse(text))
    assert text_of(*parse(text)) == text


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case.partition("\n")[0][2:])
def test_ill_formed_text_is_refused(case):
    comment, _, text = case.partition("\n")
    with pytest.raises(KernelError, match=re.escape(comment[2:])):
        verify(*parse(text))


@pytest.mark.parametrize("path", SCHEDULES, ids=lambda path: path.stem)
def test_a_graph_becomes_its_kernels(path):
    graph, expected = path.read_text().split("----\n")
    found = kernel_sources(jitinterp.Code(jitinterp.parse(graph)))
    assert "\n\n".join(found) == expected
    assert [text_of(*parse(text)) for text in found] == found


def test_the_cpu_renders_every_primitive():
    assert EMITTERS.keys() == SIGNATURES.keys()
