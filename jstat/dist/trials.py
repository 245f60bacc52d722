"""The laws of successes in independent trials."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jstat.dist import samplers
from jstat.dist.edges import beta_onset
from jstat.dist.expectation import Nodes, table_nodes
from jstat.dist.law import Shape
from jstat.dist.parameters import divergence_term, nonnegative, optional, standardized, unmoved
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

    def _margins(self) -> Array:
        if self._by_logits:
            return jnp.ones_like(self.logits)[..., None]
        return jnp.stack(self._chances(), axis=-1)

    def _gap(self, other: Self) -> Array:
        """The other's probability of a success, less this one's."""
        (p, rest), (q, other_rest) = self._chances(), other._chances()
        gap = jnp.where(p < 0.5, q - p, rest - other_rest)
        if not (self._by_logits and other._by_logits):
            return gap
        near = jnp.abs(other.logits - self.logits) < 1
        step = jnp.where(near, other.logits - self.logits, 0)
        return jnp.where(near, p * other_rest * jnp.expm1(step), gap)

    def _closed_divergence(self, other: Self) -> Array:
        gap = self._gap(other)
        total = jnp.zeros_like(gap)
        for success, chance in zip((True, False), self._chances(), strict=True):
            # An outcome that cannot happen is replaced by the one that must.
            outcome = (chance > 0) == success
            logs = self._log_chance(outcome) - other._log_chance(outcome)
            total += divergence_term(chance, gap if success else -gap, logs)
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

    def _onset(self, x: Array) -> Array:
        return self._onset_of_tail(x)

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

    def _onset(self, x: Array) -> Array:
        within, (success, failure) = (x >= 0) & (x < self.n), self._chances()
        a, b = jnp.where(within, jnp.floor(x) + 1, 3), jnp.where(within, self.n - jnp.floor(x), 3)
        return beta_onset(b, a, failure) - beta_onset(a, b, success)

    def _draw(self, key: Array, shape: Shape) -> Array:
        return samplers.binomial(key, *lax.stop_gradient((self.n, *self._chances())), shape)

    def _whiten(self, change: Self) -> list[Array]:
        return [jnp.sqrt(self.n) * super()._whiten(change)[0] + unmoved(change.n)]

    def _closed_divergence(self, other: Self) -> Array:
        equal = self.n == other.n
        # Where the sum is not used it gets a harmless pair, to keep the derivatives finite.
        law, rival = (
            jax.tree.map(lambda v: jnp.where(equal, 1, v), each) for each in (self, other)
        )
        closed = self.n * jnp.where(self.n == 0, 0, super()._closed_divergence(other))
        return jnp.where(equal, closed, law._summed_divergence(rival))
