"""Every row of the benchmark, by name."""

from argparse import Namespace

import ar_study
import bayesian
import classifiers
import directions
import fits
import gamma_study
import generalized
import hypotheses
import kalman
import lasso_study
import laws
import likelihood
import linear
import networks
import nonlinear
import projections
import resampling
import series
import shrinkage
import smoothing
import sparse
import studies
import support_vectors
from harness import run_row

ROWS = {
    **studies.ROWS,
    **gamma_study.ROWS,
    **lasso_study.ROWS,
    **ar_study.ROWS,
    **resampling.ROWS,
    **fits.ROWS,
    **generalized.ROWS,
    **nonlinear.ROWS,
    **linear.ROWS,
    **shrinkage.ROWS,
    **sparse.ROWS,
    **smoothing.ROWS,
    **support_vectors.ROWS,
    **classifiers.ROWS,
    **networks.ROWS,
    **projections.ROWS,
    **bayesian.ROWS,
    **kalman.ROWS,
    **likelihood.ROWS,
    **hypotheses.ROWS,
    **series.ROWS,
    **laws.ROWS,
    **directions.ROWS,
}


def run(name: str, options: Namespace) -> str:
    """The table's lines for one row."""
    return run_row(name, ROWS[name], options)
