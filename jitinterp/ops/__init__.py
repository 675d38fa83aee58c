"""The primitive ops: each one's type rule, NumPy reference and flags, a family to a file."""

from . import fused, linalg, pointwise, reductions, structure, views
from .evaluate import apply, apply_checked
from .pointwise import UFUNCS
from .reductions import REDUCTIONS
from .registry import OPS, Kind, infer_types

__all__ = [
    "OPS",
    "REDUCTIONS",
    "UFUNCS",
    "Kind",
    "apply",
    "apply_checked",
    "fused",
    "infer_types",
    "linalg",
    "pointwise",
    "reductions",
    "structure",
    "views",
]
