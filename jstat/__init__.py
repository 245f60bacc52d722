"""Differentiable statistics and fast Monte Carlo studies on JAX.

Importing jstat turns on JAX's 64-bit mode, unless the environment variable ``JAX_ENABLE_X64`` is
set. Without it JAX cuts float64 data to float32 before jstat sees them.
"""

import os

import jax

from jstat import (
    bases,
    bayes,
    classification,
    directional,
    dist,
    inference,
    kernels,
    montecarlo,
    multivariate,
    neural,
    optim,
    regression,
    selection,
    timeseries,
)
from jstat.classification.gaussian.discriminant import lda
from jstat.classification.margin.svm import svm
from jstat.core.result import FitError, Result, check
from jstat.core.status import Status
from jstat.inference.bounds.bound import cramer_rao
from jstat.inference.bounds.fisher import fisher_information
from jstat.inference.fit import Fit
from jstat.inference.fitting.maximum_likelihood import mle
from jstat.inference.testing.means import t_test
from jstat.montecarlo.replicate import replicate
from jstat.montecarlo.studies.study import study
from jstat.multivariate.canonical import cca
from jstat.multivariate.factors.factor_analysis import factor_analysis
from jstat.multivariate.principal.pca import pca
from jstat.regression.factorial.anova import anova
from jstat.regression.generalized.glm import glm
from jstat.regression.linear.gls import gls
from jstat.regression.linear.iv import iv
from jstat.regression.linear.ols import ols
from jstat.regression.nonlinear.nls import nls
from jstat.regression.shrinkage.ridge import ridge
from jstat.regression.smoothing.spline import smoothing_spline
from jstat.regression.sparse.lasso import lasso, lasso_path
from jstat.timeseries.autoregression.arx import ar, arx
from jstat.timeseries.moving_average.arma import arma
from jstat.timeseries.statespace.kalman import kalman_filter

if "JAX_ENABLE_X64" not in os.environ:
    jax.config.update("jax_enable_x64", True)

__all__ = [
    "Fit",
    "FitError",
    "Result",
    "Status",
    "anova",
    "ar",
    "arma",
    "arx",
    "bases",
    "bayes",
    "cca",
    "check",
    "classification",
    "cramer_rao",
    "directional",
    "dist",
    "factor_analysis",
    "fisher_information",
    "glm",
    "gls",
    "inference",
    "iv",
    "kalman_filter",
    "kernels",
    "lasso",
    "lasso_path",
    "lda",
    "mle",
    "montecarlo",
    "multivariate",
    "neural",
    "nls",
    "ols",
    "optim",
    "pca",
    "regression",
    "replicate",
    "ridge",
    "selection",
    "smoothing_spline",
    "study",
    "svm",
    "t_test",
    "timeseries",
]
