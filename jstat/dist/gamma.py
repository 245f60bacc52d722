"""The gamma law and its relatives."""

import abc
import functools
import math
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jstat.dist import samplers
from jstat.dist.edges import at_zero, onset
from jstat.dist.law import Shape
from jstat.dist.parameters import nonnegative, optional, positive
from jstat.dist.quantiles import gamma_guess, positive_quantile
from jstat.dist.univariate import Continuous, at_edge
from jstat.special.elementary import divide, expm1_excess, log, log1p, log_ratio
from jstat.special.gamma import gamma_log_density, gamma_log_tail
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
        z, _, drop = _lifted(x, self.scale)
        return gamma_log_density(self.shape, z) + self.shape * drop - log(x)

    def _outer_log_prob(self, x: Array) -> Array:
        exponential = -divide(jnp.where(x == 0, x, 0), self.scale) - log(self.scale)
        return at_edge(x == 0, self.shape - 1, exponential)

    def _onset(self, x: Array) -> Array:
        return onset(self.shape, divide(at_zero(x), self.scale), -1, 1)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        tail = functools.partial(gamma_log_tail, self.shape)
        return _power_tail(tail, self.shape, _lifted(x, self.scale), upper)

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
        z, _, drop = _lifted(x, jnp.array(2, x.dtype), 0.9)
        return noncentral_gamma_log_density(self.a, self.rate, z) + self.a * drop - log(x)

    def _outer_log_prob(self, x: Array) -> Array:
        return at_edge(x == 0, self.a - 1, log(jnp.full_like(x, 0.5)) - self.rate)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        tail = functools.partial(noncentral_gamma_log_tail, self.a, self.rate)
        return _power_tail(tail, self.a, _lifted(x, jnp.array(2, x.dtype), 0.9), upper)

    def _onset(self, x: Array) -> Array:
        return jnp.exp(-self.rate) * onset(self.a, at_zero(x) / 2, self.rate - 1, 1)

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

    def _onset(self, x: Array) -> Array | None:
        return self._plain()._onset(x)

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
        z, low, drop = _lifted(x, self.scale)
        rare = low & ~jnp.asarray(upper)
        point = jnp.where(rare, z, divide(x, self.scale))
        return either_tail(-point, jnp.asarray(upper)) + jnp.where(rare, drop, 0)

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
        z, _, drop = _lifted(x, self.scale)
        return normal_log_density(z) + 2 * (log(z) + drop) - log(self.scale / 2)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        def tail(z: Array, side: Side) -> Array:
            return gamma_log_tail(self._square.shape, z * z / 2, side)

        return _power_tail(tail, 3, _lifted(x, self.scale, 0.25), upper)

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


def _lifted(x: Array, scale: Array, reach: float = 0.5) -> tuple[Array, Array, Array]:
    """x / scale raised to a floor, whether it was, and the logarithm of its ratio to the result.

    The floor is the power `reach` of the least normal number. Below it the quotient may underflow,
    and these laws are powers of x to the last digit.
    """
    z, floor = divide(x, scale), float(jnp.finfo(x.dtype).tiny) ** reach
    low = z < floor
    # JAX's logarithm makes the shorter program, and a scale is seldom a long array.
    drop = jnp.where(low, log(x) - jnp.log(scale) - math.log(floor), 0)
    return jnp.where(low, floor, z), low, drop


def _power_tail(
    log_tail: Callable[[Array, Side], Array],
    power: Array | int,
    lifted: tuple[Array, Array, Array],
    upper: Side,
) -> Array:
    """`log_tail` at a `_lifted` point, for a lower tail that starts like this `power` of x."""
    z, low, drop = lifted
    return either_tail(log_tail(z, ~low & upper) + power * drop, ~(low & upper))


def matching_shape(a: Array, rate: Array) -> Array:
    """The shape of the gamma law with the mean and variance of a noncentral one."""
    return (a + rate) * ((a + rate) / (a + 2 * rate))
