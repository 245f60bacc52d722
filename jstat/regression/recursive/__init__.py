"""Least squares, one row at a time."""
