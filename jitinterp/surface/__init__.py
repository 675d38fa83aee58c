"""The NumPy surface: a rule for each function, method and operator that the tracer records."""

from . import creation as creation
from . import indexing as indexing
from . import joining as joining
from . import linalg as linalg
from . import mutation as mutation
from . import numbers as numbers
from . import outside as outside
from . import pointwise as pointwise
from . import reductions as reductions
from . import shapes as shapes
