"""Functions of one variable to regress on: polynomials, sinusoids and B-splines.

Each maps x, of any shape, to one more axis of columns, in the dtype of x. The constant is left out
of their span unless `constant=True`, since `ols` and `glm` add an intercept.
`lags` is different: its columns are the past of a series.
"""

from jstat.bases.lagged import lags
from jstat.bases.series import fourier, legendre
from jstat.bases.splines import bspline

__all__ = ["bspline", "fourier", "lags", "legendre"]
