"""The profiler: which op, and which line of the user's, costs the time and the memory."""

from .report import ProfileReport
from .runs import profile

__all__ = ["ProfileReport", "profile"]
