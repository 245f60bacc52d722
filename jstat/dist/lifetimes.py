"""The log-normal and Weibull laws, whose logarithms have a location and a scale."""

import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln
from jax.typing import ArrayLike

from jstat.core.precision import eps
from jstat.dist import samplers
from jstat.dist.edges import at_zero, onset
from jstat.dist.law import Shape
from jstat.dist.located import Normal
from jstat.dist.parameters import positive, unmoved
from jstat.dist.univariate import Continuous, Support, at_edge
from jstat.special.elementary import (
    divide,
    expm1_excess,
    log,
    log1p,
    log1p_excess,
    log_ratio,
    polynomial,
)
from jstat.special.stirling import log_factorial_excess, zeta
from jstat.special.tails import Side, either_tail

# Beyond this log hazard the upper tail underflows, and an infinite hazard would spoil derivatives.
_SPENT = 7.0


class LogNormal(Continuous):
    """The law of `shift + exp(Y)`, where Y is normal with mean `mu` and standard deviation `sigma`.

    >>> from jstat import dist
    >>> print(f"{dist.LogNormal(0, 1).mean:.6f}")
    1.648721
    """

    mu: Array
    sigma: Array
    shift: Array

    def __init__(
        self, mu: ArrayLike = 0.0, sigma: ArrayLike = 1.0, *, shift: ArrayLike = 0.0
    ) -> None:
        super().__init__(mu=mu, sigma=sigma, shift=shift)

    @property
    def _normal(self) -> Normal:
        return Normal(self.mu, self.sigma)

    def _valid(self) -> Array:
        return self._normal._valid() & jnp.isfinite(self.shift)

    def _support(self) -> Support:
        return self.shift, jnp.inf

    def _log_prob(self, x: Array) -> Array:
        y = log(x - self.shift)
        return self._normal._log_prob(y) - y

    def _log_tail(self, x: Array, upper: Side) -> Array:
        return self._normal._log_tail(log(x - self.shift), upper)

    def _quantile(self, p: Array, upper: Array) -> Array:
        return self.shift + jnp.exp(self._normal._quantile(p, upper))

    def _mean(self) -> Array:
        return self.shift + jnp.exp(self.mu + self.sigma**2 / 2)

    def _variance(self) -> Array:
        root = jnp.exp(self.mu + self.sigma**2)  # of E X², so that no factor overflows too soon
        return root * (root * -jnp.expm1(-(self.sigma**2)))

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self.shift + jnp.exp(self._normal._draw(key, shape))

    def _whiten(self, change: Self) -> list[Array]:
        return [row + unmoved(change.shift) for row in self._normal._whiten(change._normal)]

    def _closed_divergence(self, other: Self) -> Array:
        aligned = self.shift == other.shift
        # Where the sum is not used it gets a harmless pair, to keep the derivatives finite.
        law, rival = (
            jax.tree.map(lambda v: jnp.where(aligned, 1, v), each) for each in (self, other)
        )
        closed = self._normal._closed_divergence(other._normal)
        return jnp.where(aligned, closed, law._summed_divergence(rival))


class Weibull(Continuous):
    """The Weibull law, with P(X > x) = exp(−(x / scale)^shape).

    >>> from jstat import dist
    >>> print(dist.Weibull(2, 1).log_sf(100.0).round(6))
    -10000.0
    """

    shape: Array
    scale: Array

    def __init__(self, shape: ArrayLike, scale: ArrayLike = 1.0) -> None:
        super().__init__(shape=shape, scale=scale)

    def _valid(self) -> Array:
        return positive(self.shape) & positive(self.scale)

    def _log_hazard(self, x: Array) -> Array:
        """The logarithm of the cumulative hazard."""
        return self.shape * log_ratio(x, self.scale)

    def _log_prob(self, x: Array) -> Array:
        y = self._log_hazard(x)
        return y - jnp.exp(y) + log(self.shape) - log(x)

    def _outer_log_prob(self, x: Array) -> Array:
        return at_edge(x == 0, self.shape - 1, -log(self.scale))

    def _tail(self, x: Array, upper: bool) -> Array:
        spent = self._log_hazard(x) > _SPENT
        return jnp.where(spent, not upper, super()._tail(jnp.where(spent, self.scale, x), upper))

    def _onset(self, x: Array) -> Array:
        return onset(self.shape, divide(at_zero(x), self.scale), -1, 2)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        y = self._log_hazard(x)
        y = jnp.where(~jnp.asarray(upper) & (y > _SPENT), _SPENT, y)
        hazard = jnp.exp(y)
        rare = ~jnp.asarray(upper) & (hazard < eps(x))
        return jnp.where(rare, y - hazard / 2, either_tail(-hazard, rare | upper))

    def _quantile(self, p: Array, upper: Array) -> Array:
        return self._from_exponential(-jnp.where(upper, log(p), log1p(-p)))

    def _from_exponential(self, hazard: Array) -> Array:
        return self.scale * jnp.exp(log(hazard) * (1 / self.shape))

    def _mean(self) -> Array:
        return self.scale * jnp.exp(gammaln(1 + 1 / self.shape))

    def _variance(self) -> Array:
        # log Γ(1 + 2r) − 2 log Γ(1 + r) cancels at small r, where Gauss's series does not.
        r = 1 / self.shape
        series = [(-1) ** k * (2**k - 2) / k * zeta(k) for k in range(2, 24)]
        small = jnp.minimum(r, 0.1)
        direct = gammaln(1 + 2 * r) - 2 * gammaln(1 + r)
        return self._mean() ** 2 * jnp.expm1(
            jnp.where(r < 0.1, small**2 * polynomial(series, small), direct)
        )

    def _draw(self, key: Array, shape: Shape) -> Array:
        draws = self._from_exponential(samplers.exponential(key, shape, self.shape.dtype))
        return jnp.maximum(draws, jnp.finfo(draws.dtype).tiny)

    def _whiten(self, change: Self) -> list[Array]:
        relative = change.shape / self.shape
        level = self.shape * divide(change.scale, self.scale) - (1 - np.euler_gamma) * relative
        return [level, math.pi / 6**0.5 * relative]

    def _closed_divergence(self, other: Self) -> Array:
        d, y = divide(other.shape - self.shape, self.shape), other._log_hazard(self.scale)
        near = jnp.abs(d) < 0.1
        small, linear = jnp.where(near, d, 0), (1 - np.euler_gamma) * d
        # log Γ(2 + d) without its linear term, which would cancel between nearby laws.
        series = log_factorial_excess(small) + log1p_excess(small)
        bend = jnp.where(near, series, gammaln(2 + d) - linear)
        spread = expm1_excess(log_ratio(other.shape, self.shape))
        return expm1_excess(y + linear + bend) + bend + spread
