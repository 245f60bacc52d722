"""The gamma law and its relatives."""

import abc
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.dist import samplers
from jstat.dist.law import Shape
from jstat.dist.parameters import nonnegative, optional, positive
from jstat.dist.quantiles import gamma_guess, positive_quantile
from jstat.dist.univariate import Continuous, at_edge
from jstat.special.elementary import divide, expm1_excess, log, log1p, log_ratio
from jstat.special.gamma import gamma_log_density, gamma_log_tail, gamma_tail
from jstat.special.noncentral import noncentral_gamma_log_density, noncentral_gamma_log_tail
from jstat.special.normal import normal_log_density
from jstat.special.stirling import shape_divergence, trigamma_excess
from jstat.special.tails import Side, either_tail


class Gamma(Continuous):
    """The gamma law, with density x^(a−1) e^(−x/b) / (bᵃ Γ(a)) for `shape` a and `scale` b.

    A draw too small for the dtype is returned as its smallest positive normal number.

    >>> from jstat import dist
    >>> print(f"{dist.Gamma(5, 2).isf(0.05):.6f}")  # χ² with 10 degrees of freedom
    18.307038
    """

    shape: Array
    scale: Array

    def __init__(self, shape: ArrayLike, scale: ArrayLike = 1.0) -> None:
        super().__init__(shape=shape, scale=scale)

    def _valid(self) -> Array:
        return positive(self.shape) & positive(self.scale)

    def _log_prob(self, x: Array) -> Array:
        return gamma_log_density(self.shape, divide(x, self.scale)) - log(x)

    def _outer_log_prob(self, x: Array) -> Array:
        exponential = -divide(jnp.where(x == 0, x, 0), self.scale) - log(self.scale)
        return at_edge(x == 0, self.shape - 1, exponential)

    def _tail(self, x: Array, upper: bool) -> Array:
        finite = jnp.isfinite(x)  # an infinite x would give the scale a NaN derivative
        x = jnp.where(finite, divide(jnp.where(finite, x, 0), self.scale), x)
        return gamma_tail(self.shape, x, upper)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        return gamma_log_tail(self.shape, divide(x, self.scale), upper)

    def _quantile(self, p: Array, upper: Array) -> Array:
        start = self.shape * jnp.exp(gamma_guess(self.shape, p, upper))
        return self.scale * positive_quantile(gamma_log_tail, p, upper, start, self.shape)

    def _mean(self) -> Array:
        return self.shape * self.scale

    def _variance(self) -> Array:
        return self.shape * self.scale**2

    def _draw(self, key: Array, shape: Shape) -> Array:
        base, log_factor = samplers.gamma(key, self.shape, shape)
        return jnp.maximum(self.scale * base * jnp.exp(log_factor), jnp.finfo(base.dtype).tiny)

    def _whiten(self, change: Self) -> list[Array]:
        relative_mean = change.shape / self.shape + divide(change.scale, self.scale)
        return [
            jnp.sqrt(self.shape) * relative_mean,
            jnp.sqrt(trigamma_excess(self.shape)) * change.shape,
        ]

    def _closed_divergence(self, other: Self) -> Array:
        means = log_ratio(self.shape, other.shape) + log_ratio(self.scale, other.scale)
        return other.shape * expm1_excess(means) + shape_divergence(self.shape, other.shape)


class _NoncentralGamma(Continuous):
    """Twice a gamma variable of shape a + J, where J ~ Poisson(rate)."""

    a: Array
    rate: Array

    def _valid(self) -> Array:
        return positive(self.a) & nonnegative(self.rate)

    def _log_prob(self, x: Array) -> Array:
        return noncentral_gamma_log_density(self.a, self.rate, x / 2) - log(x)

    def _outer_log_prob(self, x: Array) -> Array:
        return at_edge(x == 0, self.a - 1, log(jnp.full_like(x, 0.5)) - self.rate)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        return noncentral_gamma_log_tail(self.a, self.rate, x / 2, upper)

    def _quantile(self, p: Array, upper: Array) -> Array:
        a, rate = self.a, self.rate
        start = (a + rate) * jnp.exp(gamma_guess(matching_shape(a, rate), p, upper))
        return 2 * positive_quantile(noncentral_gamma_log_tail, p, upper, start, a, rate)

    def _mean(self) -> Array:
        return 2 * (self.a + self.rate)

    def _variance(self) -> Array:
        return 4 * (self.a + 2 * self.rate)

    def _draw(self, key: Array, shape: Shape) -> Array:
        return 2 * samplers.noncentral_gamma(key, self.a, self.rate, shape)

    def _whiten(self, change: Self) -> Array:
        return self._summed_whiten(change)


class _Alias(Continuous):
    """Another law under other parameters."""

    @abc.abstractmethod
    def _plain(self) -> Continuous: ...

    def _valid(self) -> Array:
        return self._plain()._valid()

    def _log_prob(self, x: Array) -> Array:
        return self._plain()._log_prob(x)

    def _outer_log_prob(self, x: Array) -> Array | float:
        return self._plain()._outer_log_prob(x)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        return self._plain()._log_tail(x, upper)

    def _quantile(self, p: Array, upper: Array) -> Array:
        return self._plain()._quantile(p, upper)

    def _mean(self) -> Array:
        return self._plain()._mean()

    def _variance(self) -> Array:
        return self._plain()._variance()

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._plain()._draw(key, shape)

    def _whiten(self, change: Self) -> Any:
        law, change = jax.jvp(type(self)._plain, (self,), (change,))
        return law._whiten(change)


class ChiSquared(_Alias):
    """The χ² law on `df` > 0 degrees of freedom, which is Gamma(df / 2, 2).

    With a noncentrality `nc` ≥ 0 it is the law of Σ (Zᵢ + μᵢ)² for Σ μᵢ² = `nc`.

    >>> from jstat import dist
    >>> print(f"{dist.ChiSquared(10).isf(0.05):.6f}")
    18.307038
    """

    df: Array
    nc: Array | None = None

    def __init__(self, df: ArrayLike, *, nc: ArrayLike | None = None) -> None:
        super().__init__(df=df, **optional(nc=nc))

    def _plain(self) -> Continuous:
        if self.nc is None:
            return Gamma(self.df / 2, jnp.array(2, self.df.dtype))
        return _NoncentralGamma(a=self.df / 2, rate=self.nc / 2)

    def _tail(self, x: Array, upper: bool) -> Array:
        return self._plain()._tail(x, upper)


class Exponential(_Alias):
    """The exponential law with mean `scale` > 0, which is Gamma(1, scale).

    >>> from jstat import dist
    >>> print(dist.Exponential(2).log_sf(3000))
    -1500.0
    """

    scale: Array

    def __init__(self, scale: ArrayLike = 1.0) -> None:
        super().__init__(scale=scale)

    def _plain(self) -> Gamma:
        return Gamma(jnp.ones((), self.scale.dtype), self.scale)

    def _log_prob(self, x: Array) -> Array:
        return -divide(x, self.scale) - log(self.scale)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        return either_tail(-divide(x, self.scale), jnp.asarray(upper))

    def _quantile(self, p: Array, upper: Array) -> Array:
        return -self.scale * jnp.where(upper, log(p), log1p(-p))

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self.scale * samplers.exponential(key, shape, self.scale.dtype)


class Maxwell(Continuous):
    """The length of a vector of three independent normals of mean 0 and deviation `scale` > 0.

    >>> from jstat import dist
    >>> print(f"{dist.Maxwell(1).mean:.6f}")
    1.595769
    """

    scale: Array

    def __init__(self, scale: ArrayLike = 1.0) -> None:
        super().__init__(scale=scale)

    @property
    def _square(self) -> Gamma:
        """The law of (X / scale)²."""
        return Gamma(*jnp.array([1.5, 2], self.scale.dtype))

    def _valid(self) -> Array:
        return positive(self.scale)

    def _log_prob(self, x: Array) -> Array:
        z = divide(x, self.scale)
        return normal_log_density(z) + 2 * log(z) - log(self.scale / 2)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        return self._square._log_tail(divide(x, self.scale) ** 2, upper)

    def _quantile(self, p: Array, upper: Array) -> Array:
        return self.scale * jnp.sqrt(self._square._quantile(p, upper))

    def _mean(self) -> Array:
        return (8 / jnp.pi) ** 0.5 * self.scale

    def _variance(self) -> Array:
        return (3 - 8 / jnp.pi) * self.scale**2

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self.scale * jnp.sqrt(self._square._draw(key, shape))

    def _whiten(self, change: Self) -> list[Array]:
        return [6**0.5 * divide(change.scale, self.scale)]

    def _closed_divergence(self, other: Self) -> Array:
        return 1.5 * expm1_excess(2 * log_ratio(self.scale, other.scale))


def matching_shape(a: Array, rate: Array) -> Array:
    """The shape of the gamma law with the mean and variance of a noncentral one."""
    return (a + rate) * ((a + rate) / (a + 2 * rate))
