"""The kernel for a spec: its loop nests one after another, each with its own schedule."""

from ..ir import INT64, Function, cast
from ..spec import KernelSpec
from .elements import Elements
from .masks import in_masked_blocks, sparing_mask
from .reductions import reduce_columns, reduce_row
from .tiles import in_tiles


def nests_kernel(spec: KernelSpec) -> Function:
    kernel = Elements(spec)
    with kernel.nested(spec.nests[0], range(spec.shared)):
        for loops in spec.nests:
            if loops.body.reductions:
                with kernel.nested(loops, range(spec.shared, loops.reduced.start)):
                    along_rows = loops.reduced.stop == len(loops.sizes)
                    (reduce_row if along_rows else reduce_columns)(kernel, loops)
            elif loops.tile:
                in_tiles(kernel, loops, *loops.tile)
            elif len(loops.sizes) > spec.shared and (mask := sparing_mask(loops)):
                with kernel.nested(loops, range(spec.shared, len(loops.sizes) - 1)):
                    in_masked_blocks(kernel, loops, mask)
            else:
                with kernel.nested(loops, range(spec.shared, len(loops.sizes))):
                    kernel.compute(loops)
    kernel.out.give(0 if kernel.failed is None else cast(kernel.failed, INT64))
    return kernel.out.function
