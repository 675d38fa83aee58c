"""A JIT graph interpreter for NumPy: add `@jit`, and change nothing else."""

from importlib import import_module
from typing import TYPE_CHECKING

from jitinterp_ir import Graph, GraphError, JitError, ParseError

from . import surface as surface  # registers the tracer's rules
from .autodiff import (
    custom_vjp,
    grad,
    hessian,
    jacobian,
    jvp,
    stop_gradient,
    value_and_grad,
    vjp,
    vmap,
)
from .bytecode.lists import ListHandle
from .dispatch.report import report
from .dispatch.standalone import trace
from .errors import (
    ExportError,
    FallbackWarning,
    FormatError,
    InputError,
    ListHandleError,
    RunError,
    TraceError,
)
from .flow import cond, scan, while_loop
from .graphs import GraphBuilder, parse
from .interpreter.code import Code
from .interpreter.state import InterpreterState
from .jitted import jit
from .onnx import export_onnx
from .tracing.foreign import python_op
from .version import __version__ as __version__
from .vm.threads import get_num_threads, set_num_threads

# Most programs need none of these, so their modules load on first use.
_LATE = {
    "plan": "plan",
    "ProfileReport": "profiler",
    "profile": "profiler",
    "load": "files.storage",
    "save": "files.storage",
}

if TYPE_CHECKING:
    from . import plan as plan
    from .files.storage import load, save
    from .profiler import ProfileReport, profile
else:

    def __getattr__(name: str) -> object:
        if name not in _LATE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = import_module(f".{_LATE[name]}", __name__)
        globals()[name] = module if name == _LATE[name] else getattr(module, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LATE})


__all__ = [
    "Code",
    "ExportError",
    "FallbackWarning",
    "FormatError",
    "Graph",
    "GraphBuilder",
    "GraphError",
    "InputError",
    "InterpreterState",
    "JitError",
    "ListHandle",
    "ListHandleError",
    "ParseError",
    "ProfileReport",
    "RunError",
    "TraceError",
    "cond",
    "custom_vjp",
    "export_onnx",
    "get_num_threads",
    "grad",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "load",
    "parse",
    "profile",
    "python_op",
    "report",
    "save",
    "scan",
    "set_num_threads",
    "stop_gradient",
    "trace",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]
