"""Laws of one real number: their tails, quantiles and expectations."""

import abc
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps
from jstat.dist import expectation
from jstat.dist.edges import steep_at_zero
from jstat.dist.expectation import Nodes
from jstat.dist.law import Law
from jstat.dist.parameters import as_float, nan_unless
from jstat.dist.quantiles import count_quantile
from jstat.special.tails import Side

Support = tuple[Array | float, Array | float]


class Univariate(Law):
    """A law of real numbers."""

    def _expect(self, fn: Callable[[Array], Any]) -> Array:
        nodes, valid = _nodes(self)
        return nan_unless(valid, expectation.expect(fn, nodes))

    def _tail(self, x: Array, upper: bool) -> Array:
        tail, onset = jnp.exp(self._bare_log_tail(x, upper)), self._onset(x)
        return tail if onset is None else tail + (-onset if upper else onset)

    def _checked_log_tail(self, x: Array, upper: bool) -> Array:
        value, onset = self._bare_log_tail(x, upper), self._onset(x)
        return value if onset is None else value + (-onset if upper else onset) - onset**2 / 2

    def _onset(self, x: Array) -> Array | None:
        """0, with the derivatives of the cdf where `x` has no probability on one side of it."""
        return None

    def _onset_of_tail(self, x: Array) -> Array:
        """`_onset`, for a law whose own `_tail` has those derivatives."""
        below = jnp.where(self._splits(x), 0, self._tail(x, False))
        return below - lax.stop_gradient(below)

    def _bare_log_tail(self, x: Array, upper: Side) -> Array:
        inside = self._splits(x)
        value = self._log_tail(jnp.where(inside, x, self._interior(x)), upper)
        return jnp.where(inside, value, jnp.where((x >= self._support()[1]) == upper, -jnp.inf, 0))

    def _checked_quantile(self, p: Array, upper: bool) -> Array:
        low, high = self._support()
        inside = (p > 0) & (p < 1)
        x = self._inner_quantile(jnp.where(inside, p, 0.5), upper)
        x = jnp.where(inside, x, jnp.where((p == 0) == upper, high, low))
        return nan_unless((p >= 0) & (p <= 1), x)

    def _interior(self, like: Array) -> Array:
        """A harmless point, to stand in for one at which the derivatives would be NaN."""
        low, high = lax.stop_gradient([jnp.asarray(end, like.dtype) for end in self._support()])
        return jnp.where(low > -jnp.inf, jnp.minimum(low + abs(low) + 1, (low + high) / 2), 0)

    def _divergence(self, other: Any) -> Array:
        if not isinstance(other, Univariate) or isinstance(self, Discrete) != isinstance(
            other, Discrete
        ):
            return jnp.array(jnp.inf, jax.tree.leaves(self)[0].dtype)
        mine, theirs = self._plain(), other._plain()
        if type(mine) is type(theirs) and (known := mine._closed_divergence(theirs)) is not None:
            return known
        return self._summed_divergence(other)

    def _summed_divergence(self, other: "Univariate") -> Array:
        (low, high), (other_low, other_high) = self._support(), other._support()
        batch = jnp.broadcast_shapes(self.batch_shape, other.batch_shape)
        nodes = self._nodes(batch, other._kink())

        def log_ratio(x: Array) -> Array:
            return self._checked_log_prob(x) - other._checked_log_prob(x)

        excluded = (low < other_low) | (high > other_high)
        if isinstance(self, Discrete):
            impossible = other._checked_log_prob(nodes.points) == -jnp.inf
            excluded |= jnp.any(impossible & (nodes.weights > 0), axis=0)
        # Rounding in the log densities is absolute, so the sum is judged against 1.
        value = expectation.expect(log_ratio, nodes, floor=1)
        return jnp.where(excluded, jnp.inf, value - lax.stop_gradient(jnp.minimum(value, 0)))

    def _plain(self) -> "Univariate":
        """The same law, in the family that has its closed forms."""
        return self

    def _closed_divergence(self, other: Self) -> Array | None:
        return None

    def _kink(self) -> Array | None:
        """The point inside the support at which the density is not smooth."""
        return None

    def _support(self) -> Support:
        return 0.0, jnp.inf

    @abc.abstractmethod
    def _splits(self, x: Array) -> Array:
        """Whether there is probability on both sides of `x`."""

    @abc.abstractmethod
    def _log_tail(self, x: Array, upper: Side) -> Array:
        """The logarithm of a tail, at a point that `_splits`."""

    @abc.abstractmethod
    def _inner_quantile(self, p: Array, upper: bool) -> Array:
        """The quantile for 0 < p < 1."""

    @abc.abstractmethod
    def _nodes(self, batch: tuple[int, ...], kink: Array | None) -> Nodes:
        """A rule for expectations, for functions that are smooth apart from `kink`."""


class Continuous(Univariate):
    """A law with a density on an interval."""

    def _splits(self, x: Array) -> Array:
        low, high = self._support()
        return (x > low) & (x < high)

    def _checked_log_prob(self, x: Array) -> Array:
        inside = self._splits(x)
        value = self._log_prob(jnp.where(inside, x, self._interior(x)))
        return jnp.where(inside, value, self._outer_log_prob(x))

    def _outer_log_prob(self, x: Array) -> Array | float:
        """The log density at the ends of the support, and beyond them."""
        return -jnp.inf

    def _inner_quantile(self, p: Array, upper: bool) -> Array:
        return self._quantile(jnp.where(p > 0.5, 1 - p, p), (p > 0.5) != upper)

    def _nodes(self, batch: tuple[int, ...], kink: Array | None) -> Nodes:
        half = jnp.full(batch, 0.5, jax.tree.leaves(self)[0].dtype)
        if kink is None:
            return expectation.quantile_nodes(self._quantile, half, half)
        below, above = (self._tail(kink, upper) + 0 * half for upper in (False, True))
        return expectation.quantile_nodes(self._quantile, below, above)

    def _summed_whiten(self, change: Self) -> Array:
        """`whiten` by quadrature of the squared score, for a support that does not move."""
        fixed = lax.stop_gradient(self)
        half = jnp.full(self.batch_shape, 0.5, jax.tree.leaves(self)[0].dtype)
        x, weights, *_ = expectation.quantile_nodes(fixed._quantile, half, half, 12, eps(half, 2))
        inside = fixed._splits(x)
        x = jnp.where(inside, x, self._interior(x))
        log_prob, score = jax.jvp(lambda law: law._log_prob(x), (self,), (change,))
        # The nodes stay put when the law moves, so their weights follow its density.
        follow = jnp.exp((log_prob - lax.stop_gradient(log_prob)) / 2)
        whole = jnp.sum(jnp.where(inside, 0, weights), axis=0) <= eps(half, 0.75)
        return nan_unless(whole, jnp.where(inside, jnp.sqrt(weights) * follow * score, 0))

    @abc.abstractmethod
    def _quantile(self, p: Array, upper: Array) -> Array:
        """The point whose upper or lower tail is p, for 0 < p ≤ ½."""


class Discrete(Univariate):
    """A law of whole numbers, unless it says otherwise."""

    def _splits(self, x: Array) -> Array:
        low, high = self._support()
        return (x >= low) & (x < high)

    def _checked_log_prob(self, x: Array) -> Array:
        whole = (x >= 0) & (x < jnp.inf) & (x == jnp.floor(x))
        return jnp.where(whole, self._log_prob(jnp.where(whole, x, 0)), -jnp.inf)

    def _inner_quantile(self, p: Array, upper: bool) -> Array:
        law, p = lax.stop_gradient((self, p))
        moments = law._mean(), law._variance()
        return count_quantile(law._bare_log_tail, p, upper, law._support(), *moments)

    def _nodes(self, batch: tuple[int, ...], kink: Array | None) -> Nodes:
        mean, variance = lax.stop_gradient((self._mean(), self._variance()))
        return expectation.count_nodes(self._mass, jnp.broadcast_to(mean, batch), variance)

    def _mass(self, k: Array) -> Array:
        """The probability of `k`, with its derivatives where that is 0."""
        log_prob, onset = self._checked_log_prob(k), self._onset(k) - self._onset(k - 1)
        return jnp.where(log_prob == -jnp.inf, onset, jnp.exp(log_prob))

    @abc.abstractmethod
    def _onset(self, x: Array) -> Array: ...

    def _divergence(self, other: Any) -> Array:
        # p log p has an infinite slope at 0.
        return super()._divergence(other) + jnp.sum(steep_at_zero(self._margins()), axis=-1)

    def _margins(self) -> Array:
        """The parameters' distances from where an outcome becomes impossible, along a last axis."""
        return self._mean()[..., None]


def at_edge(at: Array, power: Array, log_density: Array) -> Array:
    """The log density `at` an end where it goes like a `power` of the distance, else −inf.

    `log_density` is its value there if that power is zero.
    """
    limit = jnp.where(power == 0, log_density, jnp.where(power < 0, jnp.inf, -jnp.inf))
    return jnp.where(at, limit, -jnp.inf)


@jax.jit
def _nodes(law: Univariate) -> tuple[Nodes, Array]:
    law = as_float(law)
    return law._nodes(law.batch_shape, None), law._valid()
