"""Resampling for any estimator, and stored studies."""

from jstat.montecarlo.resampling.bootstrap import bootstrap
from jstat.montecarlo.resampling.jackknife import jackknife
from jstat.montecarlo.resampling.permutation import permutation_test
from jstat.montecarlo.studies.study import load

__all__ = ["bootstrap", "jackknife", "load", "permutation_test"]
