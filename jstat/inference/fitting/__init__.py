"""Estimators for a model or a loss that the user writes, and the inference on them."""
