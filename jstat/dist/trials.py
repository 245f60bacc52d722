"""The laws of successes in independent trials."""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.dist import samplers
from jstat.dist.expectation import Nodes, table_nodes
from jstat.dist.law import Shape
from jstat.dist.parameters import nonnegative, optional, standardized, unmoved
from jstat.dist.univariate import Discrete, Support
from jstat.special.beta import beta_log_density, beta_log_tail, beta_point
from jstat.special.elementary import log, log1p, log_ratio, sigmoids, softplus
from jstat.special.quadrature import in_front
from jstat.special.tails import Side


class _Trials(Discrete):
    """The successes in `_count` trials, each of probability `p` or log odds `logits`."""

    p: Array
    logits: Array

    def __init__(self, p: ArrayLike | None, logits: ArrayLike | None, **count: ArrayLike) -> None:
        if (p is None) == (logits is None):
            raise ValueError(f"{type(self).__name__} needs exactly one of p and logits.")
        super().__init__(**count, **optional(p=p, logits=logits))

    @property
    def _count(self) -> Array | float:
        return 1.0

    @property
    def _by_logits(self) -> bool:
        return "logits" in vars(self)

    def _chances(self) -> tuple[Array, Array]:
        """The probabilities of a success and of a failure."""
        return sigmoids(self.logits) if self._by_logits else (self.p, 1 - self.p)

    def _log_chance(self, success: Array) -> Array:
        if self._by_logits:
            return -softplus(jnp.where(success, -self.logits, self.logits))
        return log(jnp.where(success, self.p, 1)) + log1p(jnp.where(success, 0, -self.p))

    def _certain(self) -> tuple[Array, Array]:
        """Whether every trial fails, and whether every trial succeeds."""
        if self._by_logits:
            return self.logits == -jnp.inf, self.logits == jnp.inf
        return self.p == 0, self.p == 1

    def _valid(self) -> Array:
        return ~jnp.isnan(self.logits) if self._by_logits else (self.p >= 0) & (self.p <= 1)

    def _support(self) -> Support:
        never, always = self._certain()
        return jnp.where(always, self._count, 0), jnp.where(never, 0, self._count)

    def _mean(self) -> Array:
        return self._count * self._chances()[0]

    def _variance(self) -> Array:
        return self._mean() * self._chances()[1]

    def _whiten(self, change: Self) -> list[Array]:
        if self._by_logits:
            return [change.logits * jnp.exp(-(softplus(self.logits) + softplus(-self.logits)) / 2)]
        return [standardized(change.p, self.p * (1 - self.p))]

    def _closed_divergence(self, other: Self) -> Array | None:
        total = jnp.zeros((), self._mean().dtype)
        for success, chance in zip((True, False), self._chances(), strict=True):
            # An outcome that cannot happen is replaced by the one that must.
            outcome = (chance > 0) == success
            total += chance * (self._log_chance(outcome) - other._log_chance(outcome))
        return jnp.where(jnp.isnan(total), jnp.inf, total)


class Bernoulli(_Trials):
    """1 with probability `p`, else 0. Give `p` or its log odds, `logits`.

    >>> from jstat import dist
    >>> print(dist.Bernoulli(logits=0.0).mean)
    0.5
    """

    def __init__(self, p: ArrayLike | None = None, *, logits: ArrayLike | None = None) -> None:
        super().__init__(p, logits)

    def _checked_log_prob(self, x: Array) -> Array:
        return jnp.where((x == 0) | (x == 1), self._log_prob(x), -jnp.inf)

    def _log_prob(self, x: Array) -> Array:
        return self._log_chance(x == 1)

    def _tail(self, x: Array, upper: bool) -> Array:
        return jnp.where((x >= 0) & (x < 1), self._chances()[not upper], (x >= 1) != upper)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        return self._log_chance(jnp.asarray(upper))

    def _inner_quantile(self, p: Array, upper: bool) -> Array:
        success, failure = self._chances()
        return (success > p if upper else failure < p).astype(p.dtype)

    def _nodes(self, batch: Shape, kink: Array | None) -> Nodes:
        weights = jnp.stack([jnp.broadcast_to(chance, batch) for chance in self._chances()[::-1]])
        return table_nodes(in_front(np.arange(2), weights[0]), weights)

    def _draw(self, key: Array, shape: Shape) -> Array:
        return self._inner_quantile(samplers.uniform(key, shape, self._mean().dtype), upper=True)


class Binomial(_Trials):
    """The successes in `n` independent trials, where `n` ≥ 0 is a whole number.

    Give the probability `p` of a success, or its log odds, `logits`.

    >>> from jstat import dist
    >>> print(f"{dist.Binomial(100, 0.5).sf(59):.6f}")  # 60 or more
    0.028444
    """

    n: Array

    def __init__(
        self, n: ArrayLike, p: ArrayLike | None = None, *, logits: ArrayLike | None = None
    ) -> None:
        super().__init__(p, logits, n=n)

    @property
    def _count(self) -> Array:
        return self.n

    def _valid(self) -> Array:
        return super()._valid() & nonnegative(self.n) & (self.n == jnp.floor(self.n))

    def _beta_point(self, a: Array, b: Array) -> Array:
        """The probability of a success as a point of Beta(a, b), or a harmless one if certain."""
        certain = jnp.logical_or(*self._certain())
        if self._by_logits:
            return jnp.where(certain, 0, self.logits) + log_ratio(b, a)
        return beta_point(a, b, jnp.where(certain, 0.5, self.p))

    def _log_prob(self, x: Array) -> Array:
        mixed = (x > 0) & (x < self.n)
        a, b = jnp.where(mixed, x, 1), jnp.where(mixed, self.n - x, 1)
        value = beta_log_density(a, b, self._beta_point(a, b)) + log(1 / a + 1 / b)
        never, always = self._certain()
        alike = self.n * self._log_chance(jnp.where(mixed | (self.n == 0), always, x > 0))
        value = jnp.where(mixed, jnp.where(never | always, -jnp.inf, value), alike)
        return jnp.where(x <= self.n, value, -jnp.inf)

    def _log_tail(self, x: Array, upper: Side) -> Array:
        a, b = jnp.floor(x) + 1, jnp.maximum(self.n - jnp.floor(x), 1)
        return beta_log_tail(a, b, self._beta_point(a, b), ~jnp.asarray(upper))

    def _tail(self, x: Array, upper: bool) -> Array:
        # These are 0, and carry the derivative where p is 0 or 1.
        (success, failure), (never, always), k = self._chances(), self._certain(), jnp.floor(x)
        onset = jnp.where(never & (k == 0), success, 0)
        onset -= jnp.where(always & (k == self.n - 1), failure, 0)
        return super()._tail(x, upper) + (self.n if upper else -self.n) * onset

    def _draw(self, key: Array, shape: Shape) -> Array:
        return samplers.binomial(key, *lax.stop_gradient((self.n, *self._chances())), shape)

    def _whiten(self, change: Self) -> list[Array]:
        return [jnp.sqrt(self.n) * super()._whiten(change)[0] + unmoved(change.n)]

    def _closed_divergence(self, other: Self) -> None:
        return None  # the sum is as exact, and allows for unequal n
