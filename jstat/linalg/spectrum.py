"""Extreme eigenpairs of a symmetric matrix, with derivatives that survive ties among the others.

JAX differentiates every eigenvector, and so divides by every gap.
"""

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps


def largest_eigenvalue(matrix: Array) -> Array:
    """The largest eigenvalue, with derivatives that are right to third order if it is simple."""
    fixed = lax.stop_gradient(matrix)
    values, vectors = jnp.linalg.eigh(fixed)
    gaps, leading = values[-1] - values, vectors[:, -1]
    apart = gaps > eps(matrix, 0.75) * jnp.abs(values[-1])
    # A Rayleigh quotient's error is the square of its vector's, which here is of second order.
    push = (matrix - fixed) @ leading @ vectors
    leading += vectors @ jnp.where(apart, push / jnp.where(apart, gaps, 1), 0)
    return leading @ matrix @ leading / (leading @ leading)
