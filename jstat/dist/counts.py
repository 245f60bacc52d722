"""The laws of counts that have no upper bound."""

from typing import Self

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.precision import eps
from jstat.dist import samplers
from jstat.dist.edges import at_zero, onset
from jstat.dist.law import Shape
from jstat.dist.parameters import capped, nonnegative, standardized
from jstat.dist.univariate import Discrete, Support
from jstat.special.beta import beta_log_density, beta_log_tail
from jstat.special.elementary import divide, log, log1p, log1p_excess, log_ratio
from jstat.special.gamma import gamma_log_tail
from jstat.special.quadrature import half_line, integrate
from jstat.special.stirling import log_poisson_term, poisson_divergence
from jstat.special.tails import Side


class Poisson(Discrete):
    """Counts with mean `rate` ≥ 0.

    >>> from jstat import dist
    >>> print(dist.Poisson(4).ppf(0.95))
    8.0
    """

    rate: Array

    def __init__(self, rate: ArrayLike) -> None:
        super().__init__(rate=rate)

    def _valid(self) -> Array:
        return nonnegative(self.rate)

    def _support(self) -> Support:
        return 0.0, jnp.where(self.rate == 0, 0, jnp.inf)

    def _log_prob(self, x: Array) -> Array:
        return log_poisson_term(x, self.rate)

    def _onset(self, x: Array) -> Array:
        return -onset(jnp.floor(x) + 1, at_zero(self.rate), -1, 1)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        return gamma_log_tail(jnp.floor(x) + 1, self.rate, ~jnp.asarray(upper))

    def _mean(self) -> Array:
        return self.rate

    def _variance(self) -> Array:
        return self.rate

    def _draw(self, key: Array, shape: Shape) -> Array:
        return samplers.poisson(key, lax.stop_gradient(self.rate), shape)

    def _whiten(self, change: Self) -> list[Array]:
        return [standardized(change.rate, self.rate, rounded=False)]

    def _closed_divergence(self, other: Self) -> Array:
        return poisson_divergence(self.rate, other.rate)


class NegativeBinomial(Discrete):
    """Counts with the given `mean` ≥ 0 and the variance mean + mean² / size.

    It is a Poisson law whose rate is gamma of shape `size` > 0. An infinite `size` is Poisson's.

    >>> from jstat import dist
    >>> print(dist.NegativeBinomial(4, 2).variance)
    12.0
    """

    size: Array

    def __init__(self, mean: ArrayLike, size: ArrayLike) -> None:
        super().__init__(mean=mean, size=size)

    def _mean(self) -> Array:
        return vars(self)["mean"]

    def _variance(self) -> Array:
        return self._mean() * (1 + self._mean() / self.size)

    def _valid(self) -> Array:
        return nonnegative(self._mean()) & (self.size > 0)

    def _support(self) -> Support:
        return 0.0, jnp.where(self._mean() == 0, 0, jnp.inf)

    def _beta_point(self, k: Array) -> Array:
        """size / (size + mean) as a point of Beta(size, k)."""
        return log_ratio(k, jnp.where(self._mean() == 0, 1, self._mean()))

    def _log_prob(self, x: Array) -> Array:
        mean, size, k = self._mean(), capped(self.size), jnp.where(x == 0, 1, x)
        share = divide(mean, size)
        zero = jnp.where(share < 1, size * log1p_excess(share) + mean, size * log1p(share))
        value = beta_log_density(size, k, self._beta_point(k)) - log(k)
        return jnp.where(x == 0, -zero, jnp.where(mean == 0, -jnp.inf, value))

    def _onset(self, x: Array) -> Array:
        spread = 1 + 1 / self.size
        return -onset(jnp.floor(x) + 1, at_zero(self._mean()), -spread, spread)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        k = jnp.floor(x) + 1
        return beta_log_tail(capped(self.size), k, self._beta_point(k), upper)

    def _draw(self, key: Array, shape: Shape) -> Array:
        mean, size = lax.stop_gradient((self._mean(), capped(self.size)))
        return samplers.negative_binomial(key, mean, size, shape)

    def _whiten(self, change: Self) -> list[Array]:
        on_size = _root_size_information(self._mean(), capped(self.size))
        on_mean = standardized(change._mean(), self._variance(), rounded=False)
        return [on_mean, on_size * change.size]


def _root_size_information(mean: Array, size: Array) -> Array:
    """The root of the information on the size r of a negative binomial law.

    With q = mean / (mean + r), that information is Σ qʲ B(j, r) / j over j ≥ 2. As an integral it
    is ∫ e^(−rt) (−log(1 − qs) − qs) / s dt for s = 1 − e⁻ᵗ, in which nothing cancels.
    """
    q, rest = divide(mean, mean + size), divide(size, mean + size)

    def integrand(v: Array) -> Array:
        s = -jnp.expm1(-v / size)
        w = jnp.clip(q * s, eps(q), 1)  # below that, the ratio is ½
        near = log1p_excess(-jnp.minimum(w, 0.6))
        excess = jnp.where(w < 0.5, near, log(rest + q * jnp.exp(-v / size)) + w)
        return -jnp.exp(-v) * (s * size) * excess / w**2

    return q / size * jnp.sqrt(integrate(integrand, half_line(40), q))
