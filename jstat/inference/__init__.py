"""Likelihood, information and bounds, and the methods that all fits share."""
