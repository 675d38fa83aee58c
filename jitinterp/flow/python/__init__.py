"""Traces Python's own loops and branches as `while` and `cond` nodes, in place of unrolling them.

`frame` follows the control flow of the bytecode. It has `branches` and `loops` record the regions,
which `state` and `patterns` turn into the operands and results of a node. `choices` says what is
worth that, and `retracing` tries again when a choice turns out to be wrong.
"""
