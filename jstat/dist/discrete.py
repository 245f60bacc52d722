"""Discrete laws."""

from typing import Self

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.core.precision import eps
from jstat.dist import samplers
from jstat.dist.law import Law
from jstat.special.elementary import divide, log, sigmoids, softplus
from jstat.special.stirling import log_poisson_term
from jstat.special.tails import gamma_tail


class Bernoulli(Law):
    """1 with probability `p`, else 0. Give `p` or its log odds, `logits`.

    >>> from jstat import dist
    >>> print(dist.Bernoulli(logits=0.0).mean)
    0.5
    """

    p: Array
    logits: Array

    def __init__(self, p: ArrayLike | None = None, *, logits: ArrayLike | None = None) -> None:
        if (p is None) == (logits is None):
            raise ValueError("Bernoulli needs exactly one of p and logits.")
        super().__init__(**({"p": p} if logits is None else {"logits": logits}))

    @property
    def _by_logits(self) -> bool:
        return "logits" in vars(self)

    def _failure(self) -> Array:
        return sigmoids(self.logits)[1] if self._by_logits else 1 - self.p

    def _valid(self) -> Array:
        return ~jnp.isnan(self.logits) if self._by_logits else (self.p >= 0) & (self.p <= 1)

    def _log_prob(self, x: Array) -> Array:
        if self._by_logits:
            value = -softplus(jnp.where(x == 1, -self.logits, self.logits))
        else:
            value = log(jnp.where(x == 1, self.p, 1)) + jnp.log1p(jnp.where(x == 1, 0, -self.p))
        return jnp.where((x == 0) | (x == 1), value, -jnp.inf)

    def _tail(self, x: Array, upper: bool) -> Array:
        between = self._mean() if upper else self._failure()
        return jnp.where((x >= 0) & (x < 1), between, (x >= 1) != upper)

    def _quantile(self, p: Array, upper: bool) -> Array:
        return (self._mean() > p if upper else self._failure() < p).astype(p.dtype)

    def _mean(self) -> Array:
        return sigmoids(self.logits)[0] if self._by_logits else self.p

    def _variance(self) -> Array:
        return self._mean() * self._failure()

    def _draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        mean = self._mean()
        return self._quantile(samplers.uniform(key, shape, mean.dtype), upper=True)

    def _whiten(self, change: Self) -> list[Array]:
        if self._by_logits:
            return [change.logits * jnp.exp(-(softplus(self.logits) + softplus(-self.logits)) / 2)]
        return [_standardized(change.p, self._variance())]


class Poisson(Law):
    """Counts with mean `rate` ≥ 0.

    >>> from jstat import dist
    >>> print(dist.Poisson(4).ppf(0.95))
    8.0
    """

    rate: Array

    def __init__(self, rate: ArrayLike) -> None:
        super().__init__(rate=rate)

    def _valid(self) -> Array:
        return (self.rate >= 0) & (self.rate < jnp.inf)

    def _log_prob(self, x: Array) -> Array:
        whole = (x >= 0) & (x < jnp.inf) & (x == jnp.floor(x))
        return jnp.where(whole, log_poisson_term(jnp.where(whole, x, 0), self.rate), -jnp.inf)

    def _tail(self, x: Array, upper: bool) -> Array:
        tail = gamma_tail(jnp.floor(jnp.maximum(x, 0)) + 1, self.rate, not upper)
        return jnp.where(x >= 0, tail, upper)

    def _quantile(self, p: Array, upper: bool) -> Array:
        rate, p = lax.stop_gradient(jnp.broadcast_arrays(self.rate, p))
        law = Poisson(rate)

        def middle(low: Array, high: Array) -> tuple[Array, Array]:
            k = jnp.floor((low + high) / 2)
            return k, (low < k) & (k < high)

        def bisect(bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            (low, high), (k, open_) = bracket, middle(*bracket)
            # The slack makes ppf(cdf(k)) return k despite rounding.
            tail, slack = law._tail(k, upper), 4 * eps(p) * p * (1 - log(p))
            enough = tail <= p + slack if upper else tail >= p - slack
            return jnp.where(open_ & ~enough, k, low), jnp.where(open_ & enough, k, high)

        bracket = jnp.full_like(rate, -1), jnp.ceil(rate + 40 * jnp.sqrt(rate) + 800)
        k = lax.while_loop(lambda b: jnp.any(middle(*b)[1]), bisect, bracket)[1]
        first, last = (p == 1, p == 0) if upper else (p == 0, p == 1)
        return jnp.where(first | (rate == 0), 0, jnp.where(last, jnp.inf, k))

    def _mean(self) -> Array:
        return self.rate

    def _variance(self) -> Array:
        return self.rate

    def _draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        return samplers.poisson(key, lax.stop_gradient(self.rate), shape)

    def _whiten(self, change: Self) -> list[Array]:
        return [_standardized(change.rate, self.rate)]


def _standardized(change: Array, variance: Array) -> Array:
    """change / √variance, where a variable that is constant and stays so carries no information.

    A probability may round to 0 or 1 far out in a tail while its derivative does not. Beside the
    changes of the other elements that is negligible, unlike a change at the true edge of the range.
    """
    negligible = jnp.abs(change) <= eps(change, 0.5) * jnp.max(jnp.abs(change), initial=0)
    constant = (variance == 0) & negligible
    return jnp.where(constant, 0, divide(change, jnp.sqrt(jnp.where(constant, 1, variance))))
