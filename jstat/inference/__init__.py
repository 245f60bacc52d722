"""Likelihood, information, bounds, tests, power and design."""

from jstat.inference.bounds.design import optimal_design
from jstat.inference.bounds.fisher import information
from jstat.inference.bounds.prior import van_trees
from jstat.inference.bounds.rules import Enumeration, Quadrature, Simulation
from jstat.inference.contrasts import linear_hypothesis
from jstat.inference.delta import delta_method, wald_test
from jstat.inference.fitting.law_fit import fit_law
from jstat.inference.fitting.m_estimation import m_estimate
from jstat.inference.fitting.matching import method_of_moments
from jstat.inference.fitting.nested import likelihood_ratio_test, nested_f_test
from jstat.inference.fitting.observed import observed_information
from jstat.inference.fitting.profile import profile_intervals
from jstat.inference.fitting.score import score_test
from jstat.inference.regions import confidence_region
from jstat.inference.summaries.covariances import autocovariance, moments
from jstat.inference.summaries.frequencies import ecdf, histogram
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
from jstat.inference.wald import Estimates

__all__ = [
    "Enumeration",
    "Estimates",
    "HypothesisTest",
    "Quadrature",
    "Simulation",
    "adjust_pvalues",
    "autocovariance",
    "binomial_test",
    "chi_squared_test",
    "confidence_region",
    "correlation_test",
    "delta_method",
    "detectable_effect",
    "ecdf",
    "fit_law",
    "histogram",
    "hypothesis_posterior",
    "information",
    "ks_test",
    "likelihood_ratio_test",
    "linear_hypothesis",
    "m_estimate",
    "mann_whitney_test",
    "matched_filter",
    "method_of_moments",
    "moments",
    "nested_f_test",
    "neyman_pearson",
    "observed_information",
    "optimal_design",
    "power",
    "profile_intervals",
    "roc",
    "sample_size",
    "score_test",
    "van_trees",
    "variance_test",
    "wald_test",
]
