"""Posteriors, Bayesian estimates and decisions, and Gaussian processes."""

from jstat.bayes.conditioning import condition
from jstat.bayes.decision import decide
from jstat.bayes.fusion import fuse
from jstat.bayes.linear_model.linear import linear
from jstat.bayes.mode import laplace
from jstat.bayes.panels.quadrature import quadrature
from jstat.bayes.process import gaussian_process

__all__ = ["condition", "decide", "fuse", "gaussian_process", "laplace", "linear", "quadrature"]
