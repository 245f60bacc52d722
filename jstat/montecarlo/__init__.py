"""Monte Carlo studies of any estimator."""
