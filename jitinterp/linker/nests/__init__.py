"""Turns fused groups into loop nests over memory, and those into launches of kernels."""
