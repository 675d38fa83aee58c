"""Passes: each is a function from Graph to Graph, in a file of its own."""

from collections.abc import Callable

from jitinterp_ir import Graph

from .. import settings
from .common_subexpressions import merge_common_subexpressions
from .constant_folding import fold_constants
from .constant_powers import expand_constant_powers
from .dead_code import remove_dead_code
from .fresh_outputs import copy_constant_outputs
from .fusion import Fusable, fuse, unfuse
from .plain_views import remove_plain_views
from .scalar_runs import gather_scalar_runs
from .slices import hoist_slices
from .splits import hoist_splits
from .subgraphs import expand_scans, has_op, in_subgraphs
from .tiny_products import mark_tiny_products
from .update_runs import gather_update_runs


def optimise(graph: Graph, fusable: Fusable | None, *, keep_all: bool = False) -> Graph:
    """Prepare a graph for lowering. `fusable` says which nodes a kernel can hold.

    With `keep_all` every op stays, because its floating-point errors are being watched.
    """
    keep_all = keep_all or has_op(graph.nodes, "watch")
    passes: dict[str, Callable[[Graph], Graph]] = {"unfuse": unfuse, "scans": expand_scans}
    passes["subgraphs"] = lambda graph: in_subgraphs(
        graph, lambda inner: optimise(inner, fusable, keep_all=keep_all)
    )
    passes["fresh outputs"] = copy_constant_outputs
    if not keep_all:
        passes["plain views"] = remove_plain_views
        passes["constant folding"] = fold_constants
        passes["common subexpressions"] = merge_common_subexpressions
        passes["dead code"] = remove_dead_code
    if fusable and not keep_all:
        passes["constant powers"] = expand_constant_powers
        passes["splits"] = lambda graph: remove_dead_code(hoist_splits(graph, fusable))
        passes["slices"] = lambda graph: remove_dead_code(hoist_slices(graph, fusable))
        passes["update runs"] = lambda graph: remove_dead_code(gather_update_runs(graph, fusable))
        passes["scalar runs"] = gather_scalar_runs
        passes["tiny products"] = mark_tiny_products
        passes["fusion"] = lambda graph: fuse(graph, fusable)
    for name, run in passes.items():
        graph = run(graph)
        settings.debug("passes", f"{graph.name} after {name}", graph.__repr__)
    return graph
