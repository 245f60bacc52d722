"""Likelihood, information, bounds, tests, power and design."""

from jstat.inference import summaries, testing
from jstat.inference.bounds.design import optimal_design
from jstat.inference.bounds.fisher import information
from jstat.inference.bounds.prior import van_trees
from jstat.inference.bounds.rules import Enumeration, Quadrature, Simulation
from jstat.inference.delta import delta_method, wald_test
from jstat.inference.fitting.law_fit import fit_law
from jstat.inference.fitting.m_estimation import m_estimate
from jstat.inference.fitting.matching import method_of_moments
from jstat.inference.fitting.nested import likelihood_ratio_test, score_test
from jstat.inference.fitting.observed import observed_information
from jstat.inference.fitting.profile import profile_intervals
from jstat.inference.summaries import *  # noqa: F403
from jstat.inference.testing import *  # noqa: F403

__all__ = [
    "Enumeration",
    "Quadrature",
    "Simulation",
    "delta_method",
    "fit_law",
    "information",
    "likelihood_ratio_test",
    "m_estimate",
    "method_of_moments",
    "observed_information",
    "optimal_design",
    "profile_intervals",
    "score_test",
    "van_trees",
    "wald_test",
]
__all__ += [*summaries.__all__, *testing.__all__]
