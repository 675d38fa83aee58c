"""The NumPy surface: a rule for each function, method and operator that the tracer records."""

from . import creation, indexing, joining, linalg, numbers, pointwise, reductions, shapes

__all__ = [
    "creation",
    "indexing",
    "joining",
    "linalg",
    "numbers",
    "pointwise",
    "reductions",
    "shapes",
]
