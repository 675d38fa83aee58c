"""`ProfileReport`: a summary, and its outputs."""

from .summary import Summary


class ProfileReport(Summary):
    """What `profile` found. docs/profiler.md lists the fields."""
