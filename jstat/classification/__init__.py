"""Classifiers. `lda` and `svm` are at the top level."""

from jstat.classification.error_rates import confusion
from jstat.classification.gaussian.discriminant import qda
from jstat.classification.logistic.multinomial import multinomial
from jstat.classification.margin.least_squares import least_squares
from jstat.classification.perceptrons.perceptron import perceptron

__all__ = ["confusion", "least_squares", "multinomial", "perceptron", "qda"]
