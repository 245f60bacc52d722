"""Regression that resists outliers in the response."""
