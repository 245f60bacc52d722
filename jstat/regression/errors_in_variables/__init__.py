"""Regression on regressors that are noisy too."""
