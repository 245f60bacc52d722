"""What every estimator shares: results, status, input checks, precision and tables."""
