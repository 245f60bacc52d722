"""Functions of one variable to regress on: polynomials, sinusoids and B-splines.

Each maps x, of any shape, to one more axis of columns, in the dtype of x. The constant is left out
of their span unless `constant=True`, since `ols` and `glm` add an intercept.
Two are different: `lags` gives the past of a series, and `binary_sequence` an input to test with.
"""

from jstat.bases.binary import binary_sequence
from jstat.bases.lagged import lags
from jstat.bases.series import fourier, legendre
from jstat.bases.splines import bspline

__all__ = ["binary_sequence", "bspline", "fourier", "lags", "legendre"]
