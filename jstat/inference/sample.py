"""A weighted sample in standard units, from which moments can be formed without loss."""

from typing import Self

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps, power_of_two
from jstat.core.record import Record
from jstat.core.status import Fault
from jstat.inference.faults import non_finite
from jstat.linalg.design import usable


class Sample(Record):
    """Rows x, `(n,)` or `(n, p)`, written as `center + unit · z`.

    The centre is the mean to within rounding, and the unit a power of two. Both are constants to
    autodiff, so every moment below has the derivatives of its textbook formula.

    Attributes:
        z: The standardized rows, with zero in place of junk in an absent row.
        shares: The weights over their sum, shaped to broadcast against `z`.
        count: The sum of the weights.
        center: The origin of each column.
        unit: The scale of each column.
        size: The largest magnitude in each column.
    """

    z: Array
    shares: Array
    count: Array
    center: Array
    unit: Array
    size: Array

    @classmethod
    def of(cls, x: Array, freq_weights: Array | None = None) -> Self:
        """Standardize the rows of `x`, each of which occurs `freq_weights` times."""
        present = lax.stop_gradient(x)
        if freq_weights is None:
            count = jnp.asarray(len(x), x.dtype)
            shares = 1 / count
        else:
            count = jnp.sum(freq_weights)
            shares = (freq_weights / count).reshape(-1, *[1] * (x.ndim - 1))
            present = jnp.where(shares != 0, present, 0)
        size = jnp.max(jnp.abs(present), axis=0)
        # The reciprocal of the dtype's largest power of two would be flushed to zero.
        unit = power_of_two(jnp.minimum(size, jnp.finfo(x.dtype).max / 4))
        center = jnp.sum(lax.stop_gradient(shares) * (present * (1 / unit)), axis=0)
        z = x * (1 / unit) - center
        z = z if freq_weights is None else usable(shares, z)
        return cls(z, shares, count, center * unit, unit, size)

    def average(self, values: Array) -> Array:
        """The weighted mean of values that are shaped like `z`."""
        if self.shares.ndim:
            return jnp.sum(self.shares * values, axis=0)
        return jnp.sum(values, axis=0) / self.count

    @property
    def excess(self) -> Array:
        """The mean less `center`: the digits that a float of the mean's size cannot hold."""
        return self.unit * self.average(self.z)

    @property
    def mean(self) -> Array:
        return self.center + self.excess

    @property
    def deviations(self) -> Array:
        """x less its mean, in units of `unit`."""
        return self.z - self.average(self.z)

    @property
    def mean_square(self) -> Array:
        """The variance with divisor `count`, in units of `unit`²."""
        return self.average(self.deviations**2)

    def variance(self, ddof: Array | float = 1) -> Array:
        """The variance with divisor `count − ddof`, in units of `unit`²."""
        return self.mean_square * (self.count / (self.count - ddof))

    def covariance(self, ddof: Array | float = 1) -> Array:
        """The covariance of the columns, `(p, p)`, with entry (i, j) in units of unitᵢ · unitⱼ."""
        deviations = self.deviations
        products = (self.shares * deviations).T @ deviations
        return (products + products.T) / 2 * (self.count / (self.count - ddof))

    @property
    def constant(self) -> Array:
        """Whether a column varies by no more than its rounding error."""
        return self.mean_square <= (rounding(self.size) / self.unit) ** 2

    def checks(self, name: str) -> dict[Fault, Array]:
        """The check that the present rows are finite, which takes no pass over them."""
        return {non_finite(name): ~jnp.all(jnp.isfinite(self.center))}


def rounding(size: Array) -> Array:
    """The spread that rounding alone can give to numbers of this size."""
    return 2 * eps(size) * size
