"""The penalized loss of a lasso, in standard units."""

import dataclasses
from typing import Any, Self

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.record import Record, static
from jstat.linalg.cholesky import diagonal
from jstat.linalg.design import Design
from jstat.linalg.products import gram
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


class Objective(Record):
    """likelihood.loss(θ) + penalty · Σ (l1 |θ| + l2 θ²/2), which is the user's over `unit`².

    Attributes:
        likelihood: The mean loss. In least squares its response is centred.
        l1, l2: The penalty's weights, `(k,)`.
        rates: What `l1` is at an `l1_ratio` of 1.
        unit: The unit of the linear predictor.
        level: What centring took from the response.
        y_unit: The unit of the response.
        formed: Whether to form the Hessian. If not, the design holds all of Z.
    """

    likelihood: Likelihood
    l1: Array
    l2: Array
    rates: Array
    unit: Array
    level: Array
    y_unit: Array
    formed: bool = static()

    @classmethod
    def of(cls, terms: Terms, design: Design, formed: bool) -> Self:
        if not formed:
            design = dataclasses.replace(
                design, Z=design.units.standardize(design.X, design.weights)
            )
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
        scale = design.deviations() if terms.standardize else units.scales
        factors = jnp.ones_like(units.scale) if terms.factors is None else terms.factors
        factors = jnp.pad(factors, (int(units.intercept), 0))
        ratio, rates = 1 if terms.l1_ratio is None else terms.l1_ratio, factors * scale / unit
        l2 = factors * (1 - ratio) * scale * scale
        return cls(
            Likelihood(family, design, rows), ratio * rates, l2, rates, unit, level, y_unit, formed
        )

    def start(self) -> Array:
        """No slopes, and an intercept near the null model's."""
        family, design = self.likelihood.family, self.likelihood.design
        theta, offset = jnp.zeros_like(self.l1), self.likelihood.rows.offset
        if family.link.power is not None or not design.units.intercept:
            return theta
        level = family.start(family.level) - (0 if offset is None else design.weights @ offset)
        return theta.at[0].set(level)

    def penalized(self, model: Quadratic, penalty: Array) -> Quadratic:
        """The model with a penalty. An infinite one holds every penalized coefficient at 0."""
        huge, null = float(jnp.finfo(penalty.dtype).max) ** 0.5, jnp.isinf(penalty)
        l1 = jnp.where(null, huge * jnp.sign(self.rates), jnp.minimum(penalty * self.l1, huge))
        return model._replace(l1=l1, l2=jnp.where(null, 0, penalty * self.l2))

    def norm(self, theta: Array) -> Array:
        """What the penalty multiplies."""
        return jnp.sum(self.l1 * (jnp.sign(theta) * theta) + self.l2 * theta**2 / 2)

    def expand(self, theta: Array) -> Quadratic:
        """The loss to second order about θ, with no penalty yet."""
        family, formed = self.likelihood.family, self.formed

        def sums(Z: Array, weights: Array, y: Array, eta: Array) -> tuple[Any, ...]:
            slope, W = family.slope(y, eta), weights * family.curvature(y, eta)
            hessian = gram(Z, W) if formed else Unformed(Z**2 @ W, Z, W)
            return hessian, Z @ (weights * slope), weights @ slope**2, jnp.sum(W)

        hessian, slope, square, curvature = self.likelihood.sum(sums, theta)
        hessian, none = Formed(diagonal(hessian), hessian) if formed else hessian, 0 * theta
        return Quadratic(hessian, theta, slope, jnp.sqrt(square / curvature), none, none)
