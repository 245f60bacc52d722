"""Classifiers. `lda` and `svm` are at the top level."""

__all__: list[str] = []
