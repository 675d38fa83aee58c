"""The derivative of each primitive, a family to a file. `table` says how a rule is written."""

from . import control as control
from . import linalg as linalg
from . import pointwise as pointwise
from . import reductions as reductions
from . import sequences as sequences
from . import special as special
from . import structure as structure
from . import writes as writes
