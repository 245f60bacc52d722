"""Functions of one variable to regress on: polynomials, sinusoids and B-splines."""
