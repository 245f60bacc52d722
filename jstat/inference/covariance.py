"""Covariances and standard errors from the root of an inverse information."""

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import power_of_two


def covariance(
    root: Array, scale: Array | float = 1, meat: Array | None = None
) -> tuple[Array, Array]:
    """Standard errors and covariance D T M Tᵀ D, from a root T and the diagonal of D.

    M is the identity, or the `meat` of a sandwich in the basis T. Scaling comes last, so a standard
    error is right even where its square overflows.
    """
    size = power_of_two(lax.stop_gradient(jnp.max(jnp.abs(root), axis=1)))
    root, scale = root / size[:, None], scale * size
    left = root if meat is None else root @ meat
    return safe_sqrt(jnp.sum(left * root, axis=1)) * scale, left @ root.T * scale * scale[:, None]


def safe_sqrt(x: Array) -> Array:
    """The square root, with a zero derivative at 0, where an infinite one would spoil others."""
    return jnp.where(x == 0, 0, jnp.sqrt(jnp.where(x == 0, 1, x)))


def unknown_where(unknown: Array, stderr: Array, cov: Array) -> tuple[Array, Array]:
    """`stderr` and `cov`, with NaN for the `unknown` entries."""
    return jnp.where(unknown, jnp.nan, stderr), jnp.where(unknown | unknown[:, None], jnp.nan, cov)
