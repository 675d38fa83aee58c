"""The NumPy surface: a rule for each function, method and operator that the tracer records."""

from . import choosing as choosing
from . import contractions as contractions
from . import creation as creation
from . import index_tricks as index_tricks
from . import indexing as indexing
from . import joining as joining
from . import linalg as linalg
from . import mutation as mutation
from . import numbers as numbers
from . import numerics as numerics
from . import ordering as ordering
from . import outside as outside
from . import pointwise as pointwise
from . import ranges as ranges
from . import rearranging as rearranging
from . import reductions as reductions
from . import shapes as shapes
from . import signals as signals
from . import statistics as statistics
