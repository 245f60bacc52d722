"""The linear model with a Gaussian prior."""
