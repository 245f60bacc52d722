"""Posteriors of a few parameters, by Gauss-Legendre quadrature on panels."""
