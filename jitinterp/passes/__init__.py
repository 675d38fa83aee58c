"""Passes: each is a function from Graph to Graph, in a file of its own."""

from collections.abc import Callable
from typing import TypeAlias

from jitinterp_ir import Graph

from .. import settings
from .byte_tables import tabulate_bytes
from .common_subexpressions import merge_common_subexpressions
from .complex_parts import fuse_complex_parts
from .constant_divisors import shift_constant_divisors
from .constant_folding import fold_constants
from .constant_powers import expand_constant_powers
from .dead_code import remove_dead_code
from .decisions import mark_deciding_functions
from .dot_products import expand_dot_products
from .fresh_outputs import copy_constant_outputs
from .fusion import Fusable, fuse, unfuse
from .kernel_products import mark_kernel_products
from .masked_updates import blend_masked_updates
from .plain_views import remove_plain_views
from .scalar_runs import gather_scalar_runs
from .slices import hoist_slices
from .splits import hoist_splits
from .subgraphs import expand_scans, has_op, in_subgraphs
from .tied_zeros import expand_extremes_without_ties
from .update_runs import gather_update_runs
from .whole_loops import mark_whole_loops
from .whole_writes import copy_whole_writes

Passes: TypeAlias = dict[str, Callable[[Graph], Graph]]


def optimise(
    graph: Graph, fusable: Fusable | None, *, keep_all: bool = False, is_final: bool = True
) -> Graph:
    """Prepare a graph for lowering. `fusable` says which nodes a kernel can hold.

    With `keep_all` every op stays, because its floating-point errors are being watched. Unless
    the graph `is_final`, its outputs go on to code that may decide by their last bits.
    """
    keep_all = keep_all or has_op(graph.nodes, "watch")
    graph = _simplify(graph, keep_all=keep_all)
    if not fusable or keep_all:
        return graph
    # A decision in one subgraph may rest on a function in another, so this pass sees them all.
    graph = _run(graph, {"decisions": lambda graph: mark_deciding_functions(graph, is_final)})
    return _form_kernels(_make_fusable(graph, fusable), fusable)


def _simplify(graph: Graph, *, keep_all: bool) -> Graph:
    passes: Passes = {"unfuse": unfuse, "scans": expand_scans}
    passes["subgraphs"] = lambda graph: in_subgraphs(
        graph, lambda inner: _simplify(inner, keep_all=keep_all)
    )
    passes["fresh outputs"] = copy_constant_outputs
    if not keep_all:
        passes["plain views"] = remove_plain_views
        passes["constant folding"] = fold_constants
        passes["common subexpressions"] = merge_common_subexpressions
        passes["dead code"] = remove_dead_code
    return _run(graph, passes)


def _form_kernels(graph: Graph, fusable: Fusable) -> Graph:
    passes: Passes = {
        "whole loops": mark_whole_loops,
        "fusion in subgraphs": lambda graph: in_subgraphs(
            graph, lambda inner: _form_kernels(inner, fusable)
        ),
        "byte tables": tabulate_bytes,
        "whole writes": copy_whole_writes,
        "splits": lambda graph: remove_dead_code(hoist_splits(graph, fusable)),
        "slices": lambda graph: hoist_slices(graph, fusable),
        "update runs": lambda graph: remove_dead_code(gather_update_runs(graph, fusable)),
        "scalar runs": gather_scalar_runs,
        "dot products": lambda graph: expand_dot_products(graph, fusable),
        "kernel products": mark_kernel_products,
        "fusion": lambda graph: fuse(graph, fusable),
    }
    return _run(graph, passes)


def _make_fusable(graph: Graph, fusable: Fusable) -> Graph:
    """These serve the kernels of whole loops too, so they come first, at every depth."""
    passes: Passes = {
        "forms in subgraphs": lambda graph: in_subgraphs(
            graph, lambda inner: _make_fusable(inner, fusable)
        ),
        "masked updates": lambda graph: blend_masked_updates(graph, fusable),
        "constant divisors": shift_constant_divisors,
        "extremes": expand_extremes_without_ties,
        "constant powers": expand_constant_powers,
        "complex parts": lambda graph: fuse_complex_parts(graph, fusable),
    }
    return _run(graph, passes)


def _run(graph: Graph, passes: Passes) -> Graph:
    for name, run in passes.items():
        graph = run(graph)
        settings.debug("passes", f"{graph.name} after {name}", graph.__repr__)
    return graph
