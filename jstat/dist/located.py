"""The normal, Laplace and uniform laws, which have a location and a scale."""

import math
from typing import Self

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr, ndtri
from jax.typing import ArrayLike

from jstat.dist import samplers
from jstat.dist.law import Shape
from jstat.dist.parameters import positive, unmoved
from jstat.dist.univariate import Continuous, Support
from jstat.special.elementary import divide, expm1_excess, log, log_ratio
from jstat.special.normal import normal_log_density, normal_log_tail
from jstat.special.tails import Side, either_tail


class Located(Continuous):
    """A law on the whole line with a `loc` and a `scale`."""

    loc: Array
    scale: Array

    def _valid(self) -> Array:
        return jnp.isfinite(self.loc) & positive(self.scale)

    def _support(self) -> Support:
        return -jnp.inf, jnp.inf

    def _standard(self, x: Array) -> Array:
        return divide(x - self.loc, self.scale)

    def _checked_log_prob(self, x: Array) -> Array:
        return self._log_prob(x)  # which is −inf at ±inf without help

    def _mean(self) -> Array:
        return self.loc


class Normal(Located):
    """The normal law with mean `loc` and standard deviation `scale` > 0.

    >>> from jstat import dist
    >>> print(f"{dist.Normal(0, 1).isf(0.025):.6f}")
    1.959964
    """

    def __init__(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        super().__init__(loc=loc, scale=scale)

    def _log_prob(self, x: Array) -> Array:
        return normal_log_density(self._standard(x)) - log(self.scale)

    def _tail(self, x: Array, upper: bool) -> Array:
        # An infinite x would give the parameters a NaN derivative.
        z = self._standard(jnp.where(jnp.isfinite(x), x, 0))
        return jnp.where(jnp.isfinite(x), ndtr(-z if upper else z), (x > 0) != upper)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        return normal_log_tail(self._standard(x), upper)

    def _quantile(self, p: Array, upper: Array) -> Array:
        return self.loc + self.scale * jnp.where(upper, -1, 1) * ndtri(p)

    def _variance(self) -> Array:
        return self.scale**2

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self.loc + self.scale * samplers.normal(key, shape, self.loc.dtype)

    def _whiten(self, change: Self) -> list[Array]:
        return [divide(change.loc, self.scale), 2**0.5 * divide(change.scale, self.scale)]

    def _closed_divergence(self, other: Self) -> Array:
        spread = expm1_excess(2 * log_ratio(self.scale, other.scale))
        return (other._standard(self.loc) ** 2 + spread) / 2


class Laplace(Located):
    """The Laplace law, with density e^(−|x − loc| / scale) / (2 scale) and variance 2 scale².

    >>> from jstat import dist
    >>> print(dist.Laplace(0, 0.5).variance)
    0.5
    """

    def __init__(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        super().__init__(loc=loc, scale=scale)

    def _kink(self) -> Array:
        return self.loc

    def _log_prob(self, x: Array) -> Array:
        return -jnp.abs(self._standard(x)) - log(2 * self.scale)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        z = self._standard(x)
        return either_tail(jnp.where(z >= 0, -z, z) - math.log(2), (z >= 0) == upper)

    def _quantile(self, p: Array, upper: Array) -> Array:
        return self.loc + self.scale * jnp.where(upper, -1, 1) * log(2 * p)

    def _variance(self) -> Array:
        return 2 * self.scale**2

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self.loc + self.scale * samplers.laplace(key, shape, self.loc.dtype)

    def _whiten(self, change: Self) -> list[Array]:
        return [divide(change.loc, self.scale), divide(change.scale, self.scale)]

    def _closed_divergence(self, other: Self) -> Array:
        z, ratio = self._standard(other.loc), log_ratio(self.scale, other.scale)
        return expm1_excess(ratio) + jnp.exp(ratio) * expm1_excess(jnp.where(z >= 0, -z, z))


class Uniform(Continuous):
    """The uniform law between `low` and `high` > `low`.

    >>> from jstat import dist
    >>> print(dist.Uniform(2, 6).cdf(3))
    0.25
    """

    low: Array
    high: Array

    def __init__(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0) -> None:
        super().__init__(low=low, high=high)

    def _valid(self) -> Array:
        return positive(self.high - self.low)

    def _support(self) -> Support:
        return self.low, self.high

    def _log_prob(self, x: Array) -> Array:
        return -log(self.high - self.low)

    def _outer_log_prob(self, x: Array) -> Array:
        return jnp.where((x == self.low) | (x == self.high), self._log_prob(x), -jnp.inf)

    def _tail(self, x: Array, upper: bool) -> Array:
        x = jnp.where(x < self.low, self.low, jnp.where(x > self.high, self.high, x))
        return divide(self.high - x if upper else x - self.low, self.high - self.low)

    def _onset(self, x: Array) -> Array:
        return self._onset_of_tail(x)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        below, above = self._tail(x, False), self._tail(x, True)
        return either_tail(log(jnp.where(above < below, above, below)), (above < below) == upper)

    def _quantile(self, p: Array, upper: Array) -> Array:
        span = p * (self.high - self.low)
        return jnp.where(upper, self.high - span, self.low + span)

    def _mean(self) -> Array:
        return (self.low + self.high) / 2

    def _variance(self) -> Array:
        return (self.high - self.low) ** 2 / 12

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self.low + (self.high - self.low) * samplers.uniform(key, shape, self.low.dtype)

    def _whiten(self, change: Self) -> list[Array]:
        return [0 * self.low + unmoved(change.low, change.high)]

    def _closed_divergence(self, other: Self) -> Array:
        within = (other.low <= self.low) & (self.high <= other.high)
        return jnp.where(within, log_ratio(other.high - other.low, self.high - self.low), jnp.inf)
