"""The diagonal toward which a covariance shrinks, and the amount that Ledoit and Wolf choose."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jstat.classification.gaussian.rows import Rows, Sums
from jstat.core.precision import eps


class Variances(NamedTuple):
    """The variances of the columns. One that is only rounding error is 0.

    Attributes:
        own: Within each class, `(K, p)`.
        pooled: Their weighted mean, `(p,)`.
        between: That of the classes' means, `(p,)`.
    """

    own: Array
    pooled: Array
    between: Array

    @classmethod
    def of(cls, rows: Rows, sums: Sums) -> Self:
        centers, shares, variances = rows.origin.centers, rows.shares, sums.variances()
        floor = (2 * eps(centers) * centers) ** 2 + 16 * eps(centers) * sums.excess**2
        # A variance of 0 still moves with the data.
        own = variances - jax.lax.stop_gradient(jnp.where(variances > floor, 0, variances))
        means = (centers - centers[0]) + sums.excess
        between = shares @ (means - shares @ means) ** 2
        return cls(own, shares @ own, jnp.where(between > shares @ floor, between, 0))

    @property
    def constant(self) -> Array:
        """Which columns have one value in all the rows."""
        return self.pooled + self.between == 0

    def pooled_target(self, amounts: Array) -> Array:
        """The sum of the classes' variances, each times its entry of `amounts`, `(p,)`."""
        return jnp.where(self.pooled > 0, amounts @ self.own, jnp.sum(amounts) * self.between)

    def own_targets(self) -> Array:
        """Each class's variances, `(K, p)`. In place of 0 is the narrowest that is not."""
        wider = jnp.where(self.pooled > 0, self.pooled, self.between)
        return jnp.where(self.own > 0, self.own, wider)


def ledoit_wolf(rows: Rows) -> Array:
    """For each class, the variance of its correlation matrix over its squared distance from I.

    That is at most 1, and counts only the columns that vary in the class.
    """
    sums = rows.sums()
    excess, cov = sums.excess, sums.covariances()
    variances = Variances.of(rows, sums).own
    scales = jnp.where(variances > 0, jax.lax.rsqrt(jnp.where(variances > 0, variances, 1)), 0)

    def fourth_moment(R: Array, weights: Array, code: Array) -> tuple[Array, None]:
        lengths = jnp.sum(((R - excess[code]) * scales[code]) ** 2, axis=1)
        return (weights * lengths) @ lengths, None

    squares = (cov * scales[:, None] * scales[:, :, None]) ** 2
    fourth = rows.sum(fourth_moment)[0]
    noise = fourth - jnp.sum(squares, axis=(1, 2))
    # For two rows it is 0, and its rounding error must not pass for shrinkage.
    noise = jnp.where(noise > eps(noise, 0.75) * fourth, noise / rows.sizes, 0)
    distance = jnp.sum(jnp.where(jnp.eye(len(cov[0]), dtype=bool), 0, squares), axis=(1, 2))
    partial = noise < distance
    return jnp.where(partial, noise / jnp.where(partial, distance, 1), 1)
