"""The rows of a linear model, as a quadratic form in the centred coefficients."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jstat.core.record import Record
from jstat.core.status import Fault, Status
from jstat.linalg.basis import Frame
from jstat.linalg.design import Design, Units
from jstat.regression.data import Data
from jstat.regression.linear.gls import noise_factor

_BAD_NOISE = Fault(
    Status.INVALID_INPUT,
    "noise must be positive and finite. For observations with no noise, use bayes.condition.",
)


class Rows(Record):
    """The data, and the noise as the user gave it: None, a number, a diagonal or a matrix."""

    data: Data
    noise: Array | None

    @property
    def correlated(self) -> bool:
        return self.noise is not None and self.noise.ndim == 2

    def columns(self) -> Array:
        return jnp.column_stack([self.data.X, self.data.y])

    def variances(self) -> Array:
        """Each row's noise if it was given so, or else 1. Junk in an absent row becomes 1 too."""
        if self.noise is None or self.correlated:
            return jnp.ones((), self.data.y.dtype)
        if self.noise.ndim == 0:
            return self.noise
        ordinary = (self.noise > 0) & (self.noise < jnp.inf)
        return jnp.where(ordinary | (self.data.frequencies() != 0), self.noise, 1)

    def shares(self) -> tuple[Array, Array]:
        """The rows' precisions over their sum, and that sum."""
        weights = self.data.frequencies() / self.variances()
        return weights / jnp.sum(weights), jnp.sum(weights)

    def prepare(self) -> tuple[Frame | Units, dict[Fault, Array]]:
        """The units of X and y, with their factorization if they are tall, and the checks."""
        data, variances, shares = self.data, self.variances(), self.shares()[0]
        checks = {_BAD_NOISE: ~jnp.all((variances > 0) & (variances < jnp.inf))}
        if self.noise is not None and self.correlated:
            checks = noise_factor(self.noise, "noise")[1].checks()
        frame: Any
        if self.correlated or len(data.y) <= data.X.shape[1]:
            frame = units = Design.of(self.columns(), shares, **data.layout).units
        else:
            frame = Frame.of(self.columns(), shares, responses=1, **data.layout)
            units = frame.units
        slopes = Units(units.center[:-1], units.scale[:-1], data.intercept, data.weighted)
        return frame, checks | data.value_checks(Design(data.X, shares, slopes, None))


class Squares(NamedTuple):
    """The sum of squared residuals over their variances, rᵀ · metric · r for r = matrix (θ, −1).

    The first entry of θ is the intercept of the centred y on the centred X, if there is one.

    Attributes:
        matrix: `(m, k + 1)`. It holds the rows, or their triangular factor.
        metric: `(m,)` or `(m, m)`. Its value is diagonal.
        center: The centres of the columns of X, and then that of y.
        log_det: The log determinant of the noise's covariance.
    """

    matrix: Array
    metric: Array
    center: Array
    log_det: Array

    @classmethod
    def of(cls, rows: Rows, frame: Frame | Units) -> Self:
        (shares, total), counts = rows.shares(), rows.data.frequencies()
        log_det = jnp.sum(counts * jnp.log(rows.variances()))
        if isinstance(frame, Frame):
            units, identity = frame.units, jnp.eye(len(frame.axes), dtype=total.dtype)
            matrix = solve_triangular(frame.axes, identity)
            metric = total * frame.products(rows.columns(), shares)
        else:
            units, metric = frame, total * shares
            matrix = units.standardize(rows.columns(), shares).T
        if rows.noise is not None and rows.correlated:
            lower = jnp.linalg.cholesky(rows.noise)
            matrix = solve_triangular(lower, matrix, lower=True)
            log_det = 2 * jnp.sum(jnp.log(jnp.diagonal(lower)))
        return cls(matrix / units.scales, metric, units.center, log_det)

    def weigh(self, V: Array) -> Array:
        """metric · V."""
        return self.metric @ V if self.metric.ndim == 2 else (self.metric * V.T).T

    def whiten(self, V: Array) -> Array:
        """√metric · V, as a constant to autodiff."""
        sizes = jnp.diagonal(self.metric) if self.metric.ndim == 2 else self.metric
        return lax.stop_gradient(jnp.sqrt(sizes)[:, None] * V)
