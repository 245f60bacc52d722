"""Classifiers that are expansions in a kernel: the SVM and its least-squares form."""
