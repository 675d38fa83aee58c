"""`cond`, `while_loop` and `scan`: control flow that compiles to jumps and is not unrolled."""

from . import record as record  # registers the tracer's handlers
from .plain import cond, scan, while_loop

__all__ = ["cond", "scan", "while_loop"]
