"""The likelihood of a generalized linear model, as a problem for the optimizer."""

import math
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jstat.core.control import replace_if
from jstat.core.precision import eps
from jstat.core.status import Status
from jstat.linalg.design import Design, usable
from jstat.linalg.factor import factor
from jstat.linalg.products import combine, normal_equations
from jstat.optim.driver import Point, Problem
from jstat.regression.data import Data
from jstat.regression.families import Family


class Rows(NamedTuple):
    """The response and offset, with harmless values in absent rows."""

    y: Array
    offset: Array | None

    @classmethod
    def of(cls, data: Data, family: Family) -> Self:
        weights = data.row_weights()
        y = usable(weights, jnp.where((weights != 0) | family.allows(data.y), data.y, 0))
        return cls(y, None if data.offset is None else usable(weights, data.offset))

    def predictor(self, linear: Array, weights: Array) -> Array:
        """η from θᵀZ, kept in absent rows to where its exponential is finite."""
        eta = linear if self.offset is None else linear + self.offset
        return usable(weights, eta, math.log(jnp.finfo(eta.dtype).max) / 2)


def loss(family: Family, theta: Array, design: Design, rows: Rows) -> Array:
    """The mean negative log-likelihood, up to a constant."""

    def block(Z: Array, weights: Array, rows: Rows) -> Array:
        return weights @ family.loss(rows.y, rows.predictor(combine(theta, Z), weights))

    return design.sum(block, rows)


def gradient(family: Family, theta: Array, design: Design, rows: Rows) -> Array:
    """The gradient of `loss`, in a form that is cheap to differentiate."""
    eta = rows.predictor(design.times(theta), design.weights)
    return design.cross(design.weights * -family.residual(rows.y, eta))


def problem(family: Family, design: Design, rows: Rows, aliased: Array) -> Problem:
    """The mean negative log-likelihood in θ, given a design with zeros in its aliased columns."""
    typical_variance = design.weights @ family.variance(family.start(rows.y))

    def examine(theta: Array, previous: Point) -> Point:
        def weigh(Z: Array, weights: Array, rows: Rows) -> Array:
            return weights * family.variance(rows.predictor(combine(theta, Z), weights))

        def sums(Z: Array, weights: Array, rows: Rows) -> tuple[Array, Array, Array]:
            eta = rows.predictor(combine(theta, Z), weights)
            slope, curvature = -family.residual(rows.y, eta), family.variance(eta)
            return normal_equations(Z, weights, curvature, slope, family.loss(rows.y, eta))

        information, grad, value = design.sum(sums, rows)
        found = factor(design, information, weigh, rows)
        effects = grad @ found.root
        step = -found.root @ effects

        def powers(Z: Array, weights: Array, rows: Rows) -> Array:
            return jnp.sum(_moves(theta, step, Z, weights, rows) ** 8)

        move = _root(design.sum(powers, rows))

        # A move under 1 proves that the maximum exists: the residuals that it predicts keep their
        # signs, and are orthogonal to X. So under separation the moves never shrink.
        gains_nothing = effects @ effects <= eps(theta, 0.75) * typical_variance
        separated = replace_if(
            (move > 0.5) & (move > 0.5 * previous.error),
            jnp.array(False),
            lambda pinned: _separated(
                family, design, rows, pinned[0], pinned[1], move, gains_nothing
            ),
            (theta, step),
        )
        status = jnp.where(separated, Status.SEPARATED.value, Status.OK.value).astype(jnp.int32)
        # Weights that underflow mean that the last step went much too far.
        collapsed = jnp.any(found.aliased & ~aliased)
        return Point(jnp.where(collapsed, jnp.inf, value), grad, found.root, move, status)

    return Problem(
        examine, lambda theta: loss(family, theta, design, rows), lambda _, point: point.root
    )


def _moves(theta: Array, step: Array, Z: Array, weights: Array, rows: Rows) -> Array:
    """What a step does to each η. That of a far outlier is judged relative to its size."""
    eta = rows.predictor(combine(theta, Z), weights)
    return jnp.where(weights != 0, combine(step, Z) / (1 + 0.01 * jnp.abs(eta)), 0)


def _root(eighth_powers: Array) -> Array:
    """An 8-norm bounds the largest entry closely and, being a sum, is cheaper to find."""
    return jnp.sqrt(jnp.sqrt(jnp.sqrt(eighth_powers)))


def _separated(
    family: Family,
    design: Design,
    rows: Rows,
    theta: Array,
    step: Array,
    move: Array,
    gains_nothing: Array,
) -> Array:
    """Whether θ separates every row, or a step that gains nothing goes against no row."""

    def block(Z: Array, weights: Array, rows: Rows) -> tuple[Array, Array]:
        edge, moves = family.edge(rows.y), _moves(theta, step, Z, weights, rows)
        unseparated = (weights != 0) & ~(edge * combine(theta, Z) > 0)
        against = jnp.where(edge * moves > 0, 0, moves)
        return jnp.sum(unseparated, dtype=Z.dtype), jnp.sum(against**8)

    unseparated, against = design.sum(block, rows)
    return (unseparated == 0) | (gains_nothing & (_root(against) < 0.01 * move))
