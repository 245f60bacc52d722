"""The rows of a shrunken regression in standard units, and its solution in those units."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from jstat.linalg.design import Design, Units
from jstat.linalg.least_squares import response_units, standardize
from jstat.regression.data import Data
from jstat.regression.smoother import Totals


class Scales(NamedTuple):
    """The units of the columns and of the response, and what the weights were divided by."""

    units: Units
    response: Units
    total: Array


class Rows(NamedTuple):
    """The `data` as a `design` and a response `y` in standard units."""

    data: Data
    design: Design
    y: Array
    scales: Scales

    @classmethod
    def of(cls, data: Data) -> Self:
        design, total = data.design()
        response = response_units(data.y, design.weights, design.units)
        y = standardize(response, data.y, design.weights)
        return cls(data, design, y, Scales(design.units, response, total))

    @classmethod
    def on(cls, scales: Scales, data: Data) -> Self:
        """The same as a smooth function of the data, in units that are held as they are."""
        weights = data.row_weights() / scales.total
        design = Design.in_units(data.X, weights, scales.units)
        return cls(data, design, standardize(scales.response, data.y, weights), scales)

    @property
    def weights(self) -> Array:
        return self.design.weights

    @property
    def first(self) -> int:
        """The place of the first slope."""
        return int(self.data.intercept)

    @property
    def Z(self) -> Array:
        """The whole standardized design, `(k, n)`."""
        return self.scales.units.standardize(self.data.X, self.weights)

    @property
    def share(self) -> Array:
        """The weight of one copy of each row."""
        precisions = self.data.weights
        return (jnp.ones_like(self.y) if precisions is None else precisions) / self.scales.total

    def centered(self, values: Array) -> tuple[Array, Array]:
        """`values`, `(..., n)`, less their weighted means if there is an intercept, and those."""
        if not self.first:
            return values, jnp.zeros_like(values[..., 0])
        mean = values @ self.weights / jnp.sum(self.weights)
        return values - mean[..., None], mean

    def totals(self, residuals: Array, reach: Array, room: Array | None = None) -> Totals:
        """The `Totals` of all rows, where `reach` is the leverage per unit of weight."""
        data = self.data
        return Totals.of(residuals, self.share * reach, data.frequencies(), data.weights, room)


class Shrunk(NamedTuple):
    """A solution θ = root · (something linear in y), in standard units.

    Attributes:
        theta: The coefficients on Z, `(k,)`.
        root: `(k, r)`. At unit noise, θ has the covariance root · meat · rootᵀ.
        meat: `(r, r)`.
        loadings: `(r, k)`. See `Sampling`.
        totals: The sums over the rows.
    """

    theta: Array
    root: Array
    meat: Array
    loadings: Array
    totals: Totals


def pinned(value: Any, expression: Array) -> Array:
    """`value` with the derivatives of `expression`, which equals it but for rounding."""
    return value + (expression - lax.stop_gradient(expression))
