"""From LLVM IR to object code that needs nothing of numba's to run."""

from collections.abc import Callable, Collection
from typing import Any, TypeAlias

from llvmlite import ir

from .target import llvm, processor, target_machine

Module: TypeAlias = Any  # llvmlite's `ModuleRef`: a module that LLVM has parsed

KERNEL = "jitinterp_kernel"
KEPT_PREFIX = "kept."  # of a variable that must last until the module has been optimised


def lower_kernel(render: Callable[[ir.Module], ir.Function]) -> Module:
    """Have numba compile a function of four words, whose body `render` adds to its module."""
    from .numba_function import lowered  # imports numba, which a cached kernel does not need

    return parsed(lowered(render, KERNEL))


def parsed(module: ir.Module) -> Module:
    module.triple, module.data_layout = processor()[0], str(target_machine().target_data)
    return llvm().parse_assembly(str(module))


def optimise(
    module: Module, names: Collection[str], *, vectorise: bool, is_wide: bool = True
) -> None:
    """Only the named functions stay visible."""
    kept = [item.name for item in module.global_variables if item.name.startswith(KEPT_PREFIX)]
    _strip(module, [*names, *kept])
    options = llvm().create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.loop_interleaving = vectorise
    options.slp_vectorization = options.loop_unrolling = vectorise
    builder = llvm().create_pass_builder(target_machine(is_wide=is_wide), options)
    builder.getModulePassManager().run(module, builder)
    if kept:
        _strip(module, names)


def inline(module: Module, definitions: ir.Module, names: Collection[str]) -> None:
    """Give bodies to functions that an optimised module only declares."""
    module.link_in(parsed(definitions))
    _strip(module, names)


def object_code(module: Module) -> bytes:
    return bytes(target_machine().emit_object(module))


def _strip(module: Module, names: Collection[str]) -> None:
    """Inline what asks for it, and remove all that the named functions do not need."""
    for item in (*module.functions, *module.global_variables):
        if item.name not in names and not item.is_declaration:
            item.linkage = "internal"
    passes = llvm().create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_strip_dead_prototype_pass()
    options = llvm().create_pipeline_tuning_options()
    passes.run(module, llvm().create_pass_builder(target_machine(), options))
