"""Summaries of a sample."""

from jstat.inference.summaries.covariances import autocovariance, moments
from jstat.inference.summaries.frequencies import ecdf, histogram

__all__ = ["autocovariance", "ecdf", "histogram", "moments"]
