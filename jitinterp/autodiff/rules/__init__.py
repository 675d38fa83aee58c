"""The derivative of each primitive, a family to a file. `table` says how a rule is written."""

from . import complexes as complexes
from . import control as control
from . import determinants as determinants
from . import lapack as lapack
from . import linalg as linalg
from . import math_calls as math_calls
from . import pointwise as pointwise
from . import reductions as reductions
from . import sequences as sequences
from . import sparse as sparse
from . import special as special
from . import spectra as spectra
from . import statistics as statistics
from . import structure as structure
from . import writes as writes
