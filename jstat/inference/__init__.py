"""Likelihood, information, bounds, tests, power and design."""

from jstat.inference import summaries, testing
from jstat.inference.summaries import *  # noqa: F403
from jstat.inference.testing import *  # noqa: F403

__all__ = [*summaries.__all__, *testing.__all__]
