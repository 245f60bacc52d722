"""What a generalized linear model reports, as smooth functions of its coefficients."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jstat.core.precision import eps
from jstat.core.status import Fault
from jstat.inference.covariance import safe_sqrt
from jstat.inference.estimate import Found
from jstat.linalg.cholesky import with_derivatives
from jstat.regression.data import Data
from jstat.regression.fit import coefficient_table, uncentered
from jstat.regression.generalized import size
from jstat.regression.generalized.model import Inputs, Model
from jstat.regression.generalized.scoring import Likelihood


class Fitting(NamedTuple):
    """A solution in standard units.

    Attributes:
        likelihood: The likelihood, at any estimated size.
        theta: The coefficients.
        root: The inverse root of their expected information.
        aliased: Which were dropped.
        total: The sum of the rows' weights.
        unit: The unit of y.
        mean_square: The weighted mean square of Pearson's residuals.
        exact: Whether they are all rounding error.
    """

    likelihood: Likelihood
    theta: Array
    root: Array
    aliased: Array
    total: Array
    unit: Array
    mean_square: Array
    exact: Array


def estimates(model: Model, inputs: Inputs, fitting: Fitting) -> Found:
    """The checks on the covariance, and the floating fields of a fit."""
    likelihood, theta, root, aliased, total, unit, mean_square, _ = fitting
    family, data, units = likelihood.family, inputs.data, likelihood.design.units
    power, checks, meat = family.dispersion_power or 0, dict[Fault, Array](), None

    dispersion = None if inputs.dispersion is None else inputs.dispersion * unit**-power
    if model.pearson:
        dispersion = total * mean_square / data.df_resid(aliased)
    loglik, deviance = _loglik_and_deviance(model, data, fitting, dispersion)

    eta_unit = unit ** (family.link.power or 0)
    spread = lax.rsqrt(total) if dispersion is None else safe_sqrt(dispersion / total)
    if data.sandwich is not None:
        root, (meat, checks) = _sandwich(data, fitting)
        spread = jnp.ones_like(total)
    params = units.restore(theta) * eta_unit
    lost, fields = coefficient_table(units, params, root, spread * eta_unit, aliased, meat)
    checks |= lost
    fields |= {
        "loglik": loglik,
        "deviance": deviance * unit**power,
        "dispersion": jnp.ones_like(total) if dispersion is None else dispersion * unit**power,
    }
    if model.free_size:
        return checks, fields | size.fields(likelihood, theta, total)
    return checks, fields | {"size": inputs.size, "size_stderr": None}


def scatter(model: Model, data: Data, likelihood: Likelihood, theta: Array) -> tuple[Array, Array]:
    """The `mean_square` and `exact` of a `Fitting`. They cost a pass, so are found only if used."""
    if not model.pearson and data.sandwich is None:
        return jnp.zeros((), theta.dtype), jnp.array(False)
    family = likelihood.family

    def sums(_: Array, weights: Array, y: Array, eta: Array) -> tuple[Array, Array]:
        rounding = (family.reach(y, eta) + jnp.abs(eta)) ** 2 * family.weight(eta)
        return weights @ family.pearson(y, eta) ** 2, weights @ rounding

    mean_square, rounding = likelihood.sum(sums, theta)
    return mean_square, mean_square <= (8 * eps(theta)) ** 2 * rounding


def _loglik_and_deviance(
    model: Model, data: Data, fitting: Fitting, dispersion: Array | None
) -> tuple[Array, Array]:
    family = fitting.likelihood.family
    measured, variance = family.dispersion_power is not None, None
    if dispersion is not None and measured:
        variance = jnp.where(dispersion == 0, 1, dispersion)
        if model.least_squares and model.pearson:  # whose likelihood is maximized over it too
            variance *= data.df_resid(fitting.aliased) / data.nobs()

    def sums(_: Array, weights: Array, y: Array, eta: Array, precision: Any) -> tuple[Array, Array]:
        counts = weights * fitting.total
        deviance = counts @ family.deviance(y, eta)
        if precision is not None:
            precision = jnp.where(precision == 0, 1, precision)
            counts /= precision
        if variance is not None:
            precision = (1 if precision is None else precision) / variance
        return counts @ family.loglik(y, eta, precision), deviance

    loglik, deviance = fitting.likelihood.sum(sums, fitting.theta, data.weights)
    if measured:
        loglik = jnp.where(dispersion == 0, jnp.inf, loglik - data.nobs() * jnp.log(fitting.unit))
    elif dispersion is not None:  # no law of counts has that variance
        loglik = jnp.where(model.pearson | (dispersion != 1), jnp.nan, loglik)
    return loglik, deviance


def _sandwich(data: Data, fitting: Fitting) -> tuple[Array, tuple[Array, dict[Fault, Array]]]:
    """The inverse root of the observed Hessian, and the meat in that basis with its checks."""
    likelihood, theta, root = fitting[:3]
    family, weights, units = likelihood.family, likelihood.design.weights, likelihood.design.units
    bread = root if family.canonical else with_derivatives(root, likelihood.hessian(theta, root))
    Z = units.standardize(data.X, weights)
    eta = likelihood.rows.predictor(family, theta @ Z, weights)
    return bread, data.meat(
        uncentered(units, bread),
        bread.T @ Z,
        family.slope(likelihood.rows.y, eta),
        total=fitting.total,
        exact=fitting.exact,
        rank=jnp.sum(~fitting.aliased),
        hat=lambda: family.weight(eta) * jnp.sum((root.T @ Z) ** 2, axis=0),
    )
