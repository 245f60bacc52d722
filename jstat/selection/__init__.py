"""Choosing, tuning and probing any estimator that takes `freq_weights`."""
