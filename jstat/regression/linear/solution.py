"""From a least-squares solution in standard units to the fields of a fit."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jstat.core.status import Fault
from jstat.inference.estimate import Found, evaluate_after
from jstat.linalg.design import Units
from jstat.linalg.least_squares import standardize
from jstat.regression.data import Data
from jstat.regression.fit import coefficient_table, uncentered
from jstat.regression.noise import is_exact, log_precision, noise_checks, noise_fields


class Solution(NamedTuple):
    """A least-squares solution in standard units, with weights that sum to 1.

    Attributes:
        units: The units of the columns.
        unit: The unit of the response.
        total: What the weights were divided by.
        params: The coefficients, in the data's units.
        root: T with T Tᵀ the inverse of the weighted mean of z zᵀ.
        aliased: The columns that are combinations of earlier ones.
        mean_square: The weighted mean of the squared residuals.
        variance: The same for the model with no slopes.
        vectors: TᵀZ, `(k, n)`. Only a sandwich needs it.
        residuals: `(n,)`. Only a sandwich needs them.
        constraints: How many there are on the parameters.
    """

    units: Units
    unit: Array
    total: Array
    params: Array
    root: Array
    aliased: Array
    mean_square: Array
    variance: Array
    vectors: Any = None
    residuals: Any = None
    constraints: int = 0

    def with_rows(self, data: Data, response: Units, theta: Array) -> Self:
        """This with the `vectors` and the `residuals` of θ, if a sandwich needs them."""
        if data.sandwich is None:
            return self
        weights = data.row_weights() / self.total
        Z, y = self.units.standardize(data.X, weights), standardize(response, data.y, weights)
        return self._replace(vectors=self.root.T @ Z, residuals=y - theta @ Z)

    def df_resid(self, data: Data) -> Array:
        return data.df_resid(self.aliased) + self.constraints


class Derivation(NamedTuple):
    """The checks on a solution, and the floating fields of its fit."""

    checks: dict[Fault, Array]
    fields: dict[str, Any]
    solution: Solution


def derive(
    prepare: Callable[..., Any], formula: Callable[..., Derivation], data: Data, *more: Any
) -> dict[str, Any]:
    """All the fields of a linear fit, by `evaluate_after`."""

    def marked(constants: Any, data: Data, *more: Any) -> tuple[Any, ...]:
        checks, fields, found = formula(constants, data, *more)
        return checks, fields, (found.aliased, is_exact(found.mean_square))

    fields, (aliased, exact) = evaluate_after(prepare, marked, data, *more)
    return fields | data.shape_fields(aliased) | {"exact": exact & fields["diagnosis"].ok}


def linear_fields(data: Data, found: Solution) -> Found:
    """The checks on the noise, and the floating fields of a `LinearFit`."""
    df_resid = found.df_resid(data)
    checks, counts = noise_checks(data.sigma, df_resid), data.frequencies()
    fields = noise_fields(
        found.mean_square, found.unit, found.total, data.nobs(), df_resid, data.sigma
    )
    fields["loglik"] += log_precision(data.weights, counts)
    fields["r_squared"] = r_squared(found.mean_square, found.variance)
    spread, meat = fields["sigma"] / jnp.sqrt(found.total), None
    if data.sandwich is not None:
        meat, degenerate = data.meat(
            uncentered(found.units, found.root),
            found.vectors,
            found.residuals,
            total=found.total,
            exact=is_exact(found.mean_square),
            rank=jnp.sum(~found.aliased) - found.constraints,
        )
        spread, checks = found.unit, checks | degenerate
    lost, table = coefficient_table(
        found.units, found.params, found.root, spread, found.aliased, meat
    )
    return checks | lost, fields | table


def r_squared(mean_square: Array, variance: Array) -> Array:
    """1 − `mean_square` / `variance`, both in units of the response's size."""
    constant = is_exact(variance)
    return jnp.where(constant, jnp.nan, 1 - mean_square / jnp.where(constant, 1, variance))
