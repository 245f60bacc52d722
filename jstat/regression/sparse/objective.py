"""The penalized loss of a lasso, in standard units."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps
from jstat.core.record import Record, static
from jstat.linalg.cholesky import diagonal
from jstat.linalg.design import Design
from jstat.linalg.products import normal_equations
from jstat.optim.quadratic import Formed, Quadratic, Unformed
from jstat.regression.data import Data
from jstat.regression.generalized import model as glm
from jstat.regression.generalized.scoring import Likelihood


class Terms(Record):
    """All that a fit can be differentiated in. A number is None unless it was given.

    Attributes:
        penalties: `(m,)`. If `relative`, they are fractions of the least that leaves no slopes.
    """

    data: Data
    penalties: Array | None
    radius: Array | None
    l1_ratio: Array | None
    factors: Array | None
    model: glm.Model = static()
    standardize: bool = static()
    relative: bool = static()


class Objective(NamedTuple):
    """likelihood.loss(θ) + penalty · Σ (l1 |θ| + l2 θ²/2), which is the user's over `unit`².

    Attributes:
        likelihood: The mean loss. In least squares its response is centred.
        l1, l2: The penalty's weights, `(k,)`.
        rates: What `l1` is at an `l1_ratio` of 1.
        unit: The unit of the linear predictor.
        level: What centring took from the response.
        y_unit: The unit of the response.
    """

    likelihood: Likelihood
    l1: Array
    l2: Array
    rates: Array
    unit: Array
    level: Array
    y_unit: Array

    @classmethod
    def of(cls, terms: Terms, design: Design) -> Self:
        family, rows, y_unit = glm.standardize(terms.model, glm.Inputs(terms.data, None, None))
        level, unit, units = (
            jnp.zeros_like(y_unit),
            y_unit ** (family.link.power or 0),
            design.units,
        )
        if terms.model.least_squares:
            y = rows.y if rows.offset is None else rows.y - rows.offset
            level = lax.stop_gradient(design.weights @ y) * units.intercept
            rows = glm.Rows(y - level, None)
        scale = _deviations(design) if terms.standardize else units.scales
        factors = jnp.ones_like(units.scale) if terms.factors is None else terms.factors
        factors = jnp.pad(factors, (int(units.intercept), 0))
        ratio, rates = 1 if terms.l1_ratio is None else terms.l1_ratio, factors * scale / unit
        l2 = factors * (1 - ratio) * scale * scale
        return cls(Likelihood(family, design, rows), ratio * rates, l2, rates, unit, level, y_unit)

    def weights_at(self, penalty: Array) -> tuple[Array, Array]:
        """l1 and l2 times a penalty. An infinite one holds every penalized coefficient at 0."""
        huge, null = float(jnp.finfo(penalty.dtype).max) ** 0.5, jnp.isinf(penalty)
        l1 = jnp.where(null, huge * jnp.sign(self.rates), jnp.minimum(penalty * self.l1, huge))
        return l1, jnp.where(null, 0, penalty * self.l2)

    def norm(self, theta: Array) -> Array:
        """What the penalty multiplies."""
        return jnp.sum(self.l1 * (jnp.sign(theta) * theta) + self.l2 * theta**2 / 2)

    def expand(self, theta: Array, formed: bool) -> Quadratic:
        """The loss to second order about θ, with no penalty yet."""
        likelihood, family = self.likelihood, self.likelihood.family

        def row_terms(y: Array, eta: Array) -> tuple[Array, Array, Array]:
            slope, curvature = family.slope(y, eta), family.curvature(y, eta)
            return curvature, slope, slope**2

        if formed:

            def sums(Z: Array, weights: Array, y: Array, eta: Array) -> tuple[Array, ...]:
                terms = row_terms(y, eta)
                return *normal_equations(Z, weights, *terms), weights @ terms[0]

            matrix, slope, square, curvature = likelihood.sum(sums, theta)
            hessian: Formed | Unformed = Formed(diagonal(matrix), matrix)
        else:
            Z, weights, rows = likelihood.design.Z, likelihood.design.weights, likelihood.rows
            assert Z is not None
            terms = row_terms(rows.y, rows.predictor(family, theta @ Z, weights))
            W, slope, square = weights * terms[0], Z @ (weights * terms[1]), weights @ terms[2]
            hessian, curvature = Unformed(jnp.sum(Z**2 * W, axis=1), Z, W), jnp.sum(W)
        none = jnp.zeros_like(theta)
        return Quadratic(hessian, theta, slope, jnp.sqrt(square / curvature), none, none)


def _deviations(design: Design) -> Array:
    """The standard deviation of each row of Z, or without an intercept its root mean square.

    That of a constant column is 1, so that any penalty keeps it out.
    """
    total = jnp.sum(design.weights)
    mean, square = design.sum(lambda Z, weights: (Z @ weights / total, Z**2 @ weights / total))
    variance = square - mean**2 * design.units.intercept
    return jnp.sqrt(jnp.where(variance > (16 * eps(total)) ** 2, variance, 1))
