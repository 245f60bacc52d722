"""Hypothesis tests, detection and power."""

__all__: list[str] = []
