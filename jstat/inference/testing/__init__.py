"""Hypothesis tests, detection and power."""
