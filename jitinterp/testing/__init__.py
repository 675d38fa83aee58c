"""Tools for testing jitted functions, and code that makes, changes or runs graphs."""

try:
    import hypothesis as _hypothesis  # noqa: F401
except ImportError as error:
    raise ImportError(
        "jitinterp.testing needs Hypothesis: pip install hypothesis", name="hypothesis"
    ) from error

from .matching import assert_matches_numpy
from .strategies import graphs

__all__ = ["assert_matches_numpy", "graphs"]
