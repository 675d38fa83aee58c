"""Compiles a Python function with numba to object code that needs nothing of numba's to run."""

from collections.abc import Callable
from enum import IntEnum
from types import ModuleType
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import codegen, compiler, compiler_machinery, registry, typed_passes, untyped_passes
from numba.core.compiler_lock import global_compiler_lock

from . import rare

F = TypeVar("F", bound=Callable[..., Any])
E = TypeVar("E", bound=type[IntEnum])

# With NumPy's error model and no reference counting, the code cannot raise or allocate.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "boundscheck": False}
_OPTIONS |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

# numba's functions take a place for the result and one for an exception, and return a status.
_C_WRAPPER = """
declare i32 @"{inner}"(ptr, ptr, {words})
define i64 @"{name}"({words}) {{
  %result = alloca i64
  %exception = alloca ptr
  call i32 @"{inner}"(ptr %result, ptr %exception, {words})
  %value = load i64, ptr %result
  ret i64 %value
}}
"""


def native(function: F) -> F:
    """Make `function` callable from compiled code, and from nowhere else."""
    return cast(F, numba.njit(**_OPTIONS)(function))


def constants(names: E) -> E:
    """An IntEnum for compiled code, which takes a module's attributes as plain integers."""
    module = ModuleType(names.__name__)
    vars(module).update({member.name: member.value for member in names})
    return cast(E, module)


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Collects a function's LLVM IR. numba would also optimise it twice and load it."""

    def add_ir_module(self, module: Any) -> None:
        for block in (block for function in module.functions for block in function.blocks):
            if count := getattr(block, "interleave", 0):
                hint = module.add_metadata(["llvm.loop.interleave.count", ir.IntType(32)(count)])
                loop = ir.MDValue(module, [], str(len(module.metadata)))
                loop.operands = (loop, hint)
                block.terminator.set_metadata("llvm.loop", loop)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _LeanPipeline(compiler.CompilerBase):  # type: ignore[misc]
    """Enough for loops and arithmetic, where each variable keeps one type."""

    def define_pipelines(self) -> list[Any]:
        passes = compiler_machinery.PassManager("lean")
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


def compile_function(
    function: Callable[..., int], arity: int, name: str, machine: Any, *, lean: bool = False
) -> bytes:
    """An object file whose one symbol, `name`, takes `arity` 64-bit words and returns one."""
    module = optimised_module(function, arity, name, machine, lean=lean)
    # LLVM aborts on a symbol that it cannot find, as numba's would be in a later process.
    needed = [f.name for f in module.functions if f.name.startswith(("numba", "NRT", "Py", "__sv"))]
    if needed:
        raise RuntimeError(f"{function.__name__} needs numba at run time: {', '.join(needed)}")
    return bytes(machine.emit_object(module))


def optimised_module(
    function: Callable[..., int], arity: int, name: str, machine: Any, *, lean: bool
) -> Any:
    module, inner = _lower(function, arity, _LeanPipeline if lean else compiler.Compiler)
    words = ", ".join(f"i64 %word{index}" for index in range(arity))
    module.link_in(llvm.parse_assembly(_C_WRAPPER.format(inner=inner, name=name, words=words)))
    _hide(module.functions, name)
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.loop_interleaving = options.loop_unrolling = True
    options.slp_vectorization = lean
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)

    _strip(module, name, machine)
    if declared := [f.name for f in module.functions if f.name.startswith(rare.PREFIX)]:
        module.link_in(llvm.parse_assembly(rare.definitions(declared)))
        _strip(module, name, machine)
    return module


def _lower(function: Callable[..., int], arity: int, pipeline: Any) -> tuple[Any, str]:
    """The function's unoptimised module, and its name there."""
    target, flags = registry.cpu_target, compiler.Flags()
    target.options.parse_as_flags(flags, {"nopython": True, **_OPTIONS})
    flags.no_compile = True
    library = _Library(target.target_context.codegen(), function.__name__)
    with global_compiler_lock:
        compiled = compiler.compile_extra(
            target.typing_context,
            target.target_context,
            function,
            (numba.int64,) * arity,
            numba.int64,
            flags,
            locals={},
            library=library,
            pipeline_class=pipeline,
        )
        library.finalize()
    return library._final_module, compiled.fndesc.mangled_name


def _hide(items: Any, name: str) -> None:
    for item in items:
        if item.name != name and not item.is_declaration:
            item.linkage = "internal"


def _strip(module: Any, name: str, machine: Any) -> None:
    """Inline what asks for it, and remove all that `name` does not need."""
    _hide([*module.functions, *module.global_variables], name)
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_strip_dead_prototype_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
