"""Runs bytecode on a CUDA device, for `Code(graph, device="cuda")`.

`stage.py` is the loop. Its registers hold the linker's views, so slices cost nothing.
`groups.py` turns a fused group into launches, and `in_cupy.py` has the ops with no kernel.
`memory.py` gives the views their memory, and only `driver.py` talks to CUDA.
"""
