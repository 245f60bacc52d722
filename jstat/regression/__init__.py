"""Regressions beyond those at the top level, and what is computed from their fits."""

from jstat.regression.errors_in_variables.deming import deming
from jstat.regression.recursive.recursive_ls import recursive_ls

__all__ = ["deming", "recursive_ls"]
