"""Likelihood, information, bounds, tests, power and design."""

from jstat.inference.summaries import *  # noqa: F403
from jstat.inference.testing import *  # noqa: F403
