"""Models that are ratios of polynomials in the lag, and what follows from their coefficients."""
