"""Linear regressions that trade bias for variance: ridge and the truncated SVD."""
