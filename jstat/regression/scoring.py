"""The likelihood of a generalized linear model, as a problem for the optimizer."""

import math
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jstat.core.precision import eps
from jstat.core.status import Status
from jstat.linalg.design import Design, usable
from jstat.linalg.factor import factor, gram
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

    def predictor(self, theta: Array, Z: Array, weights: Array) -> Array:
        """η, kept in absent rows to where its exponential is finite."""
        eta = theta @ Z if self.offset is None else theta @ Z + self.offset
        return usable(weights, eta, math.log(jnp.finfo(eta.dtype).max) / 2)


def problem(family: Family, design: Design, rows: Rows, aliased: Array) -> Problem:
    """The mean negative log-likelihood in θ, given a design with zeros in its aliased columns."""
    typical_variance = design.weights @ family.variance(family.start(rows.y))

    def loss(theta: Array) -> Array:
        def block(Z: Array, weights: Array, rows: Rows) -> Array:
            return weights @ family.loss(rows.y, rows.predictor(theta, Z, weights))

        return design.sum(block, rows)

    def examine(theta: Array, _: Point) -> Point:
        def weigh(Z: Array, weights: Array, rows: Rows) -> Array:
            return weights * family.variance(rows.predictor(theta, Z, weights))

        def sums(Z: Array, weights: Array, rows: Rows) -> tuple[Array, Array, Array]:
            eta = rows.predictor(theta, Z, weights)
            grad = Z @ (weights * -family.residual(rows.y, eta))
            return weights @ family.loss(rows.y, eta), grad, gram(Z, weights * family.variance(eta))

        value, grad, information = design.sum(sums, rows)
        found = factor(design, information, weigh, rows)
        effects = grad @ found.root
        move, against, unseparated = _survey(family, design, rows, theta, -found.root @ effects)

        # A move under 1 proves that the maximum exists: the residuals that it predicts keep their
        # signs, and are orthogonal to X. Under separation the move never shrinks. Either θ comes to
        # separate all rows, or the step goes against none of them while it gains nothing.
        gains_nothing = effects @ effects <= eps(theta, 0.75) * typical_variance
        separated = (unseparated == 0) | (gains_nothing & (move > 0.5) & (against < 0.01 * move))
        # Weights that underflow mean that the last step went much too far.
        collapsed = jnp.any(found.aliased & ~aliased)
        status = jnp.where(separated, Status.SEPARATED.value, Status.OK.value).astype(jnp.int32)
        return Point(jnp.where(collapsed, jnp.inf, value), grad, found.root, move, status)

    return Problem(examine, loss, lambda _, point: point.root)


def _survey(
    family: Family, design: Design, rows: Rows, theta: Array, step: Array
) -> tuple[Array, Array, Array]:
    """What a step would do to the rows.

    Returns:
        The largest move in η; the largest that an unbounded step of this direction would pay for;
        and the number of rows that θ does not put on the side of their edge. The first two are
        8-norms, which bound the maximum closely, and are sums like everything else.
    """

    def block(Z: Array, weights: Array, rows: Rows) -> tuple[Array, Array, Array]:
        eta, edge, present = theta @ Z, family.edge(rows.y), weights != 0
        # The η of a far outlier cannot be resolved to an absolute tolerance, and need not be.
        move = jnp.where(present, step @ Z / (1 + 0.01 * jnp.abs(eta)), 0)
        against = jnp.where(edge * move > 0, 0, move)
        unseparated = (present & ~(edge * eta > 0)).astype(eta.dtype)
        return jnp.sum(move**8), jnp.sum(against**8), jnp.sum(unseparated)

    move, against, unseparated = design.sum(block, rows)
    return move**0.125, against**0.125, unseparated
