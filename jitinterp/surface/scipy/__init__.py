"""Rules for SciPy, which is never imported unless the user has imported it."""

from . import distance as distance
from . import fft as fft
from . import linalg as linalg
from . import logsumexp as logsumexp
from . import multivariate as multivariate
from . import sparse as sparse
from . import stats as stats
