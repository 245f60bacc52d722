"""Classifiers. `lda` and `svm` are at the top level."""

from jstat.classification.margin.least_squares import least_squares

__all__ = ["least_squares"]
