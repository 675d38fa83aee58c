"""Kernels for CUDA: a schedule in the kernel IR, and a renderer that writes Python for numba-cuda.

Only `ptx.py` imports numba-cuda. `simulation.py` runs the same source with no GPU.
"""
