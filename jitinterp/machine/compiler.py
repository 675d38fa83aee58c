"""Compiles a Python function with numba to object code that needs nothing of numba's to run."""

from collections.abc import Callable
from enum import IntEnum
from types import ModuleType
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba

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


def compile_function(function: Callable[..., int], arity: int, name: str, machine: Any) -> bytes:
    """An object file whose one symbol, `name`, takes `arity` 64-bit words and returns one."""
    signature = numba.int64(*[numba.int64] * arity)
    compiled = numba.njit(signature, **_OPTIONS)(function)
    inner = compiled.overloads[signature.args].fndesc.mangled_name
    words = ", ".join(f"i64 %word{index}" for index in range(arity))
    module = llvm.parse_assembly(compiled.inspect_llvm(signature.args))
    module.link_in(llvm.parse_assembly(_C_WRAPPER.format(inner=inner, name=name, words=words)))
    for item in [*module.functions, *module.global_variables]:
        if item.name != name and not item.is_declaration:
            item.linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_strip_dead_prototype_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    # LLVM aborts on a symbol that it cannot find, as numba's would be in a later process.
    needed = [f.name for f in module.functions if f.name.startswith(("numba", "NRT", "Py", "__sv"))]
    if needed:
        raise RuntimeError(f"{function.__name__} needs numba at run time: {', '.join(needed)}")
    return bytes(machine.emit_object(module))
