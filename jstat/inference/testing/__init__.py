"""Hypothesis tests, detection and power."""

from jstat.inference.testing.binomial import binomial_test
from jstat.inference.testing.correlation import correlation_test
from jstat.inference.testing.curves import roc
from jstat.inference.testing.detection import neyman_pearson
from jstat.inference.testing.distances import ks_test
from jstat.inference.testing.mann_whitney import mann_whitney_test
from jstat.inference.testing.matched import matched_filter
from jstat.inference.testing.multiplicity import adjust_pvalues
from jstat.inference.testing.planning import detectable_effect, power, sample_size
from jstat.inference.testing.posterior import hypothesis_posterior
from jstat.inference.testing.result import HypothesisTest
from jstat.inference.testing.tables import chi_squared_test
from jstat.inference.testing.variances import variance_test

__all__ = [
    "HypothesisTest",
    "adjust_pvalues",
    "binomial_test",
    "chi_squared_test",
    "correlation_test",
    "detectable_effect",
    "hypothesis_posterior",
    "ks_test",
    "mann_whitney_test",
    "matched_filter",
    "neyman_pearson",
    "power",
    "roc",
    "sample_size",
    "variance_test",
]
