"""Generated numba kernels for fused groups of ops."""
