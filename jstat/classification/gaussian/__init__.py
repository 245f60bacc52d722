"""Discriminant analysis: a Gaussian law for each class, and Bayes' rule."""
