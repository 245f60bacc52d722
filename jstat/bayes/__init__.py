"""Posteriors, Bayesian estimates and decisions, and Gaussian processes."""

__all__: list[str] = []
