"""Hypothesis tests, detection and power."""

from jstat.inference.testing.result import HypothesisTest

__all__ = ["HypothesisTest"]
