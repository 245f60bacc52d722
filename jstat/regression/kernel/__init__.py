"""Kernel ridge regression, and the system that it shares with Gaussian processes."""
