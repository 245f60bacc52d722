"""The coefficients and the scale of Huber's regression.

At a fixed scale the loss is convex and piecewise quadratic, and Newton's method finds its minimum.
That minimum is piecewise linear in the scale, which has a Newton's method of its own.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps
from jstat.core.record import Record
from jstat.core.status import Status
from jstat.inference.order import median_rows
from jstat.linalg.design import Design
from jstat.linalg.factor import factor
from jstat.linalg.products import combine, normal_equations
from jstat.optim.driver import Point, Problem, minimize

_NORMAL_QUARTILE = 0.6744897501960817
_MAX_RATIO = 10  # between one scale and the next, so that each fit starts near its end


class Sample(Record):
    """The rows of a robust regression.

    Attributes:
        design: The design, under both kinds of weight.
        y: The response, with harmless values in absent rows.
        spread: The standard deviation of each row, relative to a typical row's.
        threshold: Where the loss turns linear, in standard deviations.
    """

    design: Design
    y: Array
    spread: Array
    threshold: Array

    def residuals(self, theta: Array) -> Array:
        return self.y - self.design.times(theta)

    def bounds(self, scale: Array | float) -> Array:
        """The residual of each row beyond which it is an outlier."""
        return self.threshold * scale * self.spread

    def within(self, residuals: Array, scale: Array) -> Array:
        """Which rows are inside their bounds. One on its bound holds the fit one way only."""
        return jnp.abs(residuals) < self.bounds(scale) * (1 - eps(scale, 0.6))

    def mad(self, residuals: Array, middle: Array) -> Array:
        """The scale that the residuals show, given the two rows at their median."""
        return jnp.mean(jnp.abs(residuals[middle]) / self.spread[middle]) / _NORMAL_QUARTILE


class Fixed(NamedTuple):
    """Where the search is.

    Attributes:
        theta, scale: The estimates.
        middle: The two rows whose absolute residuals are the median.
        low, high: Scales that are known to be too small and too large.
        status: `NOT_CONVERGED` so far, `OK`, or `DEGENERATE` if the scale has fallen to 0.
        steps: How many scales have been tried.
    """

    theta: Array
    scale: Array
    middle: Array
    low: Array
    high: Array
    status: Array
    steps: Array


def search(
    sample: Sample,
    theta: Array,
    *,
    counts: Array | None,
    known: Array | None,
    optimizer: Any,
    max_steps: Array,
    run: Array,
) -> Fixed:
    """Go from the least-squares `theta` to the fit at the `known` scale, or else at its own MAD."""
    design, present = sample.design, sample.design.weights != 0
    least = jnp.min(jnp.where(present & (sample.y != 0), jnp.abs(sample.y), jnp.inf))
    unfinished = jnp.int32(Status.NOT_CONVERGED.value)

    def rounding(theta: Array) -> Array:
        """The error in a residual. The least y keeps it positive when θ is 0."""
        return 4 * eps(theta) * (jnp.sum(jnp.abs(theta)) + jnp.where(least < jnp.inf, least, 1))

    def middle_of(residuals: Array) -> Array:
        return median_rows(jnp.abs(residuals) / sample.spread, counts)

    def advance(last: Fixed) -> Fixed:
        scale, residuals = last.scale, sample.residuals(last.theta)
        problem = _problem(design, residuals / scale, sample.bounds(1))
        end = minimize(
            problem, 0 * theta, optimizer=optimizer, max_steps=max_steps, run=running(last)
        )
        found, root = last.theta + scale * end.x, end.point.root
        residuals = sample.residuals(found)
        pulls = jnp.where(jnp.abs(residuals) > sample.bounds(scale), jnp.sign(residuals), 0)
        drift = root @ (design.cross(design.weights * pulls * sample.bounds(1)) @ root)  # dθ/dscale

        middle, low, high = last.middle, last.low, last.high
        if known is None:
            middle = middle_of(residuals)
            gap = sample.mad(residuals, middle) - scale
            changes = -jnp.sign(residuals) * design.times(drift) / sample.spread
            rate = jnp.mean(changes[middle]) / _NORMAL_QUARTILE
            low, high = jnp.where(gap > 0, scale, low), jnp.where(gap < 0, scale, high)
            wanted = jnp.where(rate < 1, scale + gap / (1 - rate), scale * 2 ** jnp.sign(gap))
            tolerance = eps(gap, 0.75) * scale + rounding(found)
            # Where the MAD nearly keeps pace with the scale, a small gap says little.
            doubt = jnp.where(jnp.abs(gap) <= tolerance, 1 / jnp.abs(1 - rate), 1)
        else:
            gap, wanted, tolerance, doubt = known - scale, known, 0 * scale, jnp.ones_like(scale)
        done = jnp.abs(gap) <= tolerance
        wanted = jnp.clip(wanted, scale / _MAX_RATIO, scale * _MAX_RATIO)
        wanted = jnp.where((low < wanted) & (wanted < high), wanted, (low + high) / 2)
        wanted = jnp.where(done & ~(jnp.abs(wanted - scale) <= 16 * tolerance), scale, wanted)

        solved = end.status == Status.OK.value
        status = jnp.where(done & solved, Status.OK.value, unfinished)
        status = jnp.where(
            collapsed(wanted / jnp.maximum(doubt, 1), found), Status.DEGENERATE.value, status
        )
        steps = jnp.where(solved, last.steps + 1, max_steps).astype(jnp.int32)
        return Fixed(found + (wanted - scale) * drift, wanted, middle, low, high, status, steps)

    def collapsed(scale: Array, theta: Array) -> Array:
        return (scale <= 8 * rounding(theta)) & (known is None)

    def running(last: Fixed) -> Array:
        return run & (last.status == unfinished) & (last.steps < max_steps)

    residuals = sample.residuals(theta)
    middle = middle_of(residuals)
    scale = jnp.maximum(sample.mad(residuals, middle), 0 if known is None else known)
    status = jnp.where(collapsed(scale, theta), Status.DEGENERATE.value, unfinished)
    first = Fixed(theta, scale, middle, 0 * scale, scale + jnp.inf, status, jnp.int32(0))
    return lax.while_loop(running, advance, first)


def _problem(design: Design, residuals: Array, bounds: Array) -> Problem:
    """Huber's loss in a change of the coefficients, all in units of the scale."""

    def terms(x: Array, Z: Array, first: Array, bounds: Array) -> tuple[Array, Array, Array]:
        move = combine(x, Z)
        before, after = jnp.clip(first, -bounds, bounds), jnp.clip(first - move, -bounds, bounds)
        # The change in the loss, in which a gross outlier does not swamp the other rows.
        loss = (after - before) * (first - (after + before) / 2) - after * move
        return loss, -after, bounds / jnp.abs(first - move)

    def examine(x: Array, previous: Point) -> Point:
        # The inliers alone may not determine every coefficient. The others get a part of the
        # weight that reweighted least squares would give them, which vanishes as the steps do.
        damping = jnp.clip(0.1 * previous.error, eps(x, 0.5), 0.1)

        def curvature(ratio: Array) -> Array:
            return jnp.where(ratio >= 1, 1, damping * ratio)

        def weigh(Z: Array, weights: Array, *rows: Array) -> Array:
            return weights * curvature(terms(x, Z, *rows)[2])

        def sums(Z: Array, weights: Array, *rows: Array) -> tuple[Array, Array, Array]:
            loss, slope, ratio = terms(x, Z, *rows)
            return normal_equations(Z, weights, curvature(ratio), slope, loss)

        product, grad, value = design.sum(sums, residuals, bounds)
        root = factor(design, product, weigh, residuals, bounds).root
        error = jnp.linalg.norm(grad @ root) / jnp.minimum(jnp.mean(bounds), 1)
        # A damped step is not exact, so it must not be the last.
        error = jnp.maximum(error, 100 * eps(x, 0.5) * damping)
        return Point(value, grad, root, error, jnp.int32(Status.OK.value))

    def loss(x: Array) -> Array:
        return design.sum(
            lambda Z, weights, *rows: weights @ terms(x, Z, *rows)[0], residuals, bounds
        )

    return Problem(examine, loss, lambda _, point: point.root)
