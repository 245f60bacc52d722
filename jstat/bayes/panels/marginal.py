"""The law of one parameter, as a polynomial density on each panel."""

import jax.numpy as jnp
from jax import Array, lax

from jstat.bayes.panels.rule import ORDER, error, partial, reach, spread
from jstat.core.precision import eps
from jstat.core.record import Record
from jstat.inference.bounds.nodes import from_line, to_line


class Marginal(Record):
    """Masses, `(panels, ORDER)`, between `edges` on a line that maps onto (`low`, `high`)."""

    edges: Array
    masses: Array
    low: Array
    high: Array

    def probability(self, lower: Array, upper: Array) -> Array:
        """P(lower < θ ≤ upper)."""
        return jnp.clip(self._between(self.masses, lower, upper), 0, 1)

    def odds(self, lower: Array, upper: Array) -> Array:
        """That over its complement, or NaN if either is lost in the error of the panels."""
        ends = jnp.stack([self.low, lower, upper, self.high])
        places = jnp.stack([self._places(end) for end in ends])
        shares = jnp.sum(jnp.diff(partial(self.masses, places), axis=0), axis=1)
        errors = (jnp.diff(places, axis=0) > 0) @ error(self.masses)
        inside, outside = shares[1], shares[0] + shares[2]
        clear = (errors[1] < 1e-3 * inside) & (errors[0] + errors[2] < 1e-3 * outside)
        return inside / outside * jnp.where(clear, 1, jnp.nan).astype(inside.dtype)

    def quantile(self, p: Array) -> Array:
        """The inverse of the distribution function. Each tail is summed from its own end."""
        upper, valid = p > 0.5, (p > 0) & (p < 1)
        masses = jnp.where(upper, self.masses[::-1, ::-1], self.masses)
        edges, p = jnp.where(upper, self.edges[::-1], self.edges), jnp.where(upper, 1 - p, p)
        before = jnp.cumulative_sum(jnp.sum(masses, axis=1), include_initial=True)
        i = jnp.sum(before[1:] < p)
        s = reach(masses[i], p - before[i])
        u = edges[i] + (edges[i + 1] - edges[i]) * (1 + s) / 2
        return jnp.where(valid, from_line(u, self.low, self.high)[0], jnp.nan)

    def distance(self, z: Array) -> Array:
        """E |θ − z|."""
        used = self.masses > 0
        values = from_line(jnp.where(used, spread(self.edges)[0], 0), self.low, self.high)[0]
        terms = jnp.where(used, self.masses * (values - z), 0)
        return jnp.sum(terms) - 2 * self._between(terms, self.low, z)

    def _places(self, x: Array) -> Array:
        """Where x lies in each panel, from −1 to 1."""
        inside = (x > self.low) & (x < self.high)
        spare = from_line(self.edges[0] * 0, self.low, self.high)[0]
        u, widths = to_line(jnp.where(inside, x, spare), self.low, self.high), jnp.diff(self.edges)
        s = 2 * (u - self.edges[:-1]) / jnp.where(widths > 0, widths, 1) - 1
        s = jnp.where(s < -1, -1, jnp.where(s >= 1, 1, s))
        return jnp.where(inside, s, jnp.where(x <= self.low, -1, jnp.where(x >= self.high, 1, x)))

    def _between(self, terms: Array, lower: Array, upper: Array) -> Array:
        ends = partial(terms, jnp.stack([self._places(lower), self._places(upper)]))
        return jnp.sum(ends[1] - ends[0])


def average(values: Array, masses: Array) -> Array:
    """The mean of `values`, `(..., N)`, under `masses` that sum to 1.

    A product may add its terms one by one, which in float32 loses 4% over millions of them. These
    sums are trees, and the second takes up what the first rounded away.
    """
    first = lax.stop_gradient(jnp.sum(values * masses, axis=-1))
    return first + jnp.sum((values - first[..., None]) * masses, axis=-1)


def by_axis(terms: Array, dimensions: int) -> list[Array]:
    """`terms`, `(..., N)`, as `(..., others, panels, ORDER)` for each parameter in turn."""
    size, lead = round(terms.shape[-1] ** (1 / dimensions)), terms.shape[:-1]
    grid = terms.reshape(*lead, *[size] * dimensions)
    moved = (jnp.moveaxis(grid, len(lead) + axis, -1) for axis in range(dimensions))
    return [each.reshape(*lead, -1, size // ORDER, ORDER) for each in moved]


def rough(terms: Array, dimensions: int) -> Array:
    """Whether the sum of `terms`, `(..., N)`, is in doubt as an integral."""
    terms = lax.stop_gradient(terms)
    doubt = sum(jnp.sum(error(each), axis=(-2, -1)) for each in by_axis(terms, dimensions))
    return ~(doubt <= eps(terms, 0.25) * jnp.sum(jnp.abs(terms), axis=-1))
