"""Turns numba functions into machine code, keeps it on disk, and loads it."""
