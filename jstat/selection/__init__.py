"""Choosing, tuning and probing any estimator that takes `freq_weights`."""

from jstat.selection.choice import choose
from jstat.selection.influence import influence
from jstat.selection.tuning import tune
from jstat.selection.validation import cross_validate

__all__ = ["choose", "cross_validate", "influence", "tune"]
