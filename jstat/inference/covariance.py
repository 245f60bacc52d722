"""Covariances and standard errors from the root of an inverse information."""

from typing import Self

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import power_of_two
from jstat.core.record import Record
from jstat.linalg.cholesky import diagonal


class Factored(Record):
    """A covariance in factors, which keep digits that the matrix itself loses.

    Attributes:
        root: T, `(k, k)`. With the origin moved to `center`, the covariance is T M Tᵀ.
        meat: M, or None for the identity.
        center: The point at which the first parameter, an intercept, is taken. It is 0 in that
            parameter's own place. None if there is no intercept.
        unusable: Which rows and columns of M were lost to overflow or underflow.
    """

    root: Array
    meat: Array | None
    center: Array | None
    unusable: Array | None = None

    @classmethod
    def of(cls, stderr: Array, cov: Array) -> Self:
        """From the matrix. An entry with no standard error gets no variance."""
        varies = stderr > 0
        unit = jnp.where(varies, stderr, 1)
        correlation = jnp.where(varies & varies[:, None], cov, 0) / unit / unit[:, None]
        unusable = varies & ~(jnp.abs(diagonal(correlation) - 1) < 1e-3)
        meat = jnp.where(unusable | unusable[:, None], 0, correlation)
        return cls(jnp.diag(jnp.where(varies, stderr, 0)), meat, None, unusable)

    def centered(self, H: Array) -> Array:
        """Combinations of the parameters, `(q, k)`, as combinations of the centred ones."""
        return H if self.center is None else H - H[:, :1] * self.center

    def stderr(self, H: Array) -> Array:
        """The standard error of each combination, with no q × q matrix."""
        return _scaled(self.centered(H) @ self.root, 1, self.meat)[0]


def covariance(
    root: Array, scale: Array | float = 1, meat: Array | None = None
) -> tuple[Array, Array]:
    """Standard errors and covariance D T M Tᵀ D, from a root T and the diagonal of D.

    M is the identity, or the `meat` of a sandwich in the basis T. Scaling comes last, so a standard
    error is right even where its square overflows.
    """
    stderr, left, root, scale = _scaled(root, scale, meat)
    return stderr, left @ root.T * scale * scale[:, None]


def _scaled(root: Array, scale: Array | float, meat: Array | None) -> tuple[Array, ...]:
    size = power_of_two(lax.stop_gradient(jnp.max(jnp.abs(root), axis=1)))
    root, scale = root / size[:, None], scale * size
    left = root if meat is None else root @ meat
    return safe_sqrt(jnp.abs(jnp.sum(left * root, axis=1))) * scale, left, root, scale


def safe_sqrt(x: Array) -> Array:
    """The square root, with a zero derivative at 0, where an infinite one would spoil others."""
    return jnp.where(x == 0, 0, jnp.sqrt(jnp.where(x == 0, 1, x)))


def hypot(a: Array, b: Array) -> Array:
    """√(a² + b²) for a, b ≥ 0, at any scale, with the derivative of `safe_sqrt` at 0."""
    size = power_of_two(lax.stop_gradient(a + b))
    return size * safe_sqrt((a / size) ** 2 + (b / size) ** 2)


def unknown_where(unknown: Array, stderr: Array, cov: Array) -> tuple[Array, Array]:
    """`stderr` and `cov`, with NaN for the `unknown` entries."""
    return jnp.where(unknown, jnp.nan, stderr), jnp.where(unknown | unknown[:, None], jnp.nan, cov)
