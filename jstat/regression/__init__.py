"""Regressions beyond those at the top level, and what is computed from their fits."""

from jstat.regression.diagnostics import diagnostics
from jstat.regression.errors_in_variables.deming import deming
from jstat.regression.kernel.ridge import kernel_ridge
from jstat.regression.linear.multi_output import multi_output
from jstat.regression.linear.stagewise import stagewise
from jstat.regression.linear.sums import ols_from_sums
from jstat.regression.recursive.recursive_ls import recursive_ls
from jstat.regression.robust.huber import huber
from jstat.regression.shrinkage.truncated import truncated_svd

__all__ = [
    "deming",
    "diagnostics",
    "huber",
    "kernel_ridge",
    "multi_output",
    "ols_from_sums",
    "recursive_ls",
    "stagewise",
    "truncated_svd",
]
