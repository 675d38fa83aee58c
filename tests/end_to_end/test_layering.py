"""Imports run one way, and the heavy ones wait until they are needed."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import jitinterp
import jitinterp_ir

LAYERS = [
    "errors settings signals version",
    "ops calls",
    "graphs machine",
    "tracing passes kernels",
    "surface bytecode vm",
    "linker",
    "device",
    "interpreter",
    "flow",
    "segments",
    "dispatch",
    "jitted",
    "autodiff",
    "plan",
    "files",
    "onnx profiler",
    "cli",
    "testing __main__",
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}


def imports(package):
    """Each module of a package, and the full names that it imports."""
    root = Path(package.__file__).parent
    for path in root.rglob("*.py"):
        parts = path.relative_to(root.parent).with_suffix("").parts
        names = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                names |= {f"{base}.{alias.name}" for alias in node.names}
        yield ".".join(parts), names


def test_layers_import_only_those_below():
    for module, names in imports(jitinterp):
        own = module.split(".")[1]
        used = {name.split(".")[1] for name in names if name.startswith("jitinterp.")} - {own}
        assert own == "__init__" or all(LEVEL[name] < LEVEL[own] for name in used), module


@pytest.mark.parametrize("package", [jitinterp, jitinterp_ir])
def test_no_modules_import_each_other(package):
    found = dict(imports(package))
    edges = {
        module: {other for other in found for name in names if f"{name}.".startswith(f"{other}.")}
        for module, names in found.items()
    }
    assert len(list(TopologicalSorter(edges).static_order())) == len(found)


def test_the_ir_depends_on_numpy_alone():
    roots = {name.split(".")[0] for _, names in imports(jitinterp_ir) for name in names}
    assert roots - set(sys.stdlib_module_names) == {"numpy", "jitinterp_ir"}


LATE_NAMES = """
import sys, jitinterp
heavy = {"numba", "llvmlite.binding", "hypothesis", "google.protobuf", "onnx"}
late = {"jitinterp.device", "jitinterp.plan", "jitinterp.profiler", "jitinterp.files.storage"}
assert {"plan", *jitinterp.__all__} <= set(dir(jitinterp)) and not hasattr(jitinterp, "absent")
assert not (heavy | late) & set(sys.modules)
assert jitinterp.plan.Plan
from jitinterp import *
assert profile is jitinterp.profile and not heavy & set(sys.modules)
"""


def test_importing_loads_no_compiler_and_no_outer_layer():
    subprocess.check_call([sys.executable, "-c", LATE_NAMES])
