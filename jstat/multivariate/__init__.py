"""What goes with `pca`, `cca` and `factor_analysis`."""

from jstat.multivariate.data import Covariance
from jstat.multivariate.karhunen_loeve import karhunen_loeve
from jstat.multivariate.reduced_rank import reduced_rank

__all__ = ["Covariance", "karhunen_loeve", "reduced_rank"]
