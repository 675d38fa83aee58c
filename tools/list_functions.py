"""Writes docs/functions.md, from what each row of tests/support/function_cases.py compiles to."""

import sys
import textwrap
from enum import IntEnum
from pathlib import Path

from jitinterp.bytecode.jumps import CONTROL
from jitinterp.bytecode.lowering import compile_graph
from jitinterp.flow.python.retracing import record
from jitinterp.linker.forms import FORMS
from jitinterp.ops import OPS, Kind
from jitinterp.tracing.recording.world import History

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests" / "support"))
from function_cases import CASES, Source  # noqa: E402

PAGE = ROOT / "docs" / "functions.md"
INTRODUCTION = """\
# Supported functions

These compile under `strict=True`. Each is listed by what a typical call compiles to, mostly on
float64. `python tools/list_functions.py` writes this page from `tests/support/function_cases.py`.

Another dtype can move a function from fused to native: complex numbers and float16 run in NumPy's
own loops. With an option that has no rule, such as `np.pad(x, 1, "median")`, a function becomes a
PythonOp. `g.explain(*args)` shows what a given call does. Operators, indexing and aliases such as
`np.abs` are supported too. [SciPy](scipy.md) has the full list of SciPy's functions and options.

`np.vectorize`, `np.apply_along_axis` and `reduceat` compile as Python loops do. The tracer follows
NumPy's own code in `np.polynomial`, so most of its evaluators compile, whether or not they are
listed. `np.random.default_rng(seed)` compiles for a constant seed. So do the `flags` of an array
that tell whether it is writeable, aligned or contiguous.

Outside a gradient, `jit` also compiles these PythonOps: `np.bincount`; `np.histogram` and
`histogram2d` of more than 16 floats, in equal bins; and `np.median` of rows of up to 512 elements.
"""


class Way(IntEnum):
    FREE = 0
    FUSED = 1
    NATIVE = 2
    PYTHON = 3


SECTIONS = {
    Way.FREE: ("Free", "Views, and questions about types and shapes. Nothing is computed."),
    Way.FUSED: ("Fused", "These join the operations around them in generated kernels."),
    Way.NATIVE: ("Native", "Some step is a kernel of its own or a C routine. No Python runs."),
    Way.PYTHON: (
        "PythonOps",
        "The library's own function is called from within the compiled graph.",
    ),
}
_BOOKKEEPING = {"constant", "size", "assume", "guard", "dimension", "store"}


def way_of(case, source, history):
    recording = record(case.function, case.arguments(source), {}, history)
    assert recording.stop is None, f"{case.name} does not compile"
    (stage,) = compile_graph(recording.graph, fuse=True).stages
    ops = {node.op for node, _, _ in stage.instructions} - _BOOKKEEPING
    ops = {op for op in ops if OPS[op].kind is not Kind.VIEW}
    # `expm` has a kernel only for tiny matrices.
    if ops & {"python", "expm"} or not ops <= {*FORMS, *CONTROL, "write", "while", "scan"}:
        return Way.PYTHON
    return Way.NATIVE if ops - {"fused"} else Way.FUSED if ops else Way.FREE


def ways():
    """That of a function's first row, unless any row needs Python, if only once sizes vary."""
    found = {}
    for case in CASES:
        history = History()
        fixed, varying = (way_of(case, Source(n), history) for n in (4, 5))
        found.setdefault(case.name, fixed)
        if Way.PYTHON in (fixed, varying):
            found[case.name] = Way.PYTHON
    return found


def page(ways):
    parts = [INTRODUCTION]
    for way, (title, meaning) in SECTIONS.items():
        names = sorted(name for name in ways if ways[name] is way)
        parts += [f"## {title} ({len(names)})\n", f"{meaning}\n"]
        for owner in sorted({name.rpartition(".")[0] for name in names}):
            own = (f"`{n.rpartition('.')[2]}`" for n in names if n.rpartition(".")[0] == owner)
            line = f"- **{owner}**: {', '.join(own)}"
            parts[-1] += "\n" + textwrap.fill(line, 100, subsequent_indent="  ")
        parts[-1] += "\n"
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(ways()), "utf-8")
