"""The profiler: which op, and which line of the user's, costs the time and the memory."""

from .report import ProfileReport

__all__ = ["ProfileReport"]
