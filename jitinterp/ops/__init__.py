"""The primitive ops: each one's type rule, NumPy reference and flags, a family to a file."""

from . import complexes as complexes
from . import control as control
from . import derivatives as derivatives
from . import foreign as foreign
from . import fused as fused
from . import lapack as lapack
from . import linalg as linalg
from . import matrices as matrices
from . import selection as selection
from . import sequences as sequences
from . import sparse as sparse
from . import structure as structure
from . import updates as updates
from . import views as views
from .evaluate import apply, apply_checked
from .pointwise import UFUNCS
from .reductions import REDUCTIONS
from .registry import OPS, Kind, infer_types

__all__ = ["OPS", "REDUCTIONS", "UFUNCS", "Kind", "apply", "apply_checked", "infer_types"]
