"""Makes one kernel of a whole `while` node, with the branches, loops and array ops inside it.

Scalars live in registers. An array is a `View` with symbolic strides, as elsewhere in the linker,
or is `Lazy`: an expression that its one reader computes element by element. Each place that makes
an array has one buffer for all passes. A failed check returns at once, which drops the run.
"""
