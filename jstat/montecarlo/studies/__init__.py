"""Monte Carlo studies of estimators and tests."""
