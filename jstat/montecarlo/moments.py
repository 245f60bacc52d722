"""The first four moments of some columns, in a form that can be pooled."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jstat.core.precision import power_of_two
from jstat.inference.covariance import safe_sqrt

Measured = tuple[Array, Array]  # a value and its Monte Carlo standard error


class Moments(NamedTuple):
    """Moments of each of k columns, over the rows that count in it.

    Attributes:
        count: The number of those rows.
        unit: A power of two, by which the column is divided so that its powers cannot overflow.
        mean: The mean.
        second: The mean squared deviation from it. The next two are the higher powers.
    """

    count: Any  # type: ignore[assignment]
    unit: Any
    mean: Any
    second: Any
    third: Any
    fourth: Any

    @classmethod
    def of(cls, values: Array, counts: Array) -> Self:
        """From `values`, `(R, k)`, and whether each of them `counts`."""
        counts = jnp.broadcast_to(counts, values.shape).T
        values, count = jnp.where(counts, values.T, 0), jnp.sum(counts, axis=1, dtype=jnp.int32)
        size = lax.stop_gradient(jnp.max(jnp.abs(values), axis=1))
        unit = power_of_two(jnp.minimum(size, jnp.finfo(size.dtype).max / 4))

        def average(terms: Array) -> Array:
            return jnp.sum(jnp.where(counts, terms, 0), axis=1) / jnp.maximum(count, 1)

        values = values / unit[:, None]
        rough = average(values)
        excess = average(values - rough[:, None])
        deviations = values - rough[:, None] - excess[:, None]
        powers = (average(deviations**power) for power in (2, 3, 4))
        return cls(count, unit, rough + excess, *powers)

    def pooled(self, other: Self) -> Self:
        """The moments of both sets of rows. This is on the host, in float64 whatever JAX uses."""
        count, unit, mean, *central = (
            np.array(pair, float) for pair in zip(self, other, strict=True)
        )
        unit *= (mean != 0) | (central[0] != 0)  # zeros must not set the unit for tiny values
        total, common = count.sum(axis=0), np.where(unit.any(axis=0), unit.max(axis=0), 1)
        share, ratio = count / np.maximum(total, 1), unit / common
        second, third, fourth = (m * ratio**power for power, m in enumerate(central, 2))
        center = (share * mean * ratio).sum(axis=0)
        d = mean * ratio - center
        powers = (
            second + d * d,
            third + d * (3 * second + d * d),
            fourth + d * (4 * third + d * (6 * second + d * d)),
        )
        return type(self)(total, common, center, *((share * m).sum(axis=0) for m in powers))

    def average(self) -> Measured:
        n = self._size()
        return self._restored(self.mean, safe_sqrt(self.second / (n - 1)), 1)

    def variance(self, power: int = 2) -> Measured:
        """The variance with divisor n − 1, or for a `power` of 1, its root."""
        # The error uses the fourth moment. The normal-theory one is far too small for skewed data.
        n = self._size()
        variance = self.second * n / (n - 1)
        spread = jnp.maximum(self.fourth - variance**2 * (n - 3) / (n - 1), 0)
        return self._rooted(variance, safe_sqrt(spread / n), power)

    def mean_square(self, origin: Any = 0, power: int = 2) -> Measured:
        """The mean squared distance from `origin`, or for a `power` of 1, its root."""
        gap = self.mean * self.unit - origin
        unit = power_of_two(lax.stop_gradient(jnp.maximum(self.unit, jnp.abs(gap))))
        b, r = gap / unit, self.unit / unit
        second, third, fourth = self.second * r**2, self.third * r**3, self.fourth * r**4
        spread = jnp.maximum(fourth - second**2 + 4 * b * (third + b * second), 0)
        error = safe_sqrt(spread / (self._size() - 1))
        return self._replace(unit=unit)._rooted(second + b * b, error, power)

    def _size(self) -> Array:
        return self.count.astype(self.mean.dtype)

    def _rooted(self, square: Array, error: Array, power: int) -> Measured:
        if power == 2:
            return self._restored(square, error, 2)
        root = safe_sqrt(square)
        return self._restored(root, error / (2 * jnp.where(root == 0, 1, root)), 1)

    def _restored(self, value: Array, error: Array, power: int) -> Measured:
        def restore(v: Array) -> Array:
            v = v * self.unit if power == 1 else v * self.unit * self.unit
            return jnp.where(self.count > 0, v, jnp.nan)

        return restore(value), restore(error)
