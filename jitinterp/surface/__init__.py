"""A rule for each function, method and operator that the tracer records."""

from . import scipy as scipy
from .numpy import choosing as choosing
from .numpy import contractions as contractions
from .numpy import creation as creation
from .numpy import followed as followed
from .numpy import generators as generators
from .numpy import index_tricks as index_tricks
from .numpy import indexing as indexing
from .numpy import joining as joining
from .numpy import linalg as linalg
from .numpy import looping as looping
from .numpy import mutation as mutation
from .numpy import numerics as numerics
from .numpy import ordering as ordering
from .numpy import outside as outside
from .numpy import pointwise as pointwise
from .numpy import ranges as ranges
from .numpy import rearranging as rearranging
from .numpy import reductions as reductions
from .numpy import shapes as shapes
from .numpy import signals as signals
from .numpy import special_arrays as special_arrays
from .numpy import statistics as statistics
from .numpy import transforms as transforms
from .pandas import series as series
from .python import numbers as numbers
