"""Has numba compile a kernel. This is the only module that uses numba.

The kernel IR has its types already, so numba sees a function that calls one intrinsic, and the
intrinsic renders the whole body. Beyond `numba.extending`, this needs numba's documented way to
define a pipeline, `compile_extra`, and one method of its code library.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import codegen, compiler, compiler_machinery, registry, typed_passes, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

_SIGNATURE = numba.int64(*[numba.int64] * 4)

# With NumPy's error model and no reference counting, the code cannot raise or allocate.
_OPTIONS = {"nopython": True, "error_model": "numpy", "_nrt": False}
_OPTIONS |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Keeps the function's LLVM IR. numba would optimise it twice, and load it for good."""

    def add_ir_module(self, module: ir.Module) -> None:
        self.module = module


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = compiler_machinery.PassManager("kernel")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            typed_passes.NopythonTypeInference,
            typed_passes.IRLegalization,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            passes.add_pass(step)
        passes.finalize()
        return [passes]


_renders: list[Callable[[ir.Module], ir.Function]] = []  # of the kernel that is being compiled


@intrinsic  # type: ignore[untyped-decorator]
def _body(_: object, call: object, part: object, begin: object, end: object) -> object:
    return _SIGNATURE, lambda context, builder, signature, words: builder.call(
        _renders[-1](builder.module), words
    )


def _kernel(call: int, part: int, begin: int, end: int) -> object:
    return _body(call, part, begin, end)


def lowered(render: Callable[[ir.Module], ir.Function], name: str) -> ir.Module:
    """A module in which `name` is the kernel, as a C function."""
    target, flags = registry.cpu_target, compiler.Flags()
    target.options.parse_as_flags(flags, _OPTIONS)
    flags.no_compile = True
    with global_compiler_lock:
        library = _Library(target.target_context.codegen(), name)
        _renders.append(render)
        try:
            compiled = compiler.compile_extra(
                target.typing_context,
                target.target_context,
                _kernel,
                _SIGNATURE.args,
                _SIGNATURE.return_type,
                flags,
                locals={},
                library=library,
                pipeline_class=_Pipeline,
            )
        finally:
            _renders.pop()
    _add_c_function(library.module.globals[compiled.fndesc.mangled_name], name)
    return library.module


def _add_c_function(inner: ir.Function, name: str) -> None:
    """numba's functions take a place for the result and one for an exception."""
    inner.attributes.add("alwaysinline")
    result, exception, *words = inner.function_type.args
    outer = ir.Function(inner.module, ir.FunctionType(result.pointee, words), name)
    outer.attributes.add("nounwind")
    builder = ir.IRBuilder(outer.append_basic_block())
    places = [builder.alloca(result.pointee), builder.alloca(exception.pointee)]
    builder.call(inner, [*places, *outer.args])
    builder.ret(builder.load(places[0]))
