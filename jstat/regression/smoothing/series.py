"""The rows of a smoothing spline, sorted and in standard units, and its fit at a given freedom."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps, power_of_two
from jstat.inference.sample import Sample
from jstat.linalg.design import usable
from jstat.regression.data import Data
from jstat.regression.smoothing.evidence import Evidence, Meeting, divider, nothing, sweep


class Layout(NamedTuple):
    """The order of the rows, and units in which a typical gap and weight are about 1.

    Attributes:
        order: The rows by increasing x, absent ones included.
        usable: Which x can stay as they are. An absent row with any other is moved to `low`.
        low: The least x of a present row.
        span: The range of those x.
        distinct: How many different x there are among them.
        x_unit: The unit of x, a power of two.
        weight_unit: That of the weights.
    """

    order: Array
    usable: Array
    low: Array
    span: Array
    distinct: Array
    x_unit: Array
    weight_unit: Array

    @classmethod
    def of(cls, data: Data) -> Self:
        x, weights = data.X[:, 0], data.row_weights()
        present = weights != 0
        low = jnp.min(jnp.where(present, x, jnp.inf))
        span = jnp.max(jnp.where(present, x, -jnp.inf)) - low
        usable = present | (jnp.abs(x - low) < span * eps(x, -0.25))
        order = jnp.argsort(jnp.where(usable, x, low))
        # Sorted x repeat in runs, so a present row is new if it exceeds every present one before.
        seen = lax.cummax(jnp.where(present, x, low)[order])
        distinct = 1 + jnp.sum(jnp.diff(seen) > 0).astype(x.dtype)
        units = power_of_two(span / len(x)), power_of_two(jnp.mean(weights))
        return cls(order, usable, low, span, distinct, *units)

    def reciprocal(self, value: Array) -> Array:
        """The freedom in these units of a penalty in the user's, or the other way round."""
        return self.x_unit / value * self.x_unit * self.weight_unit * self.x_unit


class Series(NamedTuple):
    """Sorted rows. The responses are `center + unit · y`, and the precisions in their unit."""

    knots: Array
    gaps: Array
    y: Array
    precisions: Array
    counts: Array
    center: Array
    unit: Array

    @classmethod
    def of(cls, data: Data, layout: Layout) -> Self:
        order, weights = layout.order, data.row_weights()
        knots = jnp.where(layout.usable, data.X[:, 0], layout.low)[order]
        sample = Sample.of(data.y, weights if data.weighted else None)
        precisions = jnp.ones_like(knots) if data.weights is None else data.weights
        precisions = usable(weights, precisions / layout.weight_unit)
        # Differences come before the scaling, so that close x keep all the digits they have.
        gaps = jnp.diff(knots) / layout.x_unit
        rows = sample.z[order], precisions[order], data.frequencies()[order]
        return cls(knots, gaps, *rows, sample.center, sample.unit)

    @property
    def weights(self) -> Array:
        return self.precisions * self.counts

    def others(self, freedom: Array) -> Meeting:
        """The evidence at each row from all the other rows."""
        weights, y = (jnp.stack([v, v[::-1]]) for v in (self.weights, self.y))
        gaps = jnp.pad(jnp.stack([self.gaps, self.gaps[::-1]]), ((0, 0), (0, 1)))
        found = sweep(jnp.stack([weights, y, gaps]), freedom)
        return Meeting(Evidence(*found[:, 0]), Evidence(*found[:, 1, ::-1]))

    def fitted(self, others: Meeting) -> tuple[Array, Array, Array]:
        """Each row's residual, the leverage of one copy of it, and 1 less that leverage."""
        det, spread = others.det(), self.precisions * others.variance(0)
        parts = self.y * det - others.curve(0), spread, det + (self.counts - 1) * spread
        share = divider(det + self.counts * spread)
        return share(parts[0]), share(parts[1]), share(parts[2])

    def totals(self, residuals: Array, leverage: Array, room: Array) -> dict[str, Array]:
        """`edf`, `rss` and `df_resid`. GCV is so flat that it needs every digit of them."""
        nobs, edf = jnp.sum(self.counts), jnp.sum(self.counts * leverage)
        df_resid = jnp.where(edf < nobs / 2, nobs - edf, jnp.sum(self.counts * room))
        return {"edf": edf, "rss": jnp.sum(self.weights * residuals**2), "df_resid": df_resid}

    def sides(self, others: Meeting) -> Array:
        """For each of the n + 1 intervals, the evidence at its two ends, `(2, 9, n + 1)`."""
        left, right = (jnp.stack(side.observed(self.weights, self.y)) for side in others)
        none = nothing(1, left.dtype)
        return jnp.stack([jnp.hstack([none, left]), jnp.hstack([right, none])])
